package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/dataexpiry"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/removal"
)

// Expire removes the rows that have outlived the table's retention time, in one commit. It does nothing in a table that
// has none. The table's maintainer asks for it from time to time, and `lakemill optimize` does so first.
type Expire struct {
	// DryRun only reports the files that would lose rows.
	DryRun bool `json:"dryRun,omitempty"`
}

// Kind implements Task.
func (Expire) Kind() string { return "expire" }

// IsDryRun implements Previewable.
func (e Expire) IsDryRun() bool { return e.DryRun }

// Run implements WriterTask.
func (e Expire) Run(ctx context.Context, table Table, progress *Progress) error {
	run, err := newExpiryRun(ctx, table)
	if run == nil {
		return err
	}
	if !e.DryRun {
		if err := table.removeRows(ctx, events.CauseExpire, run.selectRows, progress); err != nil {
			return err
		}
		return run.misfitError()
	}

	touched, err := table.previewRemoval(ctx, run.selectRows, progress)
	if err != nil {
		return err
	}
	var plan []Planned
	for _, t := range touched {
		why := fmt.Sprintf("expired: %d of its rows", t.Rows)
		if t.Whole {
			why = fmt.Sprintf("expired: the whole file, with %d rows", t.Rows)
		}
		plan = append(plan, Planned{Path: t.File.FilePath(), Format: string(t.File.Format()), Bytes: t.File.FileSizeBytes(), Why: why})
	}
	progress.Update(func(r *Report) { r.Plan = plan })
	return run.misfitError()
}

// ExpiryIsDue reports whether an Expire would remove rows. It needs only the table's Head, Settings and Committer.
// It can be true beside an error, which then tells of other rows that cannot be judged.
func ExpiryIsDue(ctx context.Context, table Table) (bool, error) {
	run, err := newExpiryRun(ctx, table)
	if run == nil {
		return false, err
	}
	touched, err := table.previewRemoval(ctx, run.selectRows, nil)
	if err != nil {
		return false, err
	}
	return len(touched) > 0, run.misfitError()
}

// ErrMisfit is in the chain of the error of an expiry that has done its work, but for rows whose value is no time.
var ErrMisfit = errors.New("some rows never expire")

// expiryRun keeps one cutoff through all the versions of the table that it meets.
type expiryRun struct {
	table   events.Table
	options dataexpiry.Options
	cutoff  time.Time
	// selectors has one for each of those versions.
	selectors []*dataexpiry.Selector
}

// newExpiryRun returns nil if no row can have expired.
func newExpiryRun(ctx context.Context, table Table) (*expiryRun, error) {
	options := table.Settings.DataExpiry
	head := table.Head
	if !options.Enabled || !head.MayHaveRows() {
		return nil, nil
	}
	if !head.GC() {
		return nil, fault.Permanentf("have an engine remove that property, or keep all rows: "+advice.Set(head.Name, "data-expire.enabled=false"),
			"no row expires, since %s has the table property gc.enabled=false", head.Name)
	}
	if _, err := options.Column(head.Columns()); err != nil {
		return nil, advice.For(head.Name, err)
	}
	cutoff, err := options.Cutoff(ctx, head, time.Now())
	if err != nil || cutoff.IsZero() {
		return nil, err
	}
	return &expiryRun{table: head.Name, options: options, cutoff: cutoff}, nil
}

func (r *expiryRun) selectRows(ctx context.Context, head *catalog.Table) (removal.Selector, error) {
	selector, err := dataexpiry.NewSelector(ctx, head, r.options, r.cutoff)
	if err != nil {
		return nil, err
	}
	r.selectors = append(r.selectors, selector)
	return selector, nil
}

func (r *expiryRun) misfitError() error {
	for _, selector := range r.selectors {
		if selector.SawSeconds {
			hint := "remove those rows with `lakemill delete`; or, if all of the column is seconds, read it so: " +
				advice.Set(r.table, "data-expire.datetime-number-format=TIMESTAMP_S")
			return fault.Permanentf(hint, "%w, since their %s looks like seconds and is read as milliseconds", ErrMisfit, r.options.Field)
		}
		if selector.SawMisfit {
			hint := "remove those rows with `lakemill delete`, or put their pattern in place of PATTERN: " +
				advice.Set(r.table, "data-expire.datetime-string-pattern=PATTERN")
			return fault.Permanentf(hint, "%w, since their %s is not of the pattern %s", ErrMisfit, r.options.Field, r.options.Pattern)
		}
	}
	return nil
}
