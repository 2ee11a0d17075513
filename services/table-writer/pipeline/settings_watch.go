package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// settingsWatch notices when the settings are no longer those of a run: of its own table, or of one that it routes
// to. Its zero value notices nothing.
type settingsWatch struct {
	follower *config.Follower
	current  map[events.Table]*settings.Table
	// changed is closed when any table's settings may have changed.
	changed <-chan struct{}
}

// check returns ErrRestart if the settings have changed. It does no work unless changed is closed.
func (w *settingsWatch) check(ctx context.Context) error {
	select {
	case <-w.changed:
	default:
		return nil
	}
	w.changed = w.follower.Changed.Next()
	for table, current := range w.current {
		latest, err := w.follower.Table(ctx, table)
		if err == nil && !latest.Equal(current) {
			return ErrRestart
		}
	}
	return nil
}

// add watches a table that the run routes to.
func (w *settingsWatch) add(table events.Table, current *settings.Table) { w.current[table] = current }
