package commit

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// The owners of writes. Their names are stored, in the table's state and in the names of files.
const (
	OwnerWriter      = "writer0"
	OwnerMaintenance = "upkeep"
)

// OwnerOfShard is the owner of a shard's writes. That of shard 0 is OwnerWriter.
func OwnerOfShard(shard int) string { return "writer" + strconv.Itoa(shard) }

// Write is the files of one attempt to commit. All their names start with the write's own, which no
// other attempt can have. From before the first file until the outcome is dealt with, a marker in
// the warehouse covers the write.
type Write struct {
	Owner string
	Epoch int64
	// ID is also the id of the snapshot, if the write commits.
	ID int64
	// Sequence is the table's last sequence number when the write began.
	Sequence int64

	table events.Table
	// tableID is the UUID of the table when the write began, and "" if there was no table.
	tableID string
	// uuid is the UUID that the table has after the commit, also if that creates it.
	uuid string
	// snapshotID is the current snapshot when the write began, or catalog.NoSnapshot.
	snapshotID int64
	// columns and lastColumnID are the table's schema and its highest field id when the write began.
	columns      *schema.Field
	lastColumnID int

	store  store.Store
	policy Policy
	// dataFiles counts the names that DataKey has given out.
	dataFiles atomic.Int64
	// replans counts the times that the write has been moved to a newer version.
	replans int
	// marker is nil until Begin, unless the write goes on under that of an earlier one.
	marker *marker
	// series, if set, keeps the marker after the write has committed.
	series  *Series
	outcome outcome
	// hold is zero unless Hold was called.
	hold hold
}

// outcome is what is known of a write's commit.
type outcome int

const (
	notCommitted outcome = iota
	unknown
	committed
)

// maxID is the highest id that a snapshot can have.
const maxID = math.MaxInt64

// NewWrite names a write that is planned on head. It touches nothing until Begin.
func (c *Committer) NewWrite(head *catalog.Table, owner string, policy Policy) (*Write, error) {
	state, err := StateOf(head)
	w := &Write{
		Owner:        owner,
		Epoch:        state.Epochs[owner],
		ID:           1 + rand.Int64N(maxID-seriesLength),
		Sequence:     head.LastSequence,
		table:        c.Table,
		uuid:         head.UUID,
		snapshotID:   head.CurrentSnapshotID,
		columns:      head.Columns(),
		lastColumnID: head.LastColumnID,
		store:        c.Store,
		policy:       policy,
	}
	if head.Exists() {
		w.tableID = head.UUID
	}
	if !head.GC() {
		w.policy.Cleaning = Never
	}
	return w, err
}

// Begin makes sure that a marker covers the write. It must come before the write's first file, and be followed by
// End, also if it fails.
func (w *Write) Begin(ctx context.Context) error {
	if w.marker != nil {
		return nil
	}
	w.marker = newMarker(w)
	return w.marker.start(ctx, w)
}

// End leaves the marker of a write that committed to its series, if it has one. Otherwise it settles the write.
func (w *Write) End(ctx context.Context) {
	switch {
	case w.marker == nil:
		// The write never began.
	case w.series != nil:
		w.series.afterWrite(ctx, w)
	default:
		w.settle(ctx)
	}
}

// settle deletes the marker of a write that committed, and also the files of one that surely did not. Whatever cannot
// be settled here keeps its marker, and is left to CleanFailed.
func (w *Write) settle(ctx context.Context) (settled bool) {
	w.marker.stopHeartbeat()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	w.releaseHold(ctx)
	switch {
	case w.outcome == committed:
		return w.store.Delete(ctx, w.marker.key) == nil
	case w.outcome == notCommitted && w.policy.Cleaning != Never:
		return w.deleteFiles(ctx, w.marker.key) == nil
	}
	return false
}

// Withdraw deletes files of the write that its commit will not name.
func (w *Write) Withdraw(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if w.policy.Cleaning == Never || ctx.Err() != nil {
			break
		}
		if err := w.store.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// deleteFiles deletes every file of the write. The marker goes last, so that a cleaner finds what a crash leaves.
func (w *Write) deleteFiles(ctx context.Context, markerKey string) error {
	folder := catalog.Folder(w.table)
	prefixes := []string{
		folder + "data/", folder + "metadata/", RejectFolder(w.table), TombstoneFolder(w.table, w.uuid), ParcelFolder(w.table),
	}
	for _, prefix := range prefixes {
		objects, err := w.store.List(ctx, prefix+w.Name())
		if err != nil {
			return err
		}
		for _, object := range objects {
			if err := w.store.Delete(ctx, object.Key); err != nil {
				return err
			}
		}
	}
	return w.store.Delete(ctx, markerKey)
}
