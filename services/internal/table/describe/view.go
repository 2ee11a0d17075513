package describe

import (
	"context"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// View says how far a table's read-optimized view has come.
type View struct {
	Name events.Table `json:"name"`
	// SnapshotID is the commit whose rows the view has. It is "" before the first conversion.
	SnapshotID string `json:"snapshotId"`
	// BehindSince is when the table first differed from the view, and nil while they have the same rows and columns.
	BehindSince *time.Time `json:"behindSince"`
	// Hidden is set if a real table has the view's name, so that engines cannot reach the view.
	Hidden bool `json:"hidden,omitempty"`
	// LandsAvro is set if the table can be expected to get further Avro files.
	LandsAvro bool `json:"-"`
}

// AddView describes the table's view, if that has ever moved or the table has files that it leaves out.
func (d *Description) AddView(ctx context.Context, tables catalog.Reader, table *catalog.Table) error {
	if table.Outside || !view.HasMoved(table) && !view.LeavesOutSome(d.Totals) {
		return nil
	}
	pointer, err := view.PointerOf(table)
	if err != nil {
		return err
	}
	found := &View{Name: view.NameOf(table.Name), LandsAvro: pointer.LandsAvro}
	found.Hidden, err = isTable(ctx, tables, found.Name)
	if err != nil {
		return err
	}
	if pointer.SnapshotID != catalog.NoSnapshot {
		found.SnapshotID = strconv.FormatInt(pointer.SnapshotID, 10)
	}
	if since := pointer.BehindSince(table); !since.IsZero() {
		found.BehindSince = new(since.UTC())
	}
	d.View = found
	return nil
}

// isTable reports whether a real table has a name. One that cannot be read counts.
func isTable(ctx context.Context, tables catalog.Reader, name events.Table) (bool, error) {
	if _, tooLong := events.ParseTable(string(name)); tooLong != nil {
		return false, nil //nolint:nilerr // no table can have the name
	}
	head, err := tables.Load(ctx, name, nil)
	if fault.ClassOf(err) == fault.Permanent {
		return true, nil
	}
	return err == nil && head.Exists(), err
}
