package upsert

import (
	"context"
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
	// TableWideKey makes a key unique in the whole table, whatever the settings say.
	TableWideKey bool
}

// Table is one version of a table, with an index that is up to date with it. It is for one goroutine.
type Table struct {
	*layout
	*storedIndex
	head *catalog.Table
	// columns are those of the batch.
	columns *schema.Field
	// tombstoneLife is how long a delete keeps out events with a lower ordering value.
	tombstoneLife time.Duration
	// files are those of head, in the order of their commits. They are read only for a located index, and lack most statistics.
	files []catalog.File

	// keyBuffer and valueBuffer are scratch space.
	keyBuffer   []byte
	valueBuffer []byte
}

// Open brings the table's index up to head, for a batch of some shape. That reads the commits which the index has
// missed, or the whole table if it cannot tell what they did.
func Open(ctx context.Context, head *catalog.Table, shape commit.Shape, options Options) (*Table, error) {
	l, err := newLayout(shape.Columns, shape.Spec, options)
	if err != nil {
		return nil, err
	}
	stored, err := openIndex(options.Indexes, string(head.Name))
	if err != nil {
		return nil, err
	}
	t := &Table{layout: l, storedIndex: stored, head: head, columns: shape.Columns, tombstoneLife: options.Settings.DeleteKeep}
	if options.Settings.NamesFiles() {
		t.files, err = head.LightFiles(ctx, options.Committer.FileCache(), l.KeyIDs)
		if err != nil {
			return nil, err
		}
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
	return t, t.endChange(head.CurrentSnapshotID)
}

// updateIndex lets the stored index catch up if it can, and builds it anew if not.
func (t *Table) updateIndex(ctx context.Context, options Options) error {
	located := options.Settings.NamesFiles()
	// The tombstones' life is in the signature because those that a shorter one had let go count again under a longer
	// one, if their files are still there.
	signature := fmt.Sprint("2 ", t.signature, t.tombstoneLife, located)
	if t.idsOnly {
		signature = idsSignature + t.signature
	}
	if t.state.TableID == t.head.UUID && t.state.Signature == signature {
		current, err := t.catchUp(ctx)
		if err != nil || current {
			return err
		}
	}

	began := time.Now()
	t.state = indexState{TableID: t.head.UUID, Signature: signature, Located: located}
	if err := t.rebuild(ctx, options.Committer); err != nil {
		return err
	}
	if t.state.Rows > 0 {
		took := time.Since(began).Round(time.Millisecond)
		options.Log.Info("built the key index from the table", "table", t.head.Name, "keys", t.state.Rows, "took", took)
	}
	return nil
}

// set stores an entry. With no ordering column nothing can lose to a delete, so a tombstone just removes its key.
func (t *Table) set(key []byte, e entry) error {
	if e.isTombstone() && len(t.ordering) == 0 {
		return t.keys.Set(key, nil)
	}
	if e.isTombstone() && t.state.PrunedAt.IsZero() {
		t.state.PrunedAt = time.Now()
	}
	if t.idsOnly {
		e.tuple = nil
	}
	t.valueBuffer = e.appendTo(t.valueBuffer[:0])
	return t.keys.Set(key, t.valueBuffer)
}

func (t *Table) expired(e entry, now time.Time) bool {
	return e.isTombstone() && now.Sub(time.UnixMilli(e.deletedAt)) >= t.tombstoneLife
}

// prune removes the expired tombstones from the index.
func (t *Table) prune() error {
	now := time.Now()
	t.state.PrunedAt = time.Time{}
	return t.keys.Prune(func(value []byte) bool {
		e := parseEntry(value)
		expired := t.expired(e, now)
		if e.isTombstone() && !expired {
			t.state.PrunedAt = now
		}
		return expired
	})
}
