package protobuf

import (
	"sync"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// mostCores bounds the buffers of one table.
	mostCores = 8
	// A row has the defaults that its message leaves out. So a core stops once its rows take mostGrowth times the
	// bytes of their bodies, and spareBytes more.
	mostGrowth, spareBytes = 8, 1 << 20
)

// ReadParallel runs the fast path on several cores, each of which takes a stretch of the bodies.
func (r *reader) ReadParallel(bodies [][]byte, cores int, shortcut format.Shortcut) *format.Rows {
	rows := &format.Rows{ByMessage: make([][]byte, len(bodies)), Version: shortcut.Rows.Version(), Release: func() {}}
	// Only Read may align the columns, and a plan shows that it has done so for this version of them.
	if !r.hasPlanFor(shortcut) || r.plan == nil {
		return rows
	}

	paths := make([]*fastPath, min(cores, len(bodies), mostCores))
	var working sync.WaitGroup
	for core := range paths {
		paths[core] = newFastPath()
		start := core * len(bodies) / len(paths)
		end := (core + 1) * len(bodies) / len(paths)
		working.Go(func() {
			// Guard logs and counts a panic. The message is left for its turn, where a panic fails only its table.
			_ = fault.Guard(func() error {
				paths[core].rows(r.plan, bodies[start:end], rows.ByMessage[start:end], &shortcut)
				return nil
			})
		})
	}
	working.Wait()

	rows.Release = func() {
		for _, p := range paths {
			p.release()
		}
	}
	return rows
}

// rows fills in the row of each body that fits. It stops after many that do not, which bounds the work that is done twice.
func (p *fastPath) rows(root *plan, bodies, made [][]byte, shortcut *format.Shortcut) {
	failuresLeft := 1 + len(bodies)/16
	room := spareBytes
	for i, body := range bodies {
		made[i] = p.row(root, body, shortcut)
		room += mostGrowth * len(body)
		if made[i] == nil {
			failuresLeft--
		}
		if failuresLeft < 0 || len(p.out) > room {
			return
		}
	}
}
