package decode

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/lakemill/lakemill/services/table-writer/tape"
)

// Ahead is the rows of messages that were decoded on several cores before their turn. They hold for as
// long as the columns stay as they were, so taking them in turn gives what Message would have.
type Ahead struct {
	version uint64
	lanes   []*express
	// rows has each message's rows, each after its length, or nil if it must be decoded in its turn.
	rows [][]byte
}

var lanes = sync.Pool{New: func() any { return new(express) }}

// Ahead decodes what it can of the bodies, and changes nothing. The result, which may be nil, needs Release.
func (d *Decoder) Ahead(bodies [][]byte, cores int) *Ahead {
	if cores < 2 || len(bodies) < 2 || !d.plain() {
		return nil
	}
	a := &Ahead{version: d.version, rows: make([][]byte, len(bodies))}
	var next atomic.Int64
	step := int64(max(1, len(bodies)/(16*cores)))
	work := func(x *express) {
		// A panic leaves the message for its turn, where it fails only its table.
		defer func() { _ = recover() }()
		// The failures bound the work that is done twice.
		for failures := int64(0); failures <= step; {
			end := next.Add(step)
			if end-step >= int64(len(bodies)) {
				return
			}
			for i := end - step; i < min(end, int64(len(bodies))); i++ {
				if a.rows[i] = x.message(&d.columns, bodies[i]); a.rows[i] == nil {
					failures++
				}
			}
		}
	}
	for range min(cores, len(bodies)) {
		x := lanes.Get().(*express)
		x.out, x.typed = x.out[:0], len(d.options.Pins) > 0
		a.lanes = append(a.lanes, x)
	}
	var working sync.WaitGroup
	for _, x := range a.lanes[1:] {
		working.Go(func() { work(x) })
	}
	work(a.lanes[0])
	working.Wait()
	return a
}

// message returns the rows of a body whose every event fits, or nil.
func (x *express) message(s *columns, body []byte) []byte {
	begin, at := len(x.out), tape.SkipSpace(body, 0)
	for at >= 0 && at < len(body) {
		start := len(x.out)
		x.out = append(x.out, 0, 0, 0, 0)
		at = x.event(s, body, at)
		binary.LittleEndian.PutUint32(x.out[start:], uint32(len(x.out)-start-4))
	}
	if at < 0 || len(x.out) == begin {
		x.out = x.out[:begin]
		return nil
	}
	return x.out[begin:]
}

// TakeAhead adds the rows of the body with this index. If it reports false, the body needs Message.
func (d *Decoder) TakeAhead(a *Ahead, index int) bool {
	if a == nil || a.rows[index] == nil || a.version != d.version || !d.plain() || len(d.declared) > 0 {
		return false
	}
	for rows := a.rows[index]; len(rows) > 0; d.batch.Events++ {
		end := 4 + binary.LittleEndian.Uint32(rows)
		d.batch.Rows.Append(rows[4:end])
		rows = rows[end:]
	}
	return true
}

// Release lets others use the memory.
func (a *Ahead) Release() {
	if a == nil {
		return
	}
	for _, x := range a.lanes {
		clear(x.guesses)
		lanes.Put(x)
	}
}
