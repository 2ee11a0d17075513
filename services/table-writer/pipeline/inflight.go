package pipeline

import (
	"context"
	"sync/atomic"

	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// inFlight counts the batches and the memory that the stages of one run hold. It is safe for concurrent use.
//
// Each sealed batch gets exactly one call of end, from the stage that commits or drops it.
type inFlight struct {
	budget *source.Budget
	// keyed says that the batches' files are made only at their commit, so that the budget counts their rows instead.
	keyed bool

	// bytes is the run's share of the budget, without the messages that still wait in its subscriptions.
	bytes atomic.Int64
	// batches counts the sealed batches that have not ended, and ended is raised when one does.
	batches atomic.Int32
	ended   notify.Signal
	// queued is set while the open batch is due, and waits for its turn to commit.
	queued atomic.Bool
}

func newInFlight(budget *source.Budget, keyed bool) *inFlight {
	return &inFlight{budget: budget, keyed: keyed, ended: notify.NewSignal()}
}

// any reports whether a sealed batch has yet to end.
func (f *inFlight) any() bool { return f.batches.Load() > 0 }

// adopt makes memory that the budget counts already a part of the run's share.
func (f *inFlight) adopt(bytes int64) { f.bytes.Add(bytes) }

// hold takes memory from the budget or, with a negative number, gives it back.
func (f *inFlight) hold(bytes int64) {
	f.bytes.Add(bytes)
	f.budget.Add(bytes)
}

// resize sets what a batch holds of the budget.
func (f *inFlight) resize(b *batch, bytes int64) {
	f.hold(bytes - b.held)
	b.held = bytes
}

// begin counts a batch that is being sealed.
func (f *inFlight) begin() { f.batches.Add(1) }

// end gives back what a sealed batch holds, whether or not it committed.
func (f *inFlight) end(b *batch) {
	f.releaseData(b)
	f.resize(b, 0)
	b.placement.Moves.Close()
	b.place.leave()
	f.batches.Add(-1)
	f.ended.Raise()
}

// releaseData gives back the memory of a batch's rows and files. A commit that then waits for a hook or a lock holds little.
func (f *inFlight) releaseData(b *batch) {
	freed := int64(b.rows.Rows.Held())
	b.rows.Rows.Release()
	for _, file := range b.files {
		if !f.keyed {
			freed += file.data.held()
		}
		file.data.release()
	}
	f.resize(b, max(b.held-freed, 0))
	b.rejects = nil
	b.routed = nil
	b.deletePuts = nil
	b.heavy.end()
}

// drain waits until every sealed batch has ended. Only the goroutine of the source stage may call it.
func (f *inFlight) drain(ctx context.Context) error {
	for f.any() && ctx.Err() == nil {
		select {
		case <-f.ended:
		case <-ctx.Done():
		}
	}
	// The source stage waits for the same signal, to seal a batch that is due.
	f.ended.Raise()
	return ctx.Err()
}
