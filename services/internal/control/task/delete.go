package task

import (
	"context"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/removal"
)

// Delete removes the rows that match a condition, in one commit.
type Delete struct {
	Where  string `json:"where"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Kind implements Task.
func (Delete) Kind() string { return "delete" }

// IsDryRun implements Previewable.
func (d Delete) IsDryRun() bool { return d.DryRun }

// Run implements WriterTask.
func (d Delete) Run(ctx context.Context, table Table, progress *Progress) error {
	if bucket := table.Settings.Bucket; bucket != "" {
		return fault.Permanentf("delete the keys in the bucket, and the table follows",
			"%s is a mirror of the bucket %s, which would bring the rows back", table.Head.Name, bucket)
	}
	if err := table.refuseIfMirror("delete the rows in PostgreSQL, or leave them out with lakemill.transform.filter"); err != nil {
		return err
	}
	if d.DryRun {
		_, err := table.previewRemoval(ctx, d.selectRows, progress)
		return err
	}
	return table.removeRows(ctx, events.CauseDelete, d.selectRows, progress)
}

func (d Delete) selectRows(_ context.Context, head *catalog.Table) (removal.Selector, error) {
	where, err := predicate.Parse(d.Where, head.Columns())
	if err != nil {
		return nil, fault.New(fault.Permanent, fmt.Errorf("the condition does not fit %s: %w", head.Name, err), "")
	}
	return condition{Predicate: where, table: head.Metadata}, nil
}

// condition is the removal.Selector of a predicate.
type condition struct {
	*predicate.Predicate
	table *catalog.Metadata
}

func (c condition) Judge(file catalog.File) removal.Verdict {
	switch {
	case !c.MayMatch(c.table, file):
		return removal.NoRow
	case c.MustMatch(c.table, file):
		return removal.EveryRow
	}
	return removal.Unsure
}

func (c condition) Picker(root *schema.Field) func([]byte) (bool, error) {
	return c.Matcher(root).Matches
}
