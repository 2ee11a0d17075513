package rest

import (
	"context"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// A table's rejects, its commit events and the index of its keys are all found through its earlier snapshots.
// So lakemill refuses a catalog that shows only the newest: at the start if the catalog tells, and else as soon as it shows.

// errNoHistory is the refusal. subject names the catalog.
func errNoHistory(subject string) error {
	return fault.Permanentf("use a catalog that keeps a table's snapshots, or leave out --catalog",
		"%s keeps only a table's newest snapshot, so rejects and commit events would be lost", subject)
}

// checkHistory looks whether a commit of next, which made table, has cost the table the snapshot before it. If so, it
// saves base's snapshots in the archive, and has the table's further commits refused.
func (c *Catalog) checkHistory(ctx context.Context, base *catalog.Table, next *catalog.Metadata, table *catalog.Table) {
	parent := base.Current()
	if parent == nil || next.Snapshot(parent.ID) == nil || len(table.Snapshots) != 1 {
		return
	}
	// The snapshots are saved also if the process is stopping. The store has its own time limits.
	ctx = context.WithoutCancel(ctx)
	// Some catalogs answer with a later version than the commit's, in which lakemill may have archived the parent.
	if found, _, _ := table.FindSnapshot(ctx, parent.ID, parent.Sequence-1); found != nil {
		return
	}
	refusal := errNoHistory(c.session.URL)
	if err := base.Archive(ctx, c.warehouse, base.Snapshots); err != nil {
		refusal = fmt.Errorf("%w, and those of snapshot %d could not be saved: %s", refusal, parent.ID, err.Error())
	}
	c.withoutHistory.Store(base.Name, refusal)
}
