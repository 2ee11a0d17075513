package json

import (
	"sync"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file has how the fast path goes through a message, and when the reader lets it.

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
	fastPaths.Put(f)
}

// load copies a body. That also brings it into the cache, so all that follows reads the copy.
func (f *fastPath) load(body []byte) {
	var after window
	f.text = append(f.text[:0], body...)
	f.text = append(f.text, after[:]...)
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
		if next := tape.SkipSpace(body, end); mayFollow(body, end, next) {
			return next
		}
	}
	f.out = f.out[:begin]
	return giveUp
}

func (f *fastPath) array(at int) int {
	for {
		at = f.event(tape.SkipSpace(f.text, at+1))
		if at < 0 {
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

// tryFastPath takes events from body[at] on, for as long as they fit. It returns the offset of the first that
// it did not take. After several failures in a row it lets some events pass, so that a table whose events never
// fit is not decoded twice.
func (r *reader) tryFastPath(body []byte, at int, sink format.Sink) int {
	const failuresPerPass, mostPasses = 4, 64
	if r.passes > 0 {
		r.passes--
		return at
	}
	shortcut, allowed := sink.Shortcut()
	if !allowed {
		return at
	}
	if r.fast == nil {
		r.fast = r.newFastPath(0, shortcut)
		r.fast.load(body)
	} else {
		r.fast.follow(shortcut)
	}

	for f := r.fast; at < len(body); {
		f.out = f.out[:0]
		next := f.events(at)
		if next < 0 {
			r.failures++
			r.passes = min(r.failures/failuresPerPass, mostPasses)
			break
		}
		r.failures = 0
		shortcut.Rows.AddRows(f.out)
		at = next
	}
	return at
}
