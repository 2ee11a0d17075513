package json

import (
	"sync"
	"sync/atomic"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// mostCores bounds the plans and buffers of one table.
const mostCores = 8

// ReadParallel runs the fast path on several cores. Each takes the next few bodies until none are left.
func (r *reader) ReadParallel(bodies [][]byte, cores int, shortcut format.Shortcut) *format.Rows {
	const turnsPerCore = 16
	work := &parallelWork{bodies: bodies, rows: make([][]byte, len(bodies)), step: max(1, len(bodies)/(turnsPerCore*cores))}
	paths := make([]*fastPath, min(cores, len(bodies), mostCores))
	for core := range paths {
		paths[core] = r.newFastPath(core, shortcut)
	}

	var working sync.WaitGroup
	for _, f := range paths[1:] {
		working.Go(func() { work.run(f) })
	}
	work.run(paths[0])
	working.Wait()

	release := func() {
		for _, f := range paths {
			f.release()
		}
	}
	return &format.Rows{ByMessage: work.rows, Version: shortcut.Rows.Version(), Release: release}
}

// parallelWork is what the cores share.
type parallelWork struct {
	bodies, rows [][]byte
	// step is how many bodies a core takes at once, and taken how many all of them have taken.
	step  int
	taken atomic.Int64
}

func (w *parallelWork) run(f *fastPath) {
	// Guard logs and counts a panic. The message is left for its turn, where a panic fails only its table.
	_ = fault.Guard(func() error {
		// A core stops after a step's worth of failures, which bounds the work that is done twice.
		for failures := 0; failures <= w.step; {
			end := int(w.taken.Add(int64(w.step)))
			start := end - w.step
			if start >= len(w.bodies) {
				break
			}
			for i := start; i < min(end, len(w.bodies)); i++ {
				w.rows[i] = f.message(w.bodies[i])
				if w.rows[i] == nil {
					failures++
				}
			}
		}
		return nil
	})
}
