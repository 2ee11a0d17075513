package tablewriter

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/position"
	"github.com/lakemill/lakemill/services/internal/wake"
)

// measureLag keeps the lag metric for the shards that this replica has. It asks the bus for each, so
// it rests twenty times as long as a round takes.
func (w *writer) measureLag(ctx context.Context) {
	shown := map[events.Table]uint64{}
	for pause := time.Second; wake.Sleep(ctx, pause); {
		began, lags := time.Now(), map[events.Table]uint64{}
		for _, t := range w.tables.All() {
			t.mu.Lock()
			inputs, s := t.inputs, t.inForce
			t.mu.Unlock()
			if inputs == nil {
				continue
			}
			var state commit.State
			if head := t.committer.Head(); head != nil {
				state, _ = commit.StateOf(head) // a table that cannot be read has taken nothing
			}
			if lag, err := position.Lag(ctx, w.Bus, w.Store, t.name, s, inputs, state); err == nil {
				lags[t.name] += lag
			}
		}
		for name := range shown {
			if _, still := lags[name]; !still {
				w.metrics.lag.DeleteLabelValues(string(name))
			}
		}
		for name, lag := range lags {
			w.metrics.lag.WithLabelValues(string(name)).Set(float64(lag))
		}
		shown, pause = lags, min(max(2*time.Second, 20*time.Since(began)), time.Minute)
	}
}
