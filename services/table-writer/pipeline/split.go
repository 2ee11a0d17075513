package pipeline

// canSplit reports whether the batch's messages could be read again as smaller batches.
func (b *batch) canSplit() bool { return b.input != nil && b.tally.delivered > 1 }

// split is the error that has the batch's messages read again, in batches of half as many. It needs canSplit.
func (b *batch) split() error {
	return &splitError{stream: b.input.start.Stream, last: b.last.Sequence, mostMessages: b.tally.delivered / 2}
}

// splitError is ErrSplit, with how the next run must cut its batches.
type splitError struct {
	stream string
	// A batch that begins at or before the sequence last may take mostMessages.
	last         uint64
	mostMessages uint64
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
	return b.first <= s.last && b.tally.delivered >= s.mostMessages
}
