package rest

import (
	"encoding/json"
	"strconv"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// This file has the bodies of the protocol's requests. The gateway, which serves the protocol, reads the same types.

// CommitRequest is the body of a commit in the REST protocol.
type CommitRequest struct {
	Requirements []Requirement `json:"requirements"`
	Updates      []Update      `json:"updates"`
}

// Update is one change of the metadata. Action says which of the other fields count.
type Update struct {
	Action        string             `json:"action"`
	UUID          string             `json:"uuid,omitempty"`
	FormatVersion int                `json:"format-version,omitempty"`
	Location      string             `json:"location,omitempty"`
	Schema        *catalog.Schema    `json:"schema,omitempty"`
	LastColumnID  int                `json:"last-column-id,omitempty"`
	SchemaID      *int               `json:"schema-id,omitempty"`
	SchemaIDs     []int              `json:"schema-ids,omitempty"`
	Spec          *partition.Spec    `json:"spec,omitempty"`
	SpecID        *int               `json:"spec-id,omitempty"`
	SpecIDs       []int              `json:"spec-ids,omitempty"`
	SortOrder     *catalog.SortOrder `json:"sort-order,omitempty"`
	SortOrderID   *int               `json:"sort-order-id,omitempty"`
	Snapshot      *catalog.Snapshot  `json:"snapshot,omitempty"`
	SnapshotIDs   []int64            `json:"snapshot-ids,omitempty"`
	RefName       string             `json:"ref-name,omitempty"`
	Updates       map[string]string  `json:"updates,omitempty"`
	Removals      []string           `json:"removals,omitempty"`
	// Ref also has the snapshot id of the actions that remove statistics.
	catalog.Ref
	Statistics          *catalog.Statistics          `json:"statistics,omitempty"`
	PartitionStatistics *catalog.PartitionStatistics `json:"partition-statistics,omitempty"`
}

// The actions of an Update.
const (
	AssignUUID           = "assign-uuid"
	UpgradeFormatVersion = "upgrade-format-version"
	SetLocation          = "set-location"
	SetProperties        = "set-properties"
	RemoveProperties     = "remove-properties"

	AddSchema            = "add-schema"
	SetCurrentSchema     = "set-current-schema"
	RemoveSchemas        = "remove-schemas"
	AddSpec              = "add-spec"
	SetDefaultSpec       = "set-default-spec"
	RemovePartitionSpecs = "remove-partition-specs"
	AddSortOrder         = "add-sort-order"
	SetDefaultSortOrder  = "set-default-sort-order"

	AddSnapshot       = "add-snapshot"
	RemoveSnapshots   = "remove-snapshots"
	SetSnapshotRef    = "set-snapshot-ref"
	RemoveSnapshotRef = "remove-snapshot-ref"

	SetStatistics             = "set-statistics"
	RemoveStatistics          = "remove-statistics"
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

// RefText is the id of a ref's snapshot as a Requirement has it.
func RefText(m *catalog.Metadata, name string) string {
	if ref, ok := m.Refs[name]; ok {
		return strconv.FormatInt(ref.SnapshotID, 10)
	}
	return "null"
}

// CreateRequest is the body by which the REST protocol creates a table.
type CreateRequest struct {
	Name       string             `json:"name"`
	Location   string             `json:"location,omitempty"`
	Schema     *catalog.Schema    `json:"schema"`
	Spec       *partition.Spec    `json:"partition-spec,omitempty"`
	SortOrder  *catalog.SortOrder `json:"write-order,omitempty"`
	Staged     bool               `json:"stage-create"`
	Properties map[string]string  `json:"properties"`
}
