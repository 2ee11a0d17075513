package pipeline

import (
	"math"
)

// canSplit reports whether the batch's messages could be read again as smaller batches.
func (b *batch) canSplit() bool {
	if s := b.segments; s != nil {
		return s.count > 1 || s.changes > 1
	}
	return b.input != nil && b.tally.delivered > 1
}

// split is the error that has the batch's messages read again, in batches of half as many. It needs canSplit.
func (b *batch) split() error {
	switch s := b.segments; {
	case s == nil:
		return &splitError{stream: b.input.start.Stream, last: b.last.Sequence, mostMessages: b.tally.delivered / 2}
	case s.count > 1:
		return &splitError{stream: s.stream, last: s.last, mostMessages: s.count / 2}
	default:
		return &splitError{stream: s.stream, last: s.last, mostMessages: 1, mostChanges: s.changes / 2}
	}
}

// splitError is ErrSplit, with how the next run must cut its batches.
type splitError struct {
	stream string
	// A batch that begins at or before the sequence last may take mostMessages.
	last         uint64
	mostMessages uint64
	// mostChanges, unless it is 0, cuts each segment of changes in that stretch. A mirror counts segments as its messages.
	mostChanges int64
}

func (s *splitError) Error() string { return ErrSplit.Error() }

func (s *splitError) Unwrap() error { return ErrSplit }

// after returns the split that follows an earlier one, which may be nil. It reaches as far as both, so that the
// batches of a stretch only get smaller.
func (s *splitError) after(earlier *splitError) *splitError {
	next := *s
	if earlier != nil && earlier.stream == s.stream {
		next.last = max(s.last, earlier.last)
	}
	return &next
}

// ends reports whether an open batch must take no further message. A nil split ends none.
func (s *splitError) ends(b *batch) bool {
	if s == nil || b.input == nil || b.input.start.Stream != s.stream {
		return false
	}
	taken := b.tally.delivered
	if b.segments != nil {
		taken = b.segments.count
	}
	return b.first <= s.last && taken >= s.mostMessages
}

// mostChangesAt is how many changes of the segment that a message ends may share a commit. A nil split sets no limit.
func (s *splitError) mostChangesAt(stream string, sequence uint64) int64 {
	if s == nil || s.mostChanges == 0 || s.stream != stream || sequence > s.last {
		return math.MaxInt64
	}
	return s.mostChanges
}
