package rowbuild

import (
	"sync"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// How express goes through a message, and when the decoder lets it.

var expresses = sync.Pool{New: func() any { return new(express) }}

// newExpress uses the plan with this number. The result needs release.
func (d *Decoder) newExpress(lane int) *express {
	for len(d.plans) <= lane {
		d.plans = append(d.plans, new(plan))
	}
	x := expresses.Get().(*express)
	x.plan, x.added, x.out = d.plans[lane], d.Added, x.out[:0]
	x.follow(d)
	return x
}

func (x *express) follow(d *Decoder) {
	x.plan.follow(&d.columns, len(d.options.Pins)+len(d.declared) > 0)
	x.root = x.plan.node(d.root)
}

func (x *express) release() {
	if x != nil {
		x.plan, x.root, x.added = nil, nil, nil
		expresses.Put(x)
	}
}

// load also brings the body into the cache, so all that follows reads the copy.
func (x *express) load(body []byte) {
	var after window
	x.text = append(append(append(x.text[:0], x.added...), body...), after[:]...)
}

// events appends the rows of the event, or the array of events, at this offset of the loaded body. It
// returns the offset of what comes next. If it gives up, out is as it was.
func (x *express) events(at int) int {
	begin, shift := len(x.out), len(x.added)
	body := x.text[shift : len(x.text)-len(window{})]
	var end int
	if body[at] == '[' {
		end = x.array(at + shift)
	} else {
		end = x.event(at + shift)
	}
	if end >= 0 {
		if next := tape.SkipSpace(body, end-shift); mayFollow(body, end-shift, next) {
			return next
		}
	}
	x.out = x.out[:begin]
	return giveUp
}

func (x *express) array(at int) int {
	for {
		if at = x.event(tape.SkipSpace(x.text, at+1)); at < 0 {
			return giveUp
		}
		switch at = tape.SkipSpace(x.text, at); x.text[at] {
		case ']':
			return at + 1
		case ',':
		default:
			return giveUp
		}
	}
}

// message returns the rows of a body whose every event fits, or nil.
func (x *express) message(body []byte) []byte {
	x.load(body)
	begin, at := len(x.out), tape.SkipSpace(body, 0)
	for at >= 0 && at < len(body) {
		at = x.events(at)
	}
	if at < 0 || len(x.out) == begin {
		x.out = x.out[:begin]
		return nil
	}
	return x.out[begin:]
}

// plain reports whether the next events become rows as they are, so that express may try them.
func (d *Decoder) plain() bool {
	return len(d.options.Key) == 0 && !d.options.Debezium && d.Refuse == ""
}

// tryExpress takes the events at body[at] if express can. After several failures in a row it lets some
// events pass, so that a table whose events never fit is not decoded twice.
func (d *Decoder) tryExpress(body []byte, at int) int {
	if d.passes--; d.passes >= 0 || !d.plain() {
		return giveUp
	}
	if d.express == nil {
		d.express = d.newExpress(0)
		d.express.load(body)
	} else if d.express.plan.version != d.version {
		d.express.follow(d)
	}
	x := d.express
	x.out = x.out[:0]
	next := x.events(at)
	if next < 0 {
		d.failures++
		d.passes = min(d.failures/4, 64)
		return giveUp
	}
	d.failures, d.passes = 0, 0
	d.batch.Events += int64(d.batch.Rows.AppendAll(x.out))
	return next
}
