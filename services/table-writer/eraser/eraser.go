// Package eraser runs `lakemill erase`: it removes every trace of some rows from all that lakemill holds.
//
// An erasure first searches, and changes nothing (search.go, limits.go). A dry run ends there. Then it removes (remove.go):
//
//	the rows in the files of every snapshot    package erasure, with target.go and judge.go to tell which
//	rejects and tombstones                     beside.go, with reader.go to make rows of rejects
//	messages of the ingest stream              ingest.go
//	parcels, and a source table's messages     routed.go
//	partition values in file-added events      announced.go
//	the key index of every replica             indexes.go
//
// Each step can be done twice, so an erasure that was cut off finishes when it is run again (records.go).
// Nothing here logs or stores the condition, and only the record of an erasure under way has keys.
package eraser

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/erasure"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// Eraser runs the erasures of one replica. It is safe for concurrent use.
type Eraser struct {
	*pipeline.Shared
	// Group is that of the writer's replicas, and MemoryLimit the replica's --memory.
	Group       *bus.Group
	MemoryLimit int64
}

// room is the memory in which one message must be read.
func (e *Eraser) room() int64 { return e.MemoryLimit / 4 }

// run is one erasure.
type run struct {
	*Eraser
	name  events.Table
	table task.Table
	state commit.State

	target *target
	// options are those of the table's decoder, and reader is made from them.
	options decode.Options
	reader  *reader
	files   *erasure.Eraser
	pending pending
	report  *report

	// What the search has found. messages has the table's own first, and then those of each source.
	found    erasure.Found
	messages []*committed
}

// Erase implements task.Table.Erase.
func (e *Eraser) Erase(ctx context.Context, table task.Table, erase task.Erase) (*task.Erased, error) {
	if err := refuse(table); err != nil {
		return nil, err
	}
	r, err := e.newRun(ctx, table, erase)
	if err != nil {
		return nil, err
	}
	if err := r.search(ctx); err != nil {
		return nil, err
	}
	if bucket := table.Settings.Bucket; bucket != "" && r.found.LiveRows > 0 {
		return nil, fault.Permanentf("purge their keys from the bucket first",
			"rows of %s match (%d), and would come back from the bucket %s that it mirrors", r.name, r.found.LiveRows, bucket)
	}
	if source := table.Settings.Postgres; source != "" && r.found.LiveRows > 0 {
		return nil, fault.Permanentf("delete them in PostgreSQL, flush the table, and erase again",
			"rows of %s match (%d), and would come back from %s, which it mirrors", r.name, r.found.LiveRows, source)
	}
	if erase.DryRun {
		return &r.report.Erased, nil
	}

	if r.report.Matched {
		if err := r.remove(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.finish(ctx); err != nil {
		return nil, err
	}
	return &r.report.Erased, nil
}

// refuse returns the reason for which nothing can be erased from a table, or nil.
func refuse(table task.Table) error {
	name := table.Head.Name
	const keepsFiles = "%s has gc.enabled=false, so none of its files may be deleted"
	switch {
	case !table.Head.GC():
		return fault.Permanentf("have an engine set that property to true", keepsFiles, name)
	case !table.Policy.GC:
		return fault.Permanentf("first allow it: "+advice.Set(name, "gc.enabled=true"), keepsFiles, name)
	case commit.Foreign(table.Head):
		return fault.Permanentf("", "lakemill has not written to %s, and leaves it alone", name)
	}
	return erasure.CheckRefs(table.Head)
}

func (e *Eraser) newRun(ctx context.Context, table task.Table, erase task.Erase) (r *run, err error) {
	head := table.Head
	r = &run{Eraser: e, name: head.Name, table: table}
	r.report = &report{task.Erased{Table: head.Name, DryRun: erase.DryRun, Unreached: []string{}}}
	r.state, err = commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	if r.state.Postgres.Staged != nil {
		return nil, fault.Permanentf("erase once that has ended; `lakemill status` shows how far it is",
			"%s is being loaded from PostgreSQL, and the rows of that load cannot be searched yet", r.name)
	}
	r.target, err = newTarget(head, r.state, table.Settings, erase.Where)
	if err != nil {
		return nil, err
	}
	r.options, err = e.ReadingOptions(ctx, r.name, table.Settings)
	if err != nil {
		return nil, err
	}
	r.reader, err = newReader(r.target, r.options, e.room())
	if err != nil {
		return nil, err
	}
	r.pending, r.report.Resumed, err = readPending(ctx, head)
	if err != nil {
		return nil, err
	}
	options := erasure.Options{
		Committer: table.Committer, Policy: table.Policy, Outbox: table.Outbox, JobRun: table.JobRun, Scratch: table.Scratch,
	}
	r.files, err = erasure.New(ctx, options, head)
	return r, err
}
