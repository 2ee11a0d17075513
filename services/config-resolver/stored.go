package configresolver

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// StoredSettings returns a table's settings from the warehouse, for a command that must work while no service runs.
func StoredSettings(ctx context.Context, files store.Reader, table events.Table) (*settings.Table, error) {
	newest, _, err := stored.Load(ctx, files, -1)
	if err != nil {
		return nil, err
	}
	resolved, err := settings.Resolve(newest.Entries, table)
	if err != nil {
		return nil, err
	}
	return resolved.Table, nil
}
