package commit

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// CleanFailed deletes the files of an owner's writes that never committed, as far as the policy
// allows now. It returns how many of the owner's writes it had to leave for later.
//
// The policy and the clock only choose which writes to give up. What makes it safe is the order:
// first commit a higher epoch, after which none of them can commit; then look which of them did.
func (c *Committer) CleanFailed(ctx context.Context, owner string, policy Policy, now time.Time) (left int, err error) {
	return c.CleanFailedBeside(ctx, &Series{}, owner, policy, now)
}

// CleanFailedBeside is CleanFailed for a caller that has a series of its own, which it passes over.
func (c *Committer) CleanFailedBeside(
	ctx context.Context, own *Series, owner string, policy Policy, now time.Time,
) (left int, err error) {
	if policy.Cleaning == Never {
		return 0, nil
	}
	abandoned, left, err := c.findAbandoned(ctx, own, owner, policy, now)
	if err != nil || len(abandoned) == 0 {
		return left, err
	}

	head, err := c.fence(ctx, owner, policy, abandoned)
	if errors.Is(err, catalog.ErrNoTable) {
		// There is nowhere to put an epoch until the first commit.
		return left + len(abandoned), nil
	}
	if err != nil || !head.GC() {
		return left, err
	}

	for _, w := range abandoned {
		if err := w.cleanUp(ctx, head); err != nil {
			return left, err
		}
	}
	return left, nil
}

// abandonedWrite is the first write under a marker that the policy gives up.
type abandonedWrite struct {
	*Write
	// foundAt is the key of the marker. It is not Write.markerKey if a crash cut the marker's own writing off.
	foundAt string
}

// findAbandoned reads an owner's markers. It also counts the writes whose heartbeat has not expired.
func (c *Committer) findAbandoned(
	ctx context.Context, own *Series, owner string, policy Policy, now time.Time,
) (abandoned []abandonedWrite, alive int, err error) {
	prefix := owner + "-"
	if owner == OwnerWriter {
		// Shard 0 also cleans up after the other shards, some of which may exist no more.
		prefix = strings.TrimSuffix(owner, "0")
	}
	markers, err := c.Store.List(ctx, markerFolder(c.Table)+prefix)
	if err != nil {
		return nil, 0, err
	}

	for _, object := range markers {
		w, ok := parseWrite(object.Key)
		if !ok || own.hasMarker(object.Key) {
			continue
		}
		if policy.Cleaning == Lazy && now.Sub(object.Modified) <= policy.Heartbeat*time.Duration(policy.Misses) {
			alive++
			continue
		}
		// A marker that a crash cut off says nothing, so the whole history is searched for its write.
		var stored markerRecord
		if strings.HasSuffix(object.Key, ".json") {
			err := store.ReadRecord(ctx, c.Store, object.Key, &stored)
			if errors.Is(err, store.ErrNotFound) {
				continue
			}
			if err != nil {
				return nil, alive, err
			}
		}
		w.table = c.Table
		w.store = c.Store
		w.Sequence = stored.Sequence
		w.uuid = stored.TableID
		abandoned = append(abandoned, abandonedWrite{Write: w, foundAt: object.Key})
	}
	return abandoned, alive, nil
}

// cleanUp deletes the marker, and the files of the one write under it that may not have committed. In head the writes
// must be fenced.
func (w abandonedWrite) cleanUp(ctx context.Context, head *catalog.Table) error {
	ofDropped, err := w.mayBeOfDroppedTable(ctx, head)
	if err != nil {
		return err
	}
	if ofDropped {
		// The history of head does not tell what committed, and a drop may have been meant to keep the files.
		return w.store.Delete(ctx, w.foundAt)
	}

	last, err := w.afterLastCommitted(ctx, head)
	if err != nil {
		return err
	}
	landed, err := head.Landed(ctx, last.ID, last.Sequence)
	if landed || errors.Is(err, catalog.ErrGap) {
		// Files that may be live stay. If they are not, they are orphans.
		return w.store.Delete(ctx, w.foundAt)
	}
	if err != nil {
		return err
	}
	return last.deleteFiles(ctx, w.foundAt)
}

// mayBeOfDroppedTable is false if the write is for head's table, or for one that it failed to create.
func (w abandonedWrite) mayBeOfDroppedTable(ctx context.Context, head *catalog.Table) (bool, error) {
	switch {
	case w.uuid == "" || w.uuid == head.UUID:
		return false, nil
	case head.Outside:
		return true, nil
	}
	return file.FollowsDropped(ctx, head)
}

// afterLastCommitted returns the write of the series that follows all those in the table's history.
func (w abandonedWrite) afterLastCommitted(ctx context.Context, head *catalog.Table) (*Write, error) {
	next := &Write{Owner: w.Owner, Epoch: w.Epoch, ID: w.ID, Sequence: w.Sequence, table: w.table, store: w.store}
	next.uuid = cmp.Or(w.uuid, head.UUID)
	err := head.History(ctx, w.Sequence, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if inSeries(w.ID, snapshot.ID) {
			next.ID = snapshot.ID + 1
			next.Sequence = snapshot.Sequence
		}
		return true, nil
	})
	return next, err
}

// fence returns a version after which none of the writes can commit.
func (c *Committer) fence(ctx context.Context, owner string, policy Policy, writes []abandonedWrite) (*catalog.Table, error) {
	var epochs map[string]int64
	head, err := c.Amend(ctx, policy.Lock, func(head *catalog.Table, next *catalog.Metadata) (bool, error) {
		state, err := StateOf(head)
		if err != nil {
			return false, err
		}
		epochs = map[string]int64{}
		for _, w := range writes {
			if state.Epochs[w.Owner] <= w.Epoch {
				epochs[w.Owner] = max(epochs[w.Owner], w.Epoch+1)
			}
		}
		changed := len(epochs) > 0 && !head.Outside
		return changed, state.Fenced(epochs).Store(next)
	})
	if err != nil || len(epochs) == 0 || !head.Outside {
		return head, err
	}

	// A REST catalog cannot assert a property, so the epochs come with an empty snapshot.
	shape := Shape{Columns: head.Columns(), Spec: head.Spec(head.DefaultSpecID)}
	change := &Change{Kind: Fence, Shape: shape, epochs: epochs}
	return c.Run(ctx, Transaction{Policy: policy, Change: change, Base: head, Owner: owner})
}
