package supervisor

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// measureView adds how far a table's read-optimized view is behind. If that cannot be found out, it adds nothing.
func (g *gauges) measureView(ctx context.Context, s *supervisor, landing datafile.Format, values readings) {
	head := s.committer.Head()
	if head == nil || s.shard != 0 || !view.Kept(head, landing) {
		return
	}
	if lag, err := g.currentViewLag(ctx, s, head); err == nil {
		values[series{gauge: g.viewLag, table: s.name}] = lag.Seconds()
	}
}

// currentViewLag goes by head, the version that the writer knows, so a quiet writer learns of a move only when it next
// looks at its table. But before it says 0, it asks the bus whether an engine or another shard has committed since.
func (g *gauges) currentViewLag(ctx context.Context, s *supervisor, head *catalog.Table) (time.Duration, error) {
	lag, err := viewLagAt(head)
	if lag > 0 || err != nil {
		return lag, err
	}
	newest, err := g.announcedHead(ctx, s)
	if err != nil {
		return 0, err
	}
	return viewLagAt(newest)
}

func viewLagAt(table *catalog.Table) (time.Duration, error) {
	if !table.Exists() {
		return 0, catalog.ErrNoTable
	}
	pointer, err := view.PointerOf(table)
	if err != nil {
		return 0, err
	}
	since := pointer.BehindSince(table)
	if since.IsZero() {
		return 0, nil
	}
	// The committer's clock may be ahead of this one, and a view that is behind must not show 0.
	return max(time.Since(since), time.Millisecond), nil
}
