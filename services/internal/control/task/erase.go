package task

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
)

// Erase removes every trace of the rows that match a condition.
type Erase struct {
	Where string `json:"where"`
	// DryRun only reports what would go.
	DryRun bool `json:"dryRun,omitempty"`
}

// Kind implements Task.
func (Erase) Kind() string { return "erase" }

// IsDryRun implements Previewable.
func (e Erase) IsDryRun() bool { return e.DryRun }

// Run implements WriterTask.
func (e Erase) Run(ctx context.Context, table Table, progress *Progress) error {
	erased, err := table.Erase(ctx, table, e)
	progress.Update(func(report *Report) { report.Erased = erased })
	return err
}

// Erased is the report of an erasure or of its dry run. It is stored, so it holds no value of a row or of the condition.
type Erased struct {
	Table  events.Table `json:"table"`
	DryRun bool         `json:"dryRun,omitempty"`
	// Ended is when the erasure ended, and Stored the URL of this report. A dry run has neither.
	Ended  time.Time `json:"ended,omitzero"`
	Stored string    `json:"stored,omitempty"`
	// Resumed is set if an earlier erasure had not finished. This one finishes it too.
	Resumed bool `json:"resumed,omitempty"`
	// Matched is false if nothing matches. The table then has no new commit, and the stream keeps its messages.
	Matched bool `json:"matched"`

	// Rows counts the rows that a query no longer returns, and Keys the keys of a keyed table.
	Rows int64 `json:"rows"`
	Keys int64 `json:"keys"`
	// StoredRows counts each copy of a row in the files of any snapshot, and Files those files.
	StoredRows int64 `json:"storedRows"`
	Files      int64 `json:"files"`
	Rejects    int64 `json:"rejects"`
	Tombstones int64 `json:"tombstones"`
	// Messages counts the messages of the ingest stream that had a matching event.
	Messages int64 `json:"messages"`

	// The rest is not in a dry run. Snapshots counts those that can still be read, with their other rows.
	Snapshots    int64 `json:"snapshots"`
	DeletedFiles int64 `json:"deletedFiles"`
	// FileEvents counts the stored file-added events that named a partition which is gone.
	FileEvents int64 `json:"fileEvents"`
	// Replicas counts the writers that have destroyed their key index of the table, or had none.
	Replicas int64 `json:"replicas"`

	// Sources are the tables that route events to this one.
	Sources []events.Table `json:"sources,omitempty"`
	// Unreached says, in a sentence each, where a trace may be left and what to do.
	Unreached []string `json:"unreached"`
}
