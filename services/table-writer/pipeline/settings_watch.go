package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// settingsWatch notices when a table's settings are no longer those of its run. Its zero value notices nothing.
type settingsWatch struct {
	follower *config.Follower
	table    events.Table
	current  *settings.Table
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
	latest, err := w.follower.Table(ctx, w.table)
	if err == nil && !latest.Equal(w.current) {
		return ErrRestart
	}
	return nil
}
