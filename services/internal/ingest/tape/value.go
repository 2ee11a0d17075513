package tape

import (
	"encoding/binary"
	"iter"
	"math"
	"time"
	"unicode/utf8"
)

// Value is the token with the index At, and all that it holds. It is valid until the tape is reset or truncated.
// The zero Value stands for one that is missing: it has the kind Null, and no members.
type Value struct {
	Tape *Tape
	At   uint32
}

// Value returns the value whose token has this index.
func (t *Tape) Value(at uint32) Value { return Value{t, at} }

// Exists reports whether the value is not missing.
func (v Value) Exists() bool { return v.Tape != nil }

// Kind is the value's type.
func (v Value) Kind() Kind {
	if v.Tape == nil {
		return Null
	}
	return v.Tape.Tokens[v.At].Kind
}

// Size is the number of tokens that the value takes.
func (v Value) Size() int { return int(v.Tape.Tokens[v.At].Next - v.At) }

// Elements yields those of an array, and nothing for any other value.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != Array {
			return
		}
		for at := v.At + 1; at < v.Tape.Tokens[v.At].Next; at = v.Tape.Tokens[at].Next {
			if !yield(Value{v.Tape, at}) {
				return
			}
		}
	}
}

// Pairs yields the keys and values of an object, and nothing for any other value.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		if v.Kind() != Object {
			return
		}
		for key := v.At + 1; key < v.Tape.Tokens[v.At].Next; key = v.Tape.Tokens[key+1].Next {
			if !yield(Value{v.Tape, key}, Value{v.Tape, key + 1}) {
				return
			}
		}
	}
}

// Member is a key of an object with its value. Name is the key's content.
type Member struct {
	Name       string
	Key, Value Value
}

// Members lists those of an object, and none for any other value.
func (v Value) Members() []Member {
	var members []Member
	for key, value := range v.Pairs() {
		members = append(members, Member{key.Content(), key, value})
	}
	return members
}

// Get returns the value of an object's last member with this name. It is missing if there is none.
func (v Value) Get(name string) Value {
	var found Value
	for key, value := range v.Pairs() {
		if _, text, _ := key.Scalar(); string(text) == name {
			found = value
		}
	}
	return found
}

// Content is the content of a value whose JSON form is a string, and "" for any other.
func (v Value) Content() string {
	if !v.Exists() {
		return ""
	}
	kind, text, _ := v.Scalar()
	if kind != String {
		return ""
	}
	return string(text)
}

// HasBadText reports whether the value holds a Text that is not UTF-8.
func (v Value) HasBadText() bool {
	if !v.Tape.badText {
		return false
	}
	for at := v.At; at < v.Tape.Tokens[v.At].Next; at++ {
		if inner := v.Tape.Value(at); inner.Kind() == Text && !utf8.Valid(inner.Bytes()) {
			return true
		}
	}
	return false
}

// Plain is the content of a String or a Text, which need no unescaping. It is for the keys of a hot loop.
func (t *Tape) Plain(token *Token) []byte {
	if token.appended {
		return t.data[token.Start:token.End]
	}
	return t.text[token.Start+1 : token.End-1]
}

// The methods below read a typed value, and each is only for the kinds that it names.

// Bytes is the content of a Text, a Bytes or a UUID.
func (v Value) Bytes() []byte {
	token := &v.Tape.Tokens[v.At]
	return v.Tape.data[token.Start:token.End]
}

// Int is a Long, the days of a Date, or the nanoseconds of a Time.
func (v Value) Int() int64 { return int64(binary.LittleEndian.Uint64(v.Bytes())) }

// Float is a Float or a Double.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.Int())) }

// Decimal is a Decimal or a QuotedDecimal.
func (v Value) Decimal() (unscaled []byte, scale int) { return v.Bytes()[8:], int(v.Int()) }

// Instant is a Timestamp or a TimestampTz, in UTC.
func (v Value) Instant() time.Time {
	return time.Unix(v.Int(), int64(binary.LittleEndian.Uint32(v.Bytes()[8:]))).UTC()
}
