// Package task is the long work that a user asks for on one table, such as optimize, retype or replay.
//
// The client repeats its Request until the Report says that the task is done. So no request stays open for long, and
// if the table moves to another replica, that replica takes the task up.
//
// To add a kind of task, write a file with a struct of its arguments that implements WriterTask, and add the struct to
// kinds. The kind gets a subject of its own, and table-writer runs it with no further change.
package task

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// kinds are the tasks that this release knows.
var kinds = []Task{
	Drop{},
	Delete{},
	Expire{},
	Erase{},
	Optimize{},
	Replay{},
	Retype{},
	Rewind{},
}

// Task is the arguments of one kind of task. It is a struct that marshals to a JSON object with no member "id".
type Task interface {
	// Kind names the task. It is one token of a subject.
	Kind() string
}

// WriterTask is a task that the table's writer runs. The writer stops its pipeline first, so that its own commits do
// not get in the way. The table's events wait on the stream meanwhile.
type WriterTask interface {
	Task
	// Run does the work, and counts it in progress. It is called again, with a newer Table.Head, if it returns
	// commit.ErrStale or if the table moves to another replica.
	Run(ctx context.Context, table Table, progress *Progress) error
}

// Previewable is a WriterTask that has a dry run. A dry run changes nothing, so it runs beside the pipeline.
type Previewable interface {
	WriterTask
	IsDryRun() bool
}

// IsDryRun reports whether a task is the dry run of a WriterTask.
func IsDryRun(t Task) bool {
	previewable, ok := t.(Previewable)
	return ok && previewable.IsDryRun()
}

// Table is what a writer gives a task to work with.
type Table struct {
	// Head is the table's newest version. The table exists, unless the task is a Drop.
	Head      *catalog.Table
	Settings  *settings.Table
	Bus       *bus.Bus
	Committer *commit.Committer
	Policy    commit.Policy
	Outbox    commit.Outbox
	// JobRun is the run of the job that a commit records.
	JobRun int64
	// Scratch is a folder for temporary files.
	Scratch string
	// AfterDrop removes what the job still has of a table that was dropped.
	AfterDrop func(ctx context.Context, purged bool) error
	// ReplayRejects sends the table's rejects through the writer's pipeline.
	ReplayRejects func(ctx context.Context, progress *Progress) error
	// Erase runs an erasure, which reaches beyond the table's files.
	Erase func(ctx context.Context, table Table, erase Erase) (*Erased, error)
	// WakeShards has the table's other shards, on any replica, look at its newest version.
	WakeShards func(ctx context.Context)
	// MoveView compacts the table so that its read-optimized view, if it has one, moves to the newest commit.
	MoveView func(ctx context.Context) error
}
