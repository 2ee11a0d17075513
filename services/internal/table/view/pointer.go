package view

import (
	"fmt"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Property is the table property that holds the Pointer. Since it is part of the table's metadata, whoever cleans a
// version of the table knows of every view that came before that version.
const Property = "lakemill.view"

// Pointer says which version of a view is current.
type Pointer struct {
	// Generation counts the moves, and Moved is the time of the last.
	Generation int64     `json:"generation"`
	Moved      time.Time `json:"moved"`
	// Version begins the names of the current version's files.
	Version string `json:"version"`
	Position
	// LandsAvro is set if the table's events landed as Avro at the last move. Then some engines go on needing the view.
	LandsAvro bool `json:"landsAvro,omitempty"`
}

// Position says which of the table's commits a view has the rows of.
type Position struct {
	// SnapshotID is catalog.NoSnapshot for an empty view.
	SnapshotID int64 `json:"snapshot"`
	Sequence   int64 `json:"sequence"`
	SchemaID   int   `json:"schema"`
	// AsOf is a time at which the table had those rows.
	AsOf time.Time `json:"asOf"`
}

// PointerOf reads a table's pointer. Before the first move it is of generation 0, and points to an empty view.
func PointerOf(table *catalog.Table) (Pointer, error) {
	if !HasMoved(table) {
		return Pointer{Version: versionName(0, 0, fmt.Sprint("schema", table.CurrentSchemaID)), Position: origin(table)}, nil
	}
	var pointer Pointer
	err := store.DecodeRecord([]byte(table.Properties[Property]), "the property "+Property+" of "+string(table.Name), &pointer)
	return pointer, err
}

// HasMoved reports whether a table's view is past its empty beginning.
func HasMoved(table *catalog.Table) bool { return table.Properties[Property] != "" }

func (p Pointer) store(metadata *catalog.Metadata) error {
	data, err := store.EncodeRecord(p)
	metadata.Properties[Property] = string(data)
	return err
}

// IsCurrent reports whether the position is that of the table's current snapshot and schema.
func (p Position) IsCurrent(table *catalog.Table) bool {
	return p.SnapshotID == table.CurrentSnapshotID && p.SchemaID == table.CurrentSchemaID
}

// BehindSince returns when the table first differed from the position, or zero if it has the same rows and columns.
// It returns an earlier time if the commits in between are archived or rolled back, or if only the columns differ.
// It reads no file.
func (p Position) BehindSince(table *catalog.Table) (since time.Time) {
	for id := table.CurrentSnapshotID; id != p.SnapshotID; {
		snapshot := table.Snapshot(id)
		if snapshot == nil || snapshot.Sequence < p.Sequence {
			return p.AsOf
		}
		if !commit.KeepsRows(snapshot.Summary()) {
			since = snapshot.Time()
		}
		id = snapshot.Parent()
	}
	if since.IsZero() && p.SchemaID != table.CurrentSchemaID {
		return p.AsOf
	}
	return since
}

// origin is the position of a table before its first commit, which is that of an empty view.
func origin(table *catalog.Table) Position {
	position := Position{SnapshotID: catalog.NoSnapshot, SchemaID: table.CurrentSchemaID, AsOf: time.UnixMilli(table.LastUpdatedMS)}
	if len(table.Snapshots) > 0 {
		position.AsOf = table.Snapshots[0].Time()
	}
	// Until the first full rewrite, the time of the last one is that of the table's creation.
	if state, err := commit.StateOf(table); err == nil && !state.LastFull.IsZero() && state.LastFull.Before(position.AsOf) {
		position.AsOf = state.LastFull
	}
	return position
}
