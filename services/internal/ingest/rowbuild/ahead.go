package rowbuild

import (
	"sync"
	"sync/atomic"
)

// Ahead is the rows of messages that were decoded on several cores before their turn. They hold for as
// long as the columns stay as they were, so taking them in turn gives what Message would have.
type Ahead struct {
	version uint64
	lanes   []*express
	// rows has each message's rows, each after its length, or nil if it must be decoded in its turn.
	rows [][]byte
}

// mostLanes bounds the plans and buffers of one table.
const mostLanes = 8

// Ahead decodes what it can of the bodies, and changes nothing. The result, which may be nil, needs Release.
func (d *Decoder) Ahead(bodies [][]byte, cores int) *Ahead {
	if cores < 2 || len(bodies) < 2 || !d.mayTakeAhead() {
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
				if a.rows[i] = x.message(bodies[i]); a.rows[i] == nil {
					failures++
				}
			}
		}
	}
	for lane := range min(cores, len(bodies), mostLanes) {
		a.lanes = append(a.lanes, d.newExpress(lane))
	}
	var working sync.WaitGroup
	for _, x := range a.lanes[1:] {
		working.Go(func() { work(x) })
	}
	work(a.lanes[0])
	working.Wait()
	return a
}

func (d *Decoder) mayTakeAhead() bool {
	return d.plain() && len(d.Added) == 0 && len(d.declared) == 0
}

// TakeAhead adds the rows of the body with this index. If it reports false, the body needs Message.
func (d *Decoder) TakeAhead(a *Ahead, index int) bool {
	if a == nil || a.rows[index] == nil || a.version != d.version || !d.mayTakeAhead() {
		return false
	}
	d.batch.Events += int64(d.batch.Rows.AppendAll(a.rows[index]))
	return true
}

// Release lets others use the memory.
func (a *Ahead) Release() {
	if a == nil {
		return
	}
	for _, x := range a.lanes {
		x.release()
	}
}
