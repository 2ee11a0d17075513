package supervisor

import (
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// measureView adds how far a table's read-optimized view is behind, by the newest version that the writer knows. It
// makes no request, so a quiet writer learns of a move only when it next looks at its table.
func (g *gauges) measureView(s *supervisor, landing datafile.Format, values readings) {
	head := s.committer.Head()
	if head == nil || s.shard != 0 || !view.Kept(head, landing) {
		return
	}
	pointer, err := view.PointerOf(head)
	if err != nil {
		return
	}
	var lag time.Duration
	if since := pointer.BehindSince(head); !since.IsZero() {
		lag = max(time.Since(since), 0)
	}
	values[series{gauge: g.viewLag, table: s.name}] = lag.Seconds()
}
