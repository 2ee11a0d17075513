package task

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// Retype rewrites a whole table, in one commit, with a new type for one column.
type Retype struct {
	Column string `json:"column,omitempty"`
	Type   string `json:"type,omitempty"`
}

// Kind implements Task.
func (Retype) Kind() string { return "retype" }

// Run implements WriterTask.
func (r Retype) Run(ctx context.Context, table Table, progress *Progress) error {
	if err := table.refuseIfMirror("change the type in PostgreSQL, and the table follows"); err != nil {
		return err
	}
	head := table.Head
	retyper, err := r.Plan(head, table.Settings)
	if err != nil {
		return err
	}
	spec, err := commit.SpecFor(head.Metadata, table.Settings.PartitionBy, retyper.To, head.Specs)
	if err != nil {
		return err
	}
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	numbers, err := r.movedNumber(head, retyper.To)
	if err != nil {
		return err
	}
	change := &commit.Change{
		Kind: commit.Retype, ID: uuid.NewString(), Run: table.JobRun,
		Shape: commit.Shape{
			Columns: retyper.To, LastColumnID: retyper.LastID,
			Before: head.Columns(), LastColumnIDBefore: head.LastColumnID,
			Spec: spec, Numbers: numbers,
		},
	}
	for _, file := range files {
		change.Remove = append(change.Remove, file.FilePath())
	}
	progress.Update(func(report *Report) {
		report.PlannedBytes = catalog.TotalsOf(files).Bytes
		report.ReadBytes = 0
	})
	_, err = table.Committer.Run(ctx, commit.Transaction{
		Policy: table.Policy, Outbox: table.Outbox, Change: change, Base: head, Owner: commit.OwnerWriter,
		WriteFiles: func(ctx context.Context, base *catalog.Table) (err error) {
			job := rewrite.Job{
				Store: table.Committer.Store, Table: base, Write: change.Write,
				Columns: retyper.To, From: retyper.From, Convert: retyper.Convert, Spec: spec,
				Format: table.Settings.TargetFormat, TargetSize: table.Settings.Maintenance.TargetSize,
				Scratch: table.Scratch, Progress: progress.Read,
			}
			change.Add, err = job.Run(ctx, files)
			change.Rescued = retyper.Rescued
			return err
		},
		Committed: func(*catalog.Table) {
			progress.Committed(change)
			progress.Update(func(report *Report) { report.Restored = retyper.Restored })
		},
	})
	return err
}

// movedNumber returns the Protobuf field that fills the column, under the id that the column has in the new schema.
func (r Retype) movedNumber(head *catalog.Table, to *schema.Field) (map[int]schema.FieldNumber, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	number, numbered := state.Numbers[head.Columns().Find(r.Column).Last().ID]
	if !numbered {
		return nil, nil
	}
	return map[int]schema.FieldNumber{to.Find(r.Column).Last().ID: number}, nil
}

// Plan returns the converter of the table's rows, or the reason why the column cannot change its type.
func (r Retype) Plan(head *catalog.Table, s *settings.Table) (*rowbuild.Retyper, error) {
	pin, err := schema.ParsePin(r.Type)
	if err != nil {
		return nil, err
	}
	retyper, err := rowbuild.NewRetyper(head.Columns(), head.LastColumnID, r.Column, pin)
	if err != nil {
		return nil, err
	}
	if err := commit.CanReplace(head.Metadata, head.Columns().Find(r.Column).Last()); err != nil {
		return nil, fmt.Errorf("%s %w, so its type cannot change", r.Column, err)
	}
	if s.Bucket != "" && strings.EqualFold(r.Column, kv.RevisionColumn) {
		return nil, fmt.Errorf("a mirror is compared with its bucket by %s, so its type cannot change", kv.RevisionColumn)
	}
	keyed := len(s.RecordKey) > 0
	for _, name := range slices.Concat(s.RecordKey, s.Ordering) {
		path := head.Columns().Find(name)
		if keyed && path != nil && retyper.To.FindID(path.Last().ID) == nil {
			return nil, fmt.Errorf("%s is the record key or the ordering field, so its type cannot change", name)
		}
	}
	if err := s.CheckDedupeColumns(retyper.To); err != nil {
		return nil, err
	}
	for name, pinned := range s.Pins {
		path := retyper.To.Find(name)
		if path != nil && pinned.Check(name, path.Last()) != nil {
			return nil, fmt.Errorf("%s is pinned as another type; first take the pin off: %s", name,
				advice.Set(head.Name, "lakemill.column."+name+"="))
		}
	}
	return retyper, nil
}
