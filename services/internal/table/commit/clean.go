package commit

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// CleanFailed deletes the files of an owner's writes that never committed, as far as the policy
// allows now. It returns how many of the owner's writes it had to leave for later.
//
// The policy and the clock only choose which writes to give up. What makes it safe is the order:
// first commit a higher epoch, after which none of them can commit; then look which of them did.
func (c *Committer) CleanFailed(ctx context.Context, owner string, policy Policy, now time.Time) (left int, err error) {
	if policy.Cleaning == Never {
		return 0, nil
	}
	abandoned, left, err := c.findAbandoned(ctx, owner, policy, now)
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

// abandonedWrite is a write that has a marker, and that the policy gives up.
type abandonedWrite struct {
	*Write
	// foundAt is the key of the marker. It is not Write.markerKey if a crash cut the marker's own writing off.
	foundAt string
}

// findAbandoned reads an owner's markers. It also counts the writes whose heartbeat has not expired.
func (c *Committer) findAbandoned(
	ctx context.Context, owner string, policy Policy, now time.Time,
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
		if !ok {
			continue
		}
		if policy.Cleaning == Lazy && now.Sub(object.Modified) <= policy.Heartbeat*time.Duration(policy.Misses) {
			alive++
			continue
		}
		// A marker that a crash cut off says nothing, so the whole history is searched for its write.
		var stored marker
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
		abandoned = append(abandoned, abandonedWrite{Write: w, foundAt: object.Key})
	}
	return abandoned, alive, nil
}

// cleanUp deletes the write's marker, and its files unless it committed. In head the write must be fenced.
func (w abandonedWrite) cleanUp(ctx context.Context, head *catalog.Table) error {
	landed, err := head.Landed(ctx, w.ID, w.Sequence)
	if landed || errors.Is(err, catalog.ErrGap) {
		// Files that may be live stay. If they are not, they are orphans.
		return w.store.Delete(ctx, w.foundAt)
	}
	if err != nil {
		return err
	}
	w.uuid = head.UUID
	return w.deleteFiles(ctx)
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
			if state.Epochs[w.Owner] <= w.Epoch && head.Snapshot(w.ID) == nil {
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

// Unsettled returns the names of the table's writes that have a marker, as WriteOf gives them.
func (c *Committer) Unsettled(ctx context.Context) (map[string]bool, error) {
	markers, err := c.Store.List(ctx, markerFolder(c.Table))
	names := map[string]bool{}
	for _, object := range markers {
		names[WriteOf(object.Key)] = true
	}
	return names, err
}
