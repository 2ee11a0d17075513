package commit

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// A hold is an empty object by which a rewind asks that none of a table's old files and committed messages be removed.
//
// Whoever removes those first makes its intent known, then lists the holds, and then loads the table. The rewind stores
// its hold, then looks for such an intent, and only then for the files and the messages. So one of the two sees the other.
//
// A hold that a crash leaves behind ends with any version of the table on which its rewind can no longer commit.
type hold struct {
	key   string
	owner string
	epoch int64
	// after is the sequence number that the rewind's write followed.
	after int64
	// untilMS is the latest time of a version that the rewind may build on.
	untilMS int64
}

const (
	holdFolder = "_lakemill/holds/"
	// holdLife ends a hold in a table that never fences its failed writes.
	holdLife = time.Hour
)

// inForce reports whether the hold's rewind could still commit on a version. It is false for the zero hold.
func (h hold) inForce(head *catalog.Table, state State) bool {
	return head.Exists() && state.Epochs[h.owner] <= h.epoch && state.LastRewind() <= h.after && head.LastUpdatedMS <= h.untilMS
}

// Hold stores the hold of a write that has begun on head. End removes it, unless the write may yet commit.
func (w *Write) Hold(ctx context.Context, head *catalog.Table) error {
	untilMS := max(time.Now().UnixMilli(), head.LastUpdatedMS) + holdLife.Milliseconds()
	key := fmt.Sprintf("%s%s%s%d-%d.hold", holdFolder, catalog.Folder(w.table), w.Name(), w.Sequence, untilMS)
	w.hold = hold{key: key, owner: w.Owner, epoch: w.Epoch, after: w.Sequence, untilMS: untilMS}
	return w.store.Put(ctx, key, store.Bytes(nil))
}

func (w *Write) releaseHold(ctx context.Context) {
	if w.hold.key != "" && w.outcome != unknown {
		_ = w.store.Delete(ctx, w.hold.key) // one that stays ends by itself
	}
}

// Holds are those that were stored at one moment.
type Holds struct{ all []hold }

// ListHolds lists the holds of a table, or with "" those of all tables.
func ListHolds(ctx context.Context, files store.Reader, table events.Table) (Holds, error) {
	prefix := holdFolder
	if table != "" {
		prefix += catalog.Folder(table)
	}
	objects, err := files.List(ctx, prefix)
	var holds Holds
	for _, object := range objects {
		w, ok := parseWrite(object.Key)
		if !ok {
			continue
		}
		h := hold{key: object.Key, owner: w.Owner, epoch: w.Epoch}
		_, scanErr := fmt.Sscanf(strings.TrimPrefix(path.Base(object.Key), w.Name()), "%d-%d.hold", &h.after, &h.untilMS)
		if scanErr == nil {
			holds.all = append(holds.all, h)
		}
	}
	return holds, err
}

// On reports whether a table is held. head must have been loaded after the holds were listed, and have the given state.
func (h Holds) On(head *catalog.Table, state State) bool {
	for _, each := range h.all {
		if each.isOf(head.Name) && each.inForce(head, state) {
			return true
		}
	}
	return false
}

// DeleteEnded deletes the holds that crashes have left on a table. Its arguments are those of On.
func (h Holds) DeleteEnded(ctx context.Context, files store.Store, head *catalog.Table, state State) error {
	for _, each := range h.all {
		if !each.isOf(head.Name) || each.inForce(head, state) {
			continue
		}
		if err := files.Delete(ctx, each.key); err != nil {
			return err
		}
	}
	return nil
}

func (h hold) isOf(table events.Table) bool {
	return strings.HasPrefix(h.key, holdFolder+catalog.Folder(table))
}
