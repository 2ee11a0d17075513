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

// The owners of writes.
const (
	OwnerWriter      = "writer0"
	OwnerMaintenance = "upkeep"
)

// OwnerOfShard is the owner of a shard's writes. That of shard 0 is OwnerWriter.
func OwnerOfShard(shard int) string { return "writer" + strconv.Itoa(shard) }

// Write is the files of one attempt to commit. All their names start with the write's own, which no
// other attempt can have. From before the first file until the outcome is dealt with, a marker in
// the warehouse names the write, and is written again as its heartbeat.
type Write struct {
	Owner string
	Epoch int64
	// ID is also the id of the snapshot, if the write commits.
	ID int64
	// Sequence is the table's last sequence number when the write began.
	Sequence int64

	table events.Table
	// tableID is "" if the table does not exist, and uuid what it will then be.
	tableID, uuid string
	// snapshotID is the current one when the write began, or -1.
	snapshotID int64
	// columns and lastColumnID are the table's schema and its highest field id when the write began.
	columns      *schema.Field
	lastColumnID int

	store  store.Store
	policy Policy
	files  atomic.Int64
	// stop ends the heartbeat and waits for it.
	stop    func()
	outcome outcome
	// found is the key by which a cleaner found the write.
	found string
}

type outcome int

const (
	notCommitted outcome = iota
	unknown
	committed
)

// marker is what a cleaner needs beside the write's name.
type marker struct {
	Sequence int64 `json:"sequence"`
}

// NewWrite names a write that is planned on head. It touches nothing until Begin.
func (c *Committer) NewWrite(head *catalog.Table, owner string, policy Policy) (*Write, error) {
	state, err := StateOf(head)
	w := &Write{
		Owner: owner, Epoch: state.Epochs[owner], ID: 1 + rand.Int64N(math.MaxInt64), Sequence: head.LastSequence,
		snapshotID: head.CurrentSnapshotID, uuid: head.UUID, table: c.Table, store: c.Store, policy: policy, stop: func() {},
		columns: head.Columns(), lastColumnID: head.LastColumnID,
	}
	if head.Exists() {
		w.tableID = head.UUID
	}
	if !head.GC() {
		w.policy.Cleaning = Never
	}
	return w, err
}

// Begin must come before the write's first file, and be followed by End, also if it fails.
func (w *Write) Begin(ctx context.Context) error {
	data, err := store.EncodeRecord(marker{w.Sequence})
	if err != nil {
		return err
	}
	if err := w.store.Put(ctx, w.markerKey(), store.Bytes(data)); err != nil {
		return err
	}
	ended, stopped := make(chan struct{}), make(chan struct{})
	w.stop = func() { close(ended); <-stopped }
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(w.policy.Heartbeat):
				// A beat that is missed can only get the write fenced, and done again.
				_ = w.store.Put(ctx, w.markerKey(), store.Bytes(data))
			case <-ended:
				return
			}
		}
	}()
	return nil
}

// End deletes the files of a write that surely did not commit. Whatever cannot be settled here keeps
// its marker, and is left to CleanFailed.
func (w *Write) End(ctx context.Context) {
	w.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	switch {
	case w.outcome == committed:
		_ = w.store.Delete(ctx, w.markerKey())
	case w.outcome == notCommitted && w.policy.Cleaning != Never:
		_ = w.deleteFiles(ctx)
	}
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

// deleteFiles deletes the marker last.
func (w *Write) deleteFiles(ctx context.Context) error {
	folder := catalog.Folder(w.table)
	for _, prefix := range []string{folder + "data/", folder + "metadata/", RejectFolder(w.table), TombstoneFolder(w.table, w.uuid), markerFolder(w.table)} {
		objects, err := w.store.List(ctx, prefix+w.name())
		if err != nil {
			return err
		}
		for _, object := range objects {
			if err := w.store.Delete(ctx, object.Key); err != nil {
				return err
			}
		}
	}
	return nil
}
