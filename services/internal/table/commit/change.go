package commit

import (
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/drift"
)

// Iceberg's snapshot operations.
const (
	Append    = "append"
	Overwrite = "overwrite"
	Replace   = "replace"
	Delete    = "delete"
)

// Change describes one snapshot that is to be committed. It names files, and holds none of their data.
// Every kind fills in Files and Shape. The comment of each other part names the kind that uses it.
type Change struct {
	Kind Kind
	// Operation is one of Iceberg's. If it is left empty, the kind decides.
	Operation string
	// ID names the commit to hooks. It stays the same when a lost race makes the files be written again.
	ID string
	// Run counts how often the job has been resumed.
	Run int64
	// Write names the change's files. Committer.Run sets it before it calls Transaction.WriteFiles.
	Write *Write

	Files
	Shape
	// Input is for a Batch.
	Input
	// Routing is for a Batch.
	Routing
	// Counts are for a Batch. A Retype sets only Rescued, and an Engine's change only Rows.
	Counts
	// Keyed is for a Batch of a keyed table, and is otherwise nil.
	Keyed *Keyed
	// Postgres is for a Batch that changes the state of a mirror of PostgreSQL, and is otherwise nil.
	Postgres *PostgresMove
	// Deduplicated is set on a Batch whose rows were compared with the table's, to drop duplicates.
	Deduplicated bool
	// CompactionRun is for a Compaction.
	CompactionRun

	// Erasing is for an Erasure and a Relisting.
	Erasing

	// Cause is set on a change that takes rows out of the table for another reason than an event. RemovedRows counts them.
	Cause       events.Cause
	RemovedRows int64
	// RequestID, if set, is that of the task that makes the change. A task that runs again finds its commit by it.
	RequestID string

	// Restore is for a Rewind.
	Restore *Restoration

	// epochs are those that a Fence raises the table's to, by owner.
	epochs map[string]int64
	// announced is the sequence number up to which the outbox is known to have published the table's commits.
	announced int64
	// tags are what the pre-commit hooks returned, and passedPaths the touchedPaths at that time.
	tags        map[string]string
	passedPaths []string
}

// Files says what a change does to the table's files.
type Files struct {
	// Add are the new data and delete files.
	Add []catalog.File
	// Stored, if set, waits for the files that are still on their way to the store, so that the manifests can be
	// uploaded beside them. It gives the same result each time. No hook runs and no version is made before it returns.
	Stored func() error
	// Remove are the paths of the files that leave the table. They must be live.
	Remove []string
	// Needs are the paths of the data files that added position deletes name. They must be live too.
	Needs []string
	// Carried, if set, is a snapshot that came after the write began. Its position deletes for the removed files have been
	// carried over to the added ones, so main must still descend from it.
	Carried *catalog.Snapshot
	// Alone makes the change commit only if no other snapshot has come since its write began. A change that
	// replaces every file needs that: a file appended meanwhile would outlive a truncate, or read as null after
	// a change of type. A Retype is always alone.
	Alone bool
}

// Shape is the schema and the partition spec that a change's files were written with.
type Shape struct {
	// Columns is the schema of the added files, and LastColumnID the highest field id in use with it.
	Columns      *schema.Field
	LastColumnID int
	// Before is the schema that Columns grew from, and LastColumnIDBefore the highest field id in use then.
	// Before is nil if the change brings no schema of its own.
	Before             *schema.Field
	LastColumnIDBefore int
	// DropsColumns makes Columns the table's schema as they are. The table then loses the columns that they lack.
	DropsColumns bool
	// Numbers and FieldNames are added to those of the table's State.
	Numbers    map[int]schema.FieldNumber
	FieldNames map[string][]string
	// Drift is what a batch of Debezium's events has found of the database's table, or nil.
	Drift *drift.Update
	// Spec is the partition spec of the added files. A Batch makes it the table's default.
	Spec partition.Spec
	// SpecChosen is set if Spec comes from the settings, and not from the table.
	SpecChosen bool
}

// Input says where a batch's events came from: a stream, or for a replay the table's rejects.
type Input struct {
	// Shard is the writer's shard that read the events.
	Shard int
	// Source is the range of messages that the batch took. It is nil for a replay.
	Source *events.Source
	// Filters are those that Source was read with. They are nil for all of the table's ingest subjects.
	Filters []string
	// Moves take the table's checkpoints past those messages.
	Moves []Move
	// Checkpoints are all those that the table had when the batch was planned.
	Checkpoints []Checkpoint
	// Published is what the batch adds to the ledger of `publish --once`.
	Published Published
	// LastRewind is the table's State.LastRewind at that time.
	LastRewind int64
	// CompleteThrough is the time up to which the table then has all of its messages. It is zero if that is not known.
	CompleteThrough time.Time
	// MayLackOlder is set if the table may have a new input with old messages, so that the parent's time may no longer hold.
	MayLackOlder bool
	// Retire is set on a replay.
	Retire *Retirement
}

// Move takes one checkpoint forward.
type Move struct {
	From, To Checkpoint
	// Overlaps reports whether another filter can match a message that this checkpoint's filter does.
	// If it is nil, any filter can.
	Overlaps func(filter string) bool
	// Replaces, if set, reports whether another filter's checkpoint is to be dropped once To reaches it. To's filter
	// must match all that the other one does.
	Replaces func(filter string) bool
	// First is the sequence of the batch's first message, or 0. No checkpoint below it conflicts with the batch.
	First uint64
}

// Retirement names the rejects that a replay has sent through again: those of the snapshots after the
// sequence number From, up to and including Through. There are Count of them.
type Retirement struct{ From, Through, Count int64 }

// Counts say what became of a batch's events.
type Counts struct {
	// Rows counts the events that became rows, upserts or deletes.
	Rows int64
	// Rejected counts the events in the write's reject file.
	Rejected int64
	// Filtered counts the events that the table's filter left out, and Routed those that went to other tables.
	Filtered, Routed int64
	// Duplicates counts the events that were dropped because their id had a row, or their file had been published.
	// Rows leaves them out.
	Duplicates int64
	// Rescued counts the values that fit no column.
	Rescued int64
	// Misfit is the column that most of the rescued values did not fit, or "".
	Misfit string
}

// CompactionRun says which of the periodic compactions a change completes. The table records when each last ran.
type CompactionRun struct{ Minor, Full bool }

// alone reports whether the change allows no other snapshot between its write's beginning and its commit.
func (c *Change) alone() bool { return c.Alone || c.Kind == Retype }

// awaitFiles returns once all of the change's files are in the store.
func (c *Change) awaitFiles() error {
	if c.Stored == nil {
		return nil
	}
	return fault.At(rulesOf[c.Kind].fileStage, c.Stored())
}

// touchesFiles reports whether the change adds or removes any file.
func (c *Change) touchesFiles() bool { return len(c.Add)+len(c.Remove) > 0 }

// touchedPaths returns the paths of the files that the change adds or removes, sorted.
func (c *Change) touchedPaths() []string {
	paths := slices.Clone(c.Remove)
	for _, file := range c.Add {
		paths = append(paths, file.FilePath())
	}
	slices.Sort(paths)
	return paths
}
