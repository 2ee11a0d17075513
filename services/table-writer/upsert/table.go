package upsert

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// shortestPruneInterval is the least time between two walks over an index to remove its expired tombstones.
const shortestPruneInterval = time.Hour

// Options are what stays the same from one batch of a table to the next.
type Options struct {
	Indexes   *index.Store
	Committer *commit.Committer
	Settings  *settings.Table
	Log       *slog.Logger
}

// Table is one version of a keyed table, with an index that is up to date with it. It is for one goroutine.
type Table struct {
	*layout
	head *catalog.Table
	// columns are those of the batch.
	columns *schema.Field
	// tombstoneLife is how long a delete keeps out events with a lower ordering value.
	tombstoneLife time.Duration
	index         *index.Index
	state         indexState

	// keyBuffer and valueBuffer are scratch space.
	keyBuffer   []byte
	valueBuffer []byte
}

// indexState says which version of which table an index is of. It is stored with the index, as JSON with these names.
type indexState struct {
	TableID string
	// Signature changes with the format and the meaning of the index's keys and values.
	Signature  string
	SnapshotID int64
	Rows       int64
	// PrunedAt is when expired tombstones were last removed, or zero if there has been no tombstone since.
	PrunedAt time.Time
}

// entry is an index's value for a key.
type entry struct {
	tuple []byte
	// deletedAt is 0 for a live row. For a tombstone it is the time of the delete, in Unix milliseconds.
	deletedAt int64
}

func parseEntry(value []byte) entry {
	deletedAt, size := binary.Uvarint(value)
	return entry{tuple: value[size:], deletedAt: int64(deletedAt)}
}

func (e entry) isTombstone() bool { return e.deletedAt != 0 }

// Open brings the table's index up to head, for a batch of some shape. That reads the commits which the index has
// missed, or the whole table if it cannot tell what they did.
func Open(ctx context.Context, head *catalog.Table, shape commit.Shape, options Options) (*Table, error) {
	l, err := newLayout(shape.Columns, shape.Spec, options.Settings)
	if err != nil {
		return nil, err
	}
	t := &Table{
		layout:        l,
		head:          head,
		columns:       shape.Columns,
		tombstoneLife: options.Settings.DeleteKeep,
		index:         options.Indexes.Index(string(head.Name)),
	}
	if err := t.updateIndex(ctx, options); err != nil {
		return nil, err
	}

	prunedAt := t.state.PrunedAt
	if !prunedAt.IsZero() && time.Since(prunedAt) > max(t.tombstoneLife, shortestPruneInterval) {
		if err := t.prune(); err != nil {
			return nil, err
		}
	}
	t.state.SnapshotID = head.CurrentSnapshotID
	return t, t.save()
}

// updateIndex lets the stored index catch up if it can, and builds it anew if not.
func (t *Table) updateIndex(ctx context.Context, options Options) error {
	stored, err := t.index.State()
	if err != nil {
		return err
	}
	// The tombstones' life is in the signature because those that a shorter one had let go count again under a longer
	// one, if their files are still there.
	signature := fmt.Sprint("1 ", t.signature, t.tombstoneLife)
	err = json.Unmarshal(stored, &t.state)
	if err == nil && t.state.TableID == t.head.UUID && t.state.Signature == signature {
		current, err := t.catchUp(ctx)
		if err != nil || current {
			return err
		}
	}

	began := time.Now()
	t.state = indexState{TableID: t.head.UUID, Signature: signature, SnapshotID: t.head.CurrentSnapshotID}
	if err := t.rebuild(ctx, options.Committer); err != nil {
		return err
	}
	if t.state.Rows > 0 {
		took := time.Since(began).Round(time.Millisecond)
		options.Log.Info("built the key index from the table", "table", t.head.Name, "keys", t.state.Rows, "took", took)
	}
	return nil
}

func (t *Table) save() error {
	data, err := json.Marshal(t.state)
	if err != nil {
		return err
	}
	return t.index.Save(data)
}

// set stores an entry. With no ordering column nothing can lose to a delete, so a tombstone just removes its key.
func (t *Table) set(key []byte, e entry) error {
	if e.isTombstone() && len(t.ordering) == 0 {
		return t.index.Set(key, nil)
	}
	if e.isTombstone() && t.state.PrunedAt.IsZero() {
		t.state.PrunedAt = time.Now()
	}
	t.valueBuffer = binary.AppendUvarint(t.valueBuffer[:0], uint64(e.deletedAt))
	t.valueBuffer = append(t.valueBuffer, e.tuple...)
	return t.index.Set(key, t.valueBuffer)
}

func (t *Table) expired(e entry, now time.Time) bool {
	return e.isTombstone() && now.Sub(time.UnixMilli(e.deletedAt)) >= t.tombstoneLife
}

// prune removes the expired tombstones from the index.
func (t *Table) prune() error {
	now := time.Now()
	t.state.PrunedAt = time.Time{}
	return t.index.Prune(func(value []byte) bool {
		e := parseEntry(value)
		expired := t.expired(e, now)
		if e.isTombstone() && !expired {
			t.state.PrunedAt = now
		}
		return expired
	})
}
