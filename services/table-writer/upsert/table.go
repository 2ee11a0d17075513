package upsert

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// Table is one version of a keyed table, with an index that is up to date with it.
type Table struct {
	*layout
	head *catalog.Table
	// columns are those of the batch.
	columns *schema.Field
	keep    time.Duration
	index   *index.Table
	mark    mark
	// key and value are scratch space.
	key, value []byte
}

// mark says what an index is of. Its key and value formats are versioned by Signature.
type mark struct {
	TableID, Signature string
	SnapshotID         int64
	Rows               int64
	// PrunedAt is when expired deletes were last removed, or zero if there has been no delete since.
	PrunedAt time.Time
}

// entry is an index's value: a stub, and for a deleted key when that happened.
type entry struct {
	stub      []byte
	deletedAt int64
}

func parseEntry(value []byte) entry {
	at, size := binary.Uvarint(value)
	return entry{value[size:], int64(at)}
}

// Open brings the table's index up to head, for a change's columns and partitions. That reads the commits
// which the index has missed, or the whole table if it cannot tell what they did.
func Open(ctx context.Context, indexes *index.Store, c *commit.Committer, head *catalog.Table, change *commit.Change, s *settings.Table, log *slog.Logger) (*Table, error) {
	l, err := newLayout(change.Columns, change.Spec, s)
	if err != nil {
		return nil, err
	}
	t := &Table{layout: l, head: head, columns: change.Columns, keep: s.DeleteKeep, index: indexes.Table(string(head.Name))}
	stored, err := t.index.Mark()
	if err != nil {
		return nil, err
	}
	// Deletes that a shorter time had let go count again under a longer one, if their files are still there.
	wanted := mark{TableID: head.UUID, Signature: fmt.Sprint("1 ", l.signature, s.DeleteKeep), SnapshotID: head.CurrentSnapshotID}
	current := false
	if json.Unmarshal(stored, &t.mark) == nil && t.mark.TableID == wanted.TableID && t.mark.Signature == wanted.Signature {
		if current, err = t.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	if !current {
		began := time.Now()
		t.mark = wanted
		if err := t.rebuild(ctx, c); err != nil {
			return nil, err
		}
		if t.mark.Rows > 0 {
			log.Info("built the key index from the table", "table", head.Name, "keys", t.mark.Rows, "took", time.Since(began).Round(time.Millisecond))
		}
	}
	if !t.mark.PrunedAt.IsZero() && time.Since(t.mark.PrunedAt) > max(t.keep, time.Hour) {
		if err := t.prune(); err != nil {
			return nil, err
		}
	}
	t.mark.SnapshotID = head.CurrentSnapshotID
	return t, t.save()
}

func (t *Table) save() error {
	data, err := json.Marshal(t.mark)
	if err != nil {
		return err
	}
	return t.index.Save(data)
}

func (t *Table) expired(e entry, now time.Time) bool {
	return e.deletedAt != 0 && now.Sub(time.UnixMilli(e.deletedAt)) >= t.keep
}

func (t *Table) prune() error {
	now := time.Now()
	t.mark.PrunedAt = time.Time{}
	return t.index.Prune(func(value []byte) bool {
		e := parseEntry(value)
		if e.deletedAt != 0 && !t.expired(e, now) {
			t.mark.PrunedAt = now
		}
		return t.expired(e, now)
	})
}

// set stores an entry. With no ordering field nothing can lose to a delete, so the key just goes.
func (t *Table) set(key []byte, e entry) error {
	if e.deletedAt != 0 && len(t.ordering) == 0 {
		return t.index.Set(key, nil)
	}
	if e.deletedAt != 0 && t.mark.PrunedAt.IsZero() {
		t.mark.PrunedAt = time.Now()
	}
	t.value = append(binary.AppendUvarint(t.value[:0], uint64(e.deletedAt)), e.stub...)
	return t.index.Set(key, t.value)
}

func (t *Table) addRows(ctx context.Context, files []catalog.File) error {
	return scan.Files(ctx, t.head, files, t.Stub, func(stub []byte) error {
		t.key = t.appendKey(t.key[:0], stub)
		t.mark.Rows++
		return t.set(t.key, entry{stub: stub})
	})
}

func (t *Table) addDeletes(ctx context.Context, file tombstones.File) error {
	return tombstones.Read(ctx, t.head, file, t.Stub, func(k tombstones.Key) error {
		t.key = t.appendKey(t.key[:0], k.Row)
		return t.set(t.key, entry{k.Row, file.At.UnixMilli()})
	})
}

// catchUp reports false if a commit since the mark is not one that it can follow.
func (t *Table) catchUp(ctx context.Context) (bool, error) {
	line, ok := commit.Since(t.head, t.mark.SnapshotID)
	line = slices.DeleteFunc(line, func(s *catalog.Snapshot) bool { return commit.KeepsRows(s.Summary()) })
	if !ok || slices.ContainsFunc(line, func(s *catalog.Snapshot) bool {
		summary := s.Summary()
		return summary[commit.SummaryLiveRows] == "" || summary[commit.SummaryTruncated] != ""
	}) {
		return false, nil
	}
	for _, snapshot := range line {
		files, err := scan.NewFiles(ctx, t.head, snapshot)
		if err == nil {
			err = t.addRows(ctx, files)
		}
		if file, ok := tombstones.Of(snapshot); ok && err == nil {
			err = t.addDeletes(ctx, file)
		}
		if t.mark.Rows = commit.Rows(snapshot); err != nil {
			// The files of an old commit may have been cleaned.
			if errors.Is(err, store.ErrNotFound) {
				err = nil
			}
			return false, err
		}
	}
	return true, nil
}

// rebuild reads the deleted keys first, so that a row which came back since takes its key's place.
func (t *Table) rebuild(ctx context.Context, c *commit.Committer) error {
	if err := t.index.Clear(); err != nil {
		return err
	}
	if t.KeyIDs == nil || !t.head.Exists() {
		return nil
	}
	if len(t.ordering) > 0 {
		files, err := tombstones.InForce(ctx, c, t.head, time.Now().Add(-t.keep))
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := t.addDeletes(ctx, file); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
	}
	files, err := t.head.LiveFiles(ctx, t.head.Current())
	if err != nil {
		return err
	}
	return t.addRows(ctx, files)
}
