package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// A table's history is its archived snapshots, followed by those in its metadata. The archive is a
// row of segments. Each is written before its snapshots leave the metadata, so segments may overlap
// each other and the metadata, but nothing is missing.

// segment is one file of the archive. Its name is <first sequence>-<last sequence>-<count>.json.
type segment struct {
	Snapshots []*Snapshot `json:"snapshots"`
	// Schemas are those that the snapshots were written with.
	Schemas []*Schema `json:"schemas"`
}

// ArchiveFolder is where the segments of the table's archive lie.
func (t *Table) ArchiveFolder() string { return ArchiveFolders(t.Name) + t.UUID + "/" }

// ArchiveFolders has the ArchiveFolder of each table that has had a name.
func ArchiveFolders(name events.Table) string { return "_lakemill/log/" + Folder(name) }

// Archive stores snapshots of the table, given in order, for History.
func (t *Table) Archive(ctx context.Context, files store.Store, snapshots []*Snapshot) error {
	stored := segment{Snapshots: snapshots}
	for _, schema := range t.Schemas {
		if slices.ContainsFunc(snapshots, func(s *Snapshot) bool { return s.SchemaID == schema.ID }) {
			stored.Schemas = append(stored.Schemas, schema)
		}
	}
	name := fmt.Sprintf("%019d-%019d-%d.json", snapshots[0].Sequence, snapshots[len(snapshots)-1].Sequence, len(snapshots))
	data, err := store.EncodeRecord(stored)
	if err != nil {
		return err
	}
	return files.Put(ctx, t.ArchiveFolder()+name, store.Bytes(data))
}

// History calls each with every snapshot whose sequence number is above after, in order, with the
// schema that it was written with. each returns false to stop.
func (t *Table) History(ctx context.Context, after int64, each func(*Snapshot, *Schema) (bool, error)) error {
	walk := historyWalk{after: after, each: each}
	walk.add(t.Snapshots, t.Schemas)

	var segments []store.Object
	if someAreArchived := int64(len(walk.waiting)) < t.LastSequence-after; someAreArchived {
		var err error
		segments, err = t.files.List(ctx, t.ArchiveFolder())
		if err != nil {
			return err
		}
	}
	for _, object := range segments {
		first, last, ok := segmentRange(object.Key)
		if !ok || last <= walk.after {
			continue
		}
		if more, err := walk.visitThrough(min(first-1, t.LastSequence)); !more {
			return err
		}
		var stored segment
		if err := store.ReadRecord(ctx, t.files, object.Key, &stored); err != nil {
			return err
		}
		if err := t.applyRelisting(stored.Snapshots); err != nil {
			return err
		}
		walk.add(stored.Snapshots, stored.Schemas)
	}
	_, err := walk.visitThrough(t.LastSequence)
	return err
}

// segmentRange reads the sequence numbers in a segment's name. It reports false for any other file.
func segmentRange(key string) (first, last int64, ok bool) {
	_, err := fmt.Sscanf(path.Base(key), "%d-%d-", &first, &last)
	return first, last, err == nil && path.Ext(key) == ".json"
}

// historyWalk merges the metadata and the segments into one order. A snapshot that a tag keeps in the metadata can
// be older than archived ones, so the order is settled only up to the start of the next segment.
type historyWalk struct {
	each func(*Snapshot, *Schema) (bool, error)
	// after is the sequence number up to which snapshots are visited, or not wanted.
	after int64
	// waiting has the snapshots that were read and not yet visited, in order.
	waiting []snapshotWithSchema
}

type snapshotWithSchema struct {
	*Snapshot
	schema *Schema
}

func (w *historyWalk) add(snapshots []*Snapshot, schemas []*Schema) {
	for _, snapshot := range snapshots {
		if snapshot.Sequence > w.after {
			written := find(schemas, func(s *Schema) bool { return s.ID == snapshot.SchemaID })
			w.waiting = append(w.waiting, snapshotWithSchema{snapshot, written})
		}
	}
	slices.SortStableFunc(w.waiting, func(a, b snapshotWithSchema) int { return cmp.Compare(a.Sequence, b.Sequence) })
}

// visitThrough visits the waiting snapshots up to a sequence number, and reports whether the walk goes on.
func (w *historyWalk) visitThrough(sequence int64) (bool, error) {
	for len(w.waiting) > 0 && w.waiting[0].Sequence <= sequence {
		next := w.waiting[0]
		w.waiting = w.waiting[1:]
		if next.Sequence <= w.after {
			// Segments overlap, so a snapshot can come twice.
			continue
		}
		if more, err := w.each(next.Snapshot, next.schema); !more || err != nil {
			return false, err
		}
		w.after = next.Sequence
	}
	return true, nil
}

// FindSnapshot looks for a snapshot whose sequence number is above after. It returns nil if the
// history has none.
func (t *Table) FindSnapshot(ctx context.Context, id, after int64) (found *Snapshot, schema *Schema, err error) {
	if held := t.Snapshot(id); held != nil {
		return held, t.SchemaByID(held.SchemaID), nil
	}
	err = t.History(ctx, after, func(snapshot *Snapshot, written *Schema) (bool, error) {
		if snapshot.ID == id {
			found = snapshot
			schema = written
		}
		return found == nil, nil
	})
	return found, schema, err
}

// ErrGap means that someone else has expired snapshots, so the history cannot tell whether a commit landed.
var ErrGap = errors.New("snapshots were expired by someone else")

// Landed reports whether a commit that began after the given sequence number is part of the table.
// An error leaves that unknown.
func (t *Table) Landed(ctx context.Context, snapshotID, after int64) (landed bool, err error) {
	if t.Snapshot(snapshotID) != nil {
		return true, nil
	}
	unseen := t.LastSequence - after
	err = t.History(ctx, after, func(snapshot *Snapshot, _ *Schema) (bool, error) {
		landed = snapshot.ID == snapshotID
		unseen--
		return !landed, nil
	})
	if err == nil && !landed && unseen > 0 {
		err = ErrGap
	}
	return landed, err
}
