package tape

import "errors"

// TokenBytes is the memory of one token.
const TokenBytes = 16

// ErrFull is what Parse returns for sound JSON that has more than MaxTokens.
var ErrFull = errors.New("the value has more tokens than the tape takes")

// IsFull reports whether tokens were left out because of MaxTokens. The tape's values are then wrong.
func (t *Tape) IsFull() bool { return t.full }

// Reserve reports whether the tape takes so many more tokens. If it does not, it is full from then on.
func (t *Tape) Reserve(tokens int) bool {
	t.full = t.full || t.exceeds(len(t.Tokens)+tokens)
	return !t.full
}

func (t *Tape) exceeds(tokens int) bool { return tokens > t.MaxTokens && t.MaxTokens > 0 }

// Size is the memory that the tape's tokens and data take.
func (t *Tape) Size() int { return TokenBytes*len(t.Tokens) + len(t.data) }

// ContentSize is about the bytes of text that the tape's values stand for.
func (t *Tape) ContentSize() int {
	size := len(t.data) + t.zeros
	if t.text != nil && len(t.Tokens) > 0 {
		size += int(t.Tokens[0].End - t.Tokens[0].Start)
	}
	return size
}

// Shrink empties the tape, and frees its buffers if they have grown large.
func (t *Tape) Shrink() {
	const kept = 256 << 10
	if TokenBytes*cap(t.Tokens)+cap(t.data)+cap(t.printed)+cap(t.unescaped) > kept {
		*t = Tape{}
	}
	t.Reset()
}

// MostMembers is the number of keys of the largest object that the value is or holds.
func (v Value) MostMembers() (most int) {
	tokens := v.Tape.Tokens
	for at := v.At; at < tokens[v.At].Next; at++ {
		if tokens[at].Kind != Object {
			continue
		}
		members := 0
		for range v.Tape.Value(at).Pairs() {
			members++
		}
		most = max(most, members)
	}
	return most
}
