// Package commit says what a commit is, checks it against the newest metadata, and has the one loop
// through which every change of a table goes.
package commit

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Iceberg's operations.
const (
	Append    = "append"
	Overwrite = "overwrite"
	Replace   = "replace"
	Delete    = "delete"
)

// Change is one commit as a value. Its files are already in the store.
type Change struct {
	// ID names the commit to hooks. It stays the same when a lost race makes the files be written again.
	ID        string
	Write     *Write
	Operation string
	Origin    events.Origin

	Add []catalog.File
	// Remove are the paths of live files.
	Remove []string
	// Needs are the paths of the data files that added position deletes name. They must be live.
	Needs []string
	// Minor and Full say that the change is such a run of upkeep.
	Minor, Full bool
	// Alone makes the change commit only if no other snapshot came since its Write began. A type
	// change needs that, or a file appended meanwhile would read as null.
	Alone bool

	// Columns is the schema of the added files, and Before the one that it grew from.
	Columns, Before *schema.Field
	// LastColumnID and LastColumnIDBefore are the highest field ids in use, with and before Columns.
	LastColumnID, LastColumnIDBefore int
	// Spec is the partition spec of the added files. A writer's commit makes it the default.
	Spec partition.Spec
	// SpecChosen is set if the settings asked for it.
	SpecChosen bool
	// Epochs are raised to these.
	Epochs map[string]int64

	Moves []Move
	// Checkpoints are all those that the batch was planned on.
	Checkpoints []Checkpoint
	Shard       int
	Source      *events.Source
	// Filters are those that the messages of Source were read with. They are nil for all of the table's ingest subjects.
	Filters []string
	// Rows counts the events that became rows, Rejected those in the write's reject file, and
	// Rescued the values that fit no column.
	Rows, Rejected, Rescued int64
	// Misfit is the column that most of the rescued values did not fit, or "".
	Misfit string
	// Keyed is set on a writer's commit to a keyed table.
	Keyed *Keyed
	// Retire is set on a replay.
	Retire *Retirement
	// Run counts how often the job has been resumed.
	Run int64
	// Announced is how far the committer knows the table to be announced.
	Announced int64

	// tags are what the hooks returned.
	tags map[string]string
	// removed are the files of Remove, and counts the summary keys that Iceberg defines. Both are set
	// only for an engine's snapshot, from its manifests.
	removed []catalog.File
	counts  catalog.Summary
}

// Move takes one position forward.
type Move struct {
	From, To Checkpoint
	// Overlaps reports whether another filter can match a message that this position's does. If it is nil, any can.
	Overlaps func(filter string) bool
}

// Retirement is the rejects that a replay has sent through again: Count of them, those of the
// snapshots after the sequence number From and up to Through.
type Retirement struct{ From, Through, Count int64 }

// ErrStale means that the change no longer fits the table, and did not commit. Its work must be
// planned again on the newest metadata.
var ErrStale = errors.New("the table changed under the commit")

func stale(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrStale, fmt.Sprintf(format, args...))
}

// ErrSingleWriter is in the chain of the error for a commit that the concurrency mode does not allow.
var ErrSingleWriter = errors.New("has a single writer")

func singleWriter(table events.Table, from string) error {
	return fault.Permanentf("set table."+string(table)+".hoodie.write.concurrency.mode=optimistic_concurrency_control",
		"%s %w, so it takes no commit from %s", table, ErrSingleWriter, from)
}

// Check decides whether the change can follow head. What takes the manifests, such as that the
// files to remove are live, is checked where those are read. The loop then passes the resulting
// version to checkFormerIDs, as it does an engine's.
func Check(head *catalog.Table, state State, c *Change) error {
	w := c.Write
	if !w.policy.Optimistic && w.Owner != OwnerWriter && w.Owner != OwnerMaintenance {
		return singleWriter(head.Name, w.Owner)
	}
	if w.tableID != "" && (!head.Exists() || head.UUID != w.tableID) {
		return stale("it was removed")
	}
	if epoch := state.Epochs[w.Owner]; epoch != w.Epoch {
		return stale("this write of epoch %d was fenced by epoch %d, and its files may be gone", w.Epoch, epoch)
	}
	if err := checkPositions(state, c); err != nil {
		return err
	}
	if c.Retire != nil && c.Retire.From != state.Retired {
		return stale("its rejects were replayed meanwhile")
	}
	if (c.Alone || len(c.Remove)+len(c.Needs) > 0) && rolledBack(head, w) {
		return stale("it was rolled back")
	}
	if c.Alone && head.LastSequence != w.Sequence {
		return stale("another commit came during a change of type")
	}
	if err := CheckColumns(head, c); err != nil {
		return err
	}
	if err := checkCarriedColumns(c); err != nil {
		return err
	}
	if c.Keyed != nil {
		return cmp.Or(checkKeyed(head, c), checkSpec(head, c))
	}
	return checkSpec(head, c)
}

// CheckColumns returns ErrStale unless each field id of the change means in head what it means to the change.
// Whoever reads the table's files in the change's schema asks first, or a sound file would look damaged.
func CheckColumns(head *catalog.Table, c *Change) error {
	current := head.Columns()
	grewFromHead := c.Before != nil && current.Equal(c.Before) && head.LastColumnID == c.LastColumnIDBefore
	if !grewFromHead && !current.Covers(c.Columns) {
		return stale("its columns are not those that the files were written for")
	}
	return nil
}

// rolledBack reports whether the table has gone back behind the snapshot that a write was planned on.
func rolledBack(head *catalog.Table, w *Write) bool {
	id := head.CurrentSnapshotID
	for snapshot := head.Current(); snapshot != nil && snapshot.Sequence > w.Sequence; snapshot = head.Snapshot(id) {
		if id = -1; snapshot.ParentID != nil {
			id = *snapshot.ParentID
		}
	}
	// Where the line ends in the archive, the checks of each file must do.
	return id != w.snapshotID && (id == -1 || head.Snapshot(id) != nil)
}
