package json

import (
	"sync"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file has how the fast path goes through a message, and when the reader lets it.

const (
	// pieceBytes is the most of a body that is copied at once. A further piece is loaded once less than
	// leastAhead of it is left, so only an event that is larger than that can be cut. It then takes the tape.
	pieceBytes = 8 << 20
	leastAhead = 1 << 20
	// mostArrayBytes bounds the rows of an array, which are held until its end is found sound.
	mostArrayBytes = 16 << 20
)

// fastPaths shares the buffers between tables, so that a quiet table holds none.
var fastPaths = sync.Pool{New: func() any { return new(fastPath) }}

// newFastPath uses the plan of the core with this number. The result needs release.
func (r *reader) newFastPath(core int, shortcut format.Shortcut) *fastPath {
	for len(r.plans) <= core {
		r.plans = append(r.plans, new(plan))
	}
	f := fastPaths.Get().(*fastPath)
	f.plan = r.plans[core]
	f.out = f.out[:0]
	f.follow(shortcut)
	return f
}

// follow takes up the columns as they are, and the fields that each row gets.
func (f *fastPath) follow(shortcut format.Shortcut) {
	f.plan.follow(shortcut)
	f.builder = shortcut.Rows
	f.root = f.plan.node(shortcut.Rows.Root())

	f.added = append(f.added[:0], shortcut.Added...)
	f.addedFields = f.addedFields[:0]
	for at := 0; at < len(f.added); {
		index, value := row.Tag(f.added, at)
		f.addedFields = append(f.addedFields, field{uint32(index), uint32(at)})
		at = row.Skip(f.root.Children[index], f.added, value)
	}
}

func (f *fastPath) release() {
	f.plan = nil
	f.root = nil
	f.builder = nil
	fastPaths.Put(f)
}

// load copies a body. That also brings it into the cache, so all that follows reads the copy.
func (f *fastPath) load(body []byte) {
	var after window
	f.text = append(f.text[:0], body...)
	f.text = append(f.text, after[:]...)
	f.offset = 0
	f.cut = false
}

// loadPiece loads a body from an offset on.
func (f *fastPath) loadPiece(body []byte, at int) {
	end := min(at+pieceBytes, len(body))
	f.load(body[at:end])
	f.offset = at
	f.cut = end < len(body)
}

// reach makes sure that the text at an offset of the body is loaded, and returns its offset in f.text.
func (f *fastPath) reach(body []byte, at int) int {
	if f.cut && at-f.offset > pieceBytes-leastAhead {
		f.loadPiece(body, at)
	}
	return at - f.offset
}

// events appends the rows of the event, or the array of events, at this offset of the loaded body. It
// returns the offset of what comes next. If it gives up, out is as it was.
func (f *fastPath) events(at int) int {
	begin := len(f.out)
	body := f.text[:len(f.text)-len(window{})]
	var end int
	if body[at] == '[' {
		end = f.array(at)
	} else {
		end = f.event(at)
	}
	if end >= 0 {
		next := tape.SkipSpace(body, end)
		seesNext := next < len(body) || !f.cut
		if seesNext && mayFollow(body, end, next) {
			return next
		}
	}
	f.out = f.out[:begin]
	return giveUp
}

func (f *fastPath) array(at int) int {
	begin := len(f.out)
	for {
		at = f.event(tape.SkipSpace(f.text, at+1))
		if at < 0 || len(f.out)-begin > mostArrayBytes {
			return giveUp
		}
		at = tape.SkipSpace(f.text, at)
		if f.text[at] == ']' {
			return at + 1
		}
		if f.text[at] != ',' {
			return giveUp
		}
	}
}

// message returns the rows of a body whose every event fits, or nil.
func (f *fastPath) message(body []byte) []byte {
	f.load(body)
	begin := len(f.out)
	at := tape.SkipSpace(body, 0)
	for at >= 0 && at < len(body) {
		at = f.events(at)
	}
	if at < 0 || len(f.out) == begin {
		f.out = f.out[:begin]
		return nil
	}
	return f.out[begin:]
}

// tryFastPath takes events from body[at] on, for as long as they fit and the message has room. It returns the offset
// of the first that it did not take.
func (r *reader) tryFastPath(body []byte, at int, sink format.Sink) int {
	rows := r.readyFastPath(body, at, sink)
	if rows == nil {
		return at
	}
	for f := r.fast; at < len(body) && rows.Spare() >= 0; {
		f.out = f.out[:0]
		next := f.events(f.reach(body, at))
		if next < 0 {
			r.countFailure()
			break
		}
		r.failures = 0
		rows.AddRows(f.out)
		at = f.offset + next
	}
	return at
}

// tryFastPathOnElements is tryFastPath inside an array that is sound JSON. Both at and the result are offsets of
// a bracket or a comma.
func (r *reader) tryFastPathOnElements(body []byte, at int, sink format.Sink) int {
	rows := r.readyFastPath(body, at, sink)
	if rows == nil {
		return at
	}
	for f := r.fast; body[at] != ']' && rows.Spare() >= 0; {
		f.out = f.out[:0]
		end := f.event(f.reach(body, tape.SkipSpace(body, at+1)))
		if end < 0 {
			r.countFailure()
			break
		}
		r.failures = 0
		rows.AddRows(f.out)
		at = tape.SkipSpace(body, f.offset+end)
	}
	return at
}

// readyFastPath sets r.fast up for the event at body[at], and returns the builder that takes its rows. It returns nil
// if that event must take the tape.
func (r *reader) readyFastPath(body []byte, at int, sink format.Sink) *rowbuild.Builder {
	if r.passes > 0 {
		r.passes--
		return nil
	}
	shortcut, allowed := sink.Shortcut()
	if !allowed {
		return nil
	}
	if r.fast == nil {
		r.fast = r.newFastPath(0, shortcut)
		r.fast.loadPiece(body, at)
	} else {
		r.fast.follow(shortcut)
	}
	return shortcut.Rows
}

// countFailure lets some events pass after several failures in a row, so that a table whose events never fit is not
// decoded twice.
func (r *reader) countFailure() {
	const failuresPerPass, mostPasses = 4, 64
	r.failures++
	r.passes = min(r.failures/failuresPerPass, mostPasses)
}
