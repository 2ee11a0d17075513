package task

import (
	"context"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Drop removes a table from the catalog, and with Purge deletes its files. It also runs if the table does not exist.
type Drop struct {
	// TableID is that of the table which the dry run has shown, or "" if that was dropped already. No other table is
	// dropped, so the task can be run again after events have made a new one.
	TableID string `json:"tableId,omitempty"`
	Purge   bool   `json:"purge,omitempty"`
	DryRun  bool   `json:"dryRun,omitempty"`
}

// Dropped is the report of a Drop.
type Dropped struct {
	// TableID is "" if the table had been dropped before.
	TableID string `json:"tableId"`
	Rows    int64  `json:"rows"`
	Rejects int64  `json:"rejects"`
	// Files and Bytes count all that a purge deletes.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Left counts the files that a purge has spared, since a write that may be under way has made them.
	Left int64 `json:"left"`
}

// Kind implements Task.
func (Drop) Kind() string { return "drop" }

// IsDryRun implements Previewable.
func (d Drop) IsDryRun() bool { return d.DryRun }

// Run implements WriterTask.
func (d Drop) Run(ctx context.Context, table Table, progress *Progress) error {
	head := table.Head
	own, isOwn := table.Committer.Catalog.(file.Catalog)
	if !isOwn {
		return fault.Permanentf("drop it there, as with DROP TABLE in an engine", "%s is in an outside catalog", head.Name)
	}
	if err := d.check(ctx, table, own); err != nil {
		return err
	}
	report, err := describeDrop(ctx, table)
	if err != nil {
		return err
	}
	if !d.DryRun {
		if err := d.drop(ctx, table, own); err != nil {
			return err
		}
	}
	if d.Purge && !d.DryRun {
		report.Left, err = countLeft(ctx, table.Committer)
	}
	progress.Update(func(r *Report) { r.Dropped = &report })
	return err
}

// check refuses a table that there is not, and a purge that gc.enabled forbids.
func (d Drop) check(ctx context.Context, table Table, own file.Catalog) error {
	head := table.Head
	noTable := fmt.Errorf("%w: %s", catalog.ErrNoTable, head.Name)
	switch {
	case !head.Exists() && head.Version == 0:
		return noTable
	case !head.Exists() && !d.Purge && d.TableID == "":
		return fault.New(fault.Permanent, noTable, "it was dropped already, and --purge deletes any files that it has left")
	case !d.Purge:
		return nil
	case !head.GC():
		return fault.Permanentf("leave out --purge, or have an engine set that property of the table to true",
			"%s has gc.enabled=false, so its files may not be deleted", head.Name)
	case !table.Policy.GC:
		return fault.Permanentf("leave out --purge, or first allow it: "+advice.Set(head.Name, "gc.enabled=true"),
			"%s has gc.enabled=false, so its files may not be deleted", head.Name)
	}

	kept, err := own.HasKeptFiles(ctx, head)
	if kept {
		return fault.Permanentf("leave out --purge, and delete its folder yourself if no other table has those files",
			"an earlier %s had the property gc.enabled=false when it was dropped, so its files may not be deleted", head.Name)
	}
	return err
}

func describeDrop(ctx context.Context, table Table) (Dropped, error) {
	var report Dropped
	if head := table.Head; head.Exists() {
		report.TableID = head.UUID
		report.Rejects = commit.AllRejected(head.Metadata)
		_, report.Rows, _ = commit.CurrentTotals(ctx, head) // a table whose manifests are damaged can still be dropped
	}
	files, err := table.Committer.Purgeable(ctx)
	report.Files = int64(len(files))
	for _, object := range files {
		report.Bytes += object.Size
	}
	return report, err
}

func (d Drop) drop(ctx context.Context, table Table, own file.Catalog) error {
	head := table.Head
	isShown := head.Exists() && head.UUID == d.TableID
	if isShown {
		// No event can be made of a commit once its table is gone.
		if err := table.Outbox.Publish(ctx, head); err != nil {
			return err
		}
		if err := table.Committer.DropVersion(ctx, own, table.Policy.Lock, head, d.Purge); err != nil {
			return err
		}
	} else if !head.Exists() {
		if err := own.FinishClearing(ctx, head); err != nil {
			return err
		}
	}
	if d.Purge {
		if err := table.Committer.PurgeDropped(ctx, own); err != nil {
			return err
		}
	}
	if head.Exists() && !isShown {
		return nil // what the writer keeps is the new table's
	}
	return table.AfterDrop(ctx, d.Purge)
}

// countLeft returns 0 if the name has a table again, since the files there are then that table's.
func countLeft(ctx context.Context, committer *commit.Committer) (int64, error) {
	files, err := committer.Purgeable(ctx)
	if err != nil {
		return 0, err
	}
	head, err := committer.Load(ctx)
	if err != nil || head.Exists() {
		return 0, err
	}
	return int64(len(files)), nil
}
