package source

import "github.com/lakemill/lakemill/events"

// The server takes longer over a message for a consumer with filters, and far longer with many, than for one with none.
// So a feed whose tables have most of the ingest stream reads all of it, and drops the rest.

// window is how many sequences of the stream pass between two decisions.
const window = 20_000

// breadth is what that is decided on.
type breadth struct {
	// whole is set while the consumer has no filter.
	whole bool
	// taken counts the messages that were for a tap, after the sequence from.
	from, taken uint64
}

// mayReadWhole leaves out a user's stream, which lakemill may have no business reading.
func (f *feed) mayReadWhole() bool { return f.stream.Name == events.IngestStream }

// reconsider reports whether the consumer must be made again the other way.
func (f *feed) reconsider() bool {
	b := &f.breadth
	if !f.mayReadWhole() || f.last.Sequence < b.from+window {
		return false
	}
	was, passed := b.whole, f.last.Sequence-b.from
	if was {
		b.whole = b.taken > passed/4
	} else {
		b.whole = b.taken > passed/2
	}
	b.from, b.taken = f.last.Sequence, 0
	return b.whole != was
}
