package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// A table's history is its archived snapshots, followed by those in its metadata. The archive is a
// row of segments. Each is written before its snapshots leave the metadata, so segments may overlap
// each other and the metadata, but nothing is missing.

type segment struct {
	Snapshots []*Snapshot `json:"snapshots"`
	// Schemas are those that the snapshots were written with.
	Schemas []*Schema `json:"schemas"`
}

// ArchiveFolder is where the segments lie.
func (t *Table) ArchiveFolder() string { return "_lakemill/log/" + Folder(t.Name) + t.UUID + "/" }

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
	// waiting holds what was read and not yet passed on. A snapshot that a tag keeps in the metadata
	// can be older than archived ones, so order is settled only up to the start of the next segment.
	type item struct {
		snapshot *Snapshot
		schema   *Schema
	}
	var waiting []item
	hold := func(snapshots []*Snapshot, schemas []*Schema) {
		for _, snapshot := range snapshots {
			if snapshot.Sequence > after {
				waiting = append(waiting, item{snapshot, find(schemas, func(s *Schema) bool { return s.ID == snapshot.SchemaID })})
			}
		}
		slices.SortStableFunc(waiting, func(a, b item) int { return cmp.Compare(a.snapshot.Sequence, b.snapshot.Sequence) })
	}
	passOn := func(through int64) (bool, error) {
		for ; len(waiting) > 0 && waiting[0].snapshot.Sequence <= through; waiting = waiting[1:] {
			if next := waiting[0]; next.snapshot.Sequence > after {
				if more, err := each(next.snapshot, next.schema); !more || err != nil {
					return false, err
				}
				after = next.snapshot.Sequence
			}
		}
		return true, nil
	}
	hold(t.Snapshots, t.Schemas)
	var segments []store.Object
	if int64(len(waiting)) < t.LastSequence-after {
		var err error
		if segments, err = t.files.List(ctx, t.ArchiveFolder()); err != nil {
			return err
		}
	}
	for _, object := range segments {
		var first, last int64
		if _, err := fmt.Sscanf(path.Base(object.Key), "%d-%d-", &first, &last); err != nil || path.Ext(object.Key) != ".json" || last <= after {
			continue
		}
		if more, err := passOn(min(first-1, t.LastSequence)); !more {
			return err
		}
		var stored segment
		if err := store.ReadRecord(ctx, t.files, object.Key, &stored); err != nil {
			return err
		}
		hold(stored.Snapshots, stored.Schemas)
	}
	_, err := passOn(t.LastSequence)
	return err
}

// FindSnapshot looks for a snapshot whose sequence number is above after. It returns nil if the
// history has none.
func (t *Table) FindSnapshot(ctx context.Context, id, after int64) (found *Snapshot, schema *Schema, err error) {
	if found = t.Snapshot(id); found != nil {
		return found, t.SchemaByID(found.SchemaID), nil
	}
	err = t.History(ctx, after, func(snapshot *Snapshot, written *Schema) (bool, error) {
		if snapshot.ID == id {
			found, schema = snapshot, written
		}
		return found == nil, nil
	})
	return found, schema, err
}

// ErrGap means that someone else has expired snapshots, so the history cannot tell.
var ErrGap = errors.New("snapshots were expired by someone else")

// Landed reports whether a commit that began after the given sequence number is part of the table.
// An error leaves that unknown.
func (t *Table) Landed(ctx context.Context, snapshotID, after int64) (landed bool, err error) {
	if t.Snapshot(snapshotID) != nil {
		return true, nil
	}
	unseen := t.LastSequence - after
	err = t.History(ctx, after, func(snapshot *Snapshot, _ *Schema) (bool, error) {
		landed, unseen = snapshot.ID == snapshotID, unseen-1
		return !landed, nil
	})
	if err == nil && !landed && unseen > 0 {
		err = ErrGap
	}
	return landed, err
}
