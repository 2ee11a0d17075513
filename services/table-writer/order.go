package tablewriter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// A retype and a replay are orders to the table's writer. It carries them out between two attempts,
// so that its own commits do not come in their way. The table's events wait on the stream meanwhile.

func (w *writer) takeOrder(ctx context.Context, subject string, asked task.Request) (task.Report, error) {
	name, err := events.ParseTable(strings.TrimPrefix(subject, task.WriterSubject("")))
	if err != nil {
		return task.Report{}, fault.New(fault.Permanent, err, "")
	}
	if phase := w.gate.Confirmed(ctx); phase.Halted {
		return task.Report{Done: true, Halted: true, Error: phase.Reason}, nil
	}
	_ = w.config.Refresh(ctx) // what was set before the order must hold for it
	t, ok := w.tables.Get(name)
	if !ok || !w.group.Mine(string(name)) {
		return task.Report{}, bus.ErrNotMine
	}
	return t.orders.Take(ctx, asked), nil
}

// obey tries again when the order loses a race with upkeep or another shard.
func (t *table) obey(ctx context.Context, o *task.Progress, s *settings.Table) {
	const races = 10
	var err error
	for try := 0; try == 0 || errors.Is(err, commit.ErrStale) && try < races; try++ {
		err = fault.Guard(func() error {
			head, err := t.committer.Load(ctx)
			switch {
			case err != nil:
				return err
			case !head.Exists():
				return fmt.Errorf("%w: %s", catalog.ErrNoTable, t.name)
			case o.Column != "":
				return t.retype(ctx, o, head, s)
			}
			return (&attempt{table: t, settings: s, policy: hooks.Policy(t.Env, s), replay: o}).run(ctx)
		})
	}
	if errors.Is(err, commit.ErrStale) {
		err = fault.New(fault.Retryable, err, "other commits keep coming; set lakemill.shards=1 and self-optimizing.enabled=false for a while")
	}
	t.orders.Finish(ctx, o, err)
}

func (t *table) retype(ctx context.Context, o *task.Progress, head *catalog.Table, s *settings.Table) error {
	retyper, err := planRetype(head, s, o.Column, o.Type)
	if err != nil {
		return err
	}
	spec, err := commit.SpecFor(head.Metadata, s.PartitionBy, retyper.To, head.Specs)
	if err != nil {
		return err
	}
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	change := &commit.Change{
		Kind: commit.Retype, ID: uuid.NewString(), Run: t.gate.Phase().Run,
		Shape: commit.Shape{Columns: retyper.To, LastColumnID: retyper.LastID, Before: head.Columns(), LastColumnIDBefore: head.LastColumnID, Spec: spec},
	}
	for _, file := range files {
		change.Remove = append(change.Remove, file.FilePath())
	}
	o.Update(func(r *task.Report) {
		r.PlannedBytes = catalog.TotalsOf(files).Bytes
		r.ReadBytes = 0
	})
	_, err = t.committer.Run(ctx, commit.Transaction{
		Policy: hooks.Policy(t.Env, s), Outbox: t.announcer, Change: change, Base: head, Owner: commit.OwnerWriter,
		WriteFiles: func(ctx context.Context, base *catalog.Table) (err error) {
			change.Add, err = rewrite.Job{
				Store: t.Store, Table: base, Write: change.Write, Columns: retyper.To, From: retyper.From, Convert: retyper.Convert, Spec: spec,
				Format: s.TargetFormat, TargetSize: s.Maintenance.TargetSize, Scratch: t.Scratch, Progress: o.Read,
			}.Run(ctx, files)
			change.Rescued = retyper.Rescued
			return err
		},
		Committed: func(*catalog.Table) {
			o.Committed(change)
			o.Update(func(r *task.Report) { r.Restored = retyper.Restored })
		},
	})
	return err
}

func planRetype(head *catalog.Table, s *settings.Table, column, typeName string) (*rowbuild.Retyper, error) {
	pin, err := schema.ParsePin(typeName)
	if err != nil {
		return nil, err
	}
	retyper, err := rowbuild.NewRetyper(head.Columns(), head.LastColumnID, column, pin)
	if err != nil {
		return nil, err
	}
	if err := commit.CanReplace(head.Metadata, head.Columns().Find(column).Last()); err != nil {
		return nil, fmt.Errorf("%s %w, so its type cannot change", column, err)
	}
	for _, name := range slices.Concat(s.RecordKey, s.Ordering) {
		if path := head.Columns().Find(name); len(s.RecordKey) > 0 && path != nil && retyper.To.FindID(path.Last().ID) == nil {
			return nil, fmt.Errorf("%s is the record key or the ordering field, so its type cannot change", name)
		}
	}
	for name, pinned := range s.Pins {
		if path := retyper.To.Find(name); path != nil && pinned.Check(name, path.Last()) != nil {
			return nil, fmt.Errorf("%s is pinned as another type; first run `lakemill config unset` on lakemill.column.%[1]s", name)
		}
	}
	return retyper, nil
}
