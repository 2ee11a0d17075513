package catalog

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// CommitRequest is the body of a commit in the REST protocol.
type CommitRequest struct {
	Requirements []Requirement `json:"requirements"`
	Updates      []Update      `json:"updates"`
}

// Update is one change of the metadata. Action says which of the other fields count.
type Update struct {
	Action        string            `json:"action"`
	UUID          string            `json:"uuid,omitempty"`
	FormatVersion int               `json:"format-version,omitempty"`
	Location      string            `json:"location,omitempty"`
	Schema        *Schema           `json:"schema,omitempty"`
	LastColumnID  int               `json:"last-column-id,omitempty"`
	SchemaID      *int              `json:"schema-id,omitempty"`
	SchemaIDs     []int             `json:"schema-ids,omitempty"`
	Spec          *partition.Spec   `json:"spec,omitempty"`
	SpecID        *int              `json:"spec-id,omitempty"`
	SpecIDs       []int             `json:"spec-ids,omitempty"`
	SortOrder     *SortOrder        `json:"sort-order,omitempty"`
	SortOrderID   *int              `json:"sort-order-id,omitempty"`
	Snapshot      *Snapshot         `json:"snapshot,omitempty"`
	SnapshotIDs   []int64           `json:"snapshot-ids,omitempty"`
	RefName       string            `json:"ref-name,omitempty"`
	Updates       map[string]string `json:"updates,omitempty"`
	Removals      []string          `json:"removals,omitempty"`
	// Ref also has the snapshot id of the actions that remove statistics.
	Ref
	Statistics          *Statistics          `json:"statistics,omitempty"`
	PartitionStatistics *PartitionStatistics `json:"partition-statistics,omitempty"`
}

// The actions that both sides of the protocol name.
const (
	AddSchema        = "add-schema"
	SetCurrentSchema = "set-current-schema"
	AddSpec          = "add-spec"
	SetDefaultSpec   = "set-default-spec"
	AddSnapshot      = "add-snapshot"
	SetSnapshotRef   = "set-snapshot-ref"
	RemoveSnapshots  = "remove-snapshots"
	SetProperties    = "set-properties"
	RemoveProperties = "remove-properties"

	SetPartitionStatistics    = "set-partition-statistics"
	RemovePartitionStatistics = "remove-partition-statistics"
)

// LastAdded stands for the id of the schema, spec or sort order that the request added last.
const LastAdded = -1

// Requirement is what must hold for a commit to happen. Type says which of the other fields count.
type Requirement struct {
	Type string `json:"type"`
	UUID string `json:"uuid,omitempty"`
	Ref  string `json:"ref,omitempty"`
	// SnapshotID is a number, or null if the ref must not exist.
	SnapshotID      json.RawMessage `json:"snapshot-id,omitempty"`
	LastColumnID    *int            `json:"last-assigned-field-id,omitempty"`
	SchemaID        *int            `json:"current-schema-id,omitempty"`
	LastPartitionID *int            `json:"last-assigned-partition-id,omitempty"`
	SpecID          *int            `json:"default-spec-id,omitempty"`
	SortOrderID     *int            `json:"default-sort-order-id,omitempty"`
}

// The types of requirement.
const (
	AssertCreate          = "assert-create"
	AssertUUID            = "assert-table-uuid"
	AssertRef             = "assert-ref-snapshot-id"
	AssertLastColumnID    = "assert-last-assigned-field-id"
	AssertSchemaID        = "assert-current-schema-id"
	AssertLastPartitionID = "assert-last-assigned-partition-id"
	AssertSpecID          = "assert-default-spec-id"
	AssertSortOrderID     = "assert-default-sort-order-id"
)

// RefText is the id of a ref's snapshot as a Requirement spells it.
func (m *Metadata) RefText(name string) string {
	if ref, ok := m.Refs[name]; ok {
		return strconv.FormatInt(ref.SnapshotID, 10)
	}
	return "null"
}

// Diff gives the request that turns base into next, for the changes that lakemill makes.
//
// The protocol cannot assert a property, so every request asserts main's snapshot, and the caller
// changes a property that must not be overwritten only together with a new snapshot. Schemas that no
// snapshot needs are left for the catalog to drop, since few know the action for it.
func Diff(base, next *Metadata) CommitRequest {
	r := CommitRequest{Updates: []Update{}, Requirements: []Requirement{
		{Type: AssertUUID, UUID: base.UUID},
		{Type: AssertRef, Ref: MainBranch, SnapshotID: json.RawMessage(base.RefText(MainBranch))},
		{Type: AssertSchemaID, SchemaID: &base.CurrentSchemaID},
		{Type: AssertLastColumnID, LastColumnID: &base.LastColumnID},
		{Type: AssertSpecID, SpecID: &base.DefaultSpecID},
	}}
	add := func(updates ...Update) { r.Updates = append(r.Updates, updates...) }
	if next.CurrentSchemaID != base.CurrentSchemaID {
		// The new schema may give up a field id, which a sort order that came meanwhile could name.
		r.Requirements = append(r.Requirements, Requirement{Type: AssertSortOrderID, SortOrderID: &base.DefaultSortOrderID})
		add(Update{Action: AddSchema, Schema: next.SchemaByID(next.CurrentSchemaID), LastColumnID: next.LastColumnID}, Update{Action: SetCurrentSchema, SchemaID: new(LastAdded)})
	}
	for _, spec := range next.Specs[len(base.Specs):] {
		r.Requirements = append(r.Requirements, Requirement{Type: AssertLastPartitionID, LastPartitionID: &base.LastPartitionID})
		add(Update{Action: AddSpec, Spec: &spec})
	}
	if next.DefaultSpecID != base.DefaultSpecID {
		add(Update{Action: SetDefaultSpec, SpecID: &next.DefaultSpecID})
	}
	if next.LastSequence > base.LastSequence {
		add(Update{Action: AddSnapshot, Snapshot: next.Current()}, Update{Action: SetSnapshotRef, RefName: MainBranch, Ref: next.Refs[MainBranch]})
	}
	add(diffStatistics(base, next)...)
	if gone := Missing(base.Snapshots, next); len(gone) > 0 {
		remove := Update{Action: RemoveSnapshots}
		for _, snapshot := range gone {
			remove.SnapshotIDs = append(remove.SnapshotIDs, snapshot.ID)
		}
		add(remove)
	}
	add(diffProperties(base.Properties, next.Properties)...)
	return r
}

// Missing returns the snapshots that the metadata does not hold.
func Missing(snapshots []*Snapshot, m *Metadata) []*Snapshot {
	held := make(map[int64]bool, len(m.Snapshots))
	for _, snapshot := range m.Snapshots {
		held[snapshot.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(snapshots), func(s *Snapshot) bool { return held[s.ID] })
}

// diffStatistics leaves out those of a snapshot that is removed, which takes them along.
func diffStatistics(base, next *Metadata) (updates []Update) {
	for _, each := range base.PartitionStatistics {
		if !slices.Contains(next.PartitionStatistics, each) && next.Snapshot(each.SnapshotID) != nil {
			updates = append(updates, Update{Action: RemovePartitionStatistics, Ref: Ref{SnapshotID: each.SnapshotID}})
		}
	}
	for _, each := range next.PartitionStatistics {
		if !slices.Contains(base.PartitionStatistics, each) {
			updates = append(updates, Update{Action: SetPartitionStatistics, PartitionStatistics: &each})
		}
	}
	return updates
}

func diffProperties(base, next map[string]string) (updates []Update) {
	set, removed := maps.Clone(next), maps.Clone(base)
	maps.DeleteFunc(set, func(key, value string) bool { old, had := base[key]; return had && old == value })
	maps.DeleteFunc(removed, func(key, _ string) bool { _, kept := next[key]; return kept })
	if len(set) > 0 {
		updates = append(updates, Update{Action: SetProperties, Updates: set})
	}
	if len(removed) > 0 {
		updates = append(updates, Update{Action: RemoveProperties, Removals: slices.Sorted(maps.Keys(removed))})
	}
	return updates
}

// CreateRequest is the body by which the REST protocol creates a table.
type CreateRequest struct {
	Name       string            `json:"name"`
	Location   string            `json:"location,omitempty"`
	Schema     *Schema           `json:"schema"`
	Spec       *partition.Spec   `json:"partition-spec,omitempty"`
	SortOrder  *SortOrder        `json:"write-order,omitempty"`
	Staged     bool              `json:"stage-create"`
	Properties map[string]string `json:"properties"`
}
