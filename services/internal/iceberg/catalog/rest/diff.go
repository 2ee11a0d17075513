package rest

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Diff gives the request that turns base into next, for the changes that lakemill makes.
//
// The protocol cannot assert a property, so every request asserts main's snapshot, and the caller
// changes a property that must not be overwritten only together with a new snapshot. Schemas that no
// snapshot needs are left for the catalog to drop, since few know the action for it.
func Diff(base, next *catalog.Metadata) CommitRequest {
	r := CommitRequest{Updates: []Update{}, Requirements: []Requirement{
		{Type: AssertUUID, UUID: base.UUID},
		{Type: AssertRef, Ref: catalog.MainBranch, SnapshotID: json.RawMessage(RefText(base, catalog.MainBranch))},
		{Type: AssertSchemaID, SchemaID: &base.CurrentSchemaID},
		{Type: AssertLastColumnID, LastColumnID: &base.LastColumnID},
		{Type: AssertSpecID, SpecID: &base.DefaultSpecID},
	}}
	add := func(updates ...Update) { r.Updates = append(r.Updates, updates...) }
	if next.CurrentSchemaID != base.CurrentSchemaID {
		// The new schema may give up a field id, which a sort order that came meanwhile could name.
		r.Requirements = append(r.Requirements, Requirement{Type: AssertSortOrderID, SortOrderID: &base.DefaultSortOrderID})
		if base.SchemaByID(next.CurrentSchemaID) != nil {
			add(Update{Action: SetCurrentSchema, SchemaID: &next.CurrentSchemaID})
		} else {
			add(Update{Action: AddSchema, Schema: next.SchemaByID(next.CurrentSchemaID), LastColumnID: next.LastColumnID})
			add(Update{Action: SetCurrentSchema, SchemaID: new(LastAdded)})
		}
	}
	for _, spec := range next.Specs[len(base.Specs):] {
		r.Requirements = append(r.Requirements, Requirement{Type: AssertLastPartitionID, LastPartitionID: &base.LastPartitionID})
		add(Update{Action: AddSpec, Spec: &spec})
	}
	if next.DefaultSpecID != base.DefaultSpecID {
		add(Update{Action: SetDefaultSpec, SpecID: &next.DefaultSpecID})
	}
	if next.LastSequence > base.LastSequence {
		add(Update{Action: AddSnapshot, Snapshot: next.Current()})
		add(Update{Action: SetSnapshotRef, RefName: catalog.MainBranch, Ref: next.Refs[catalog.MainBranch]})
	}
	add(diffStatistics(base, next)...)
	for _, gone := range catalog.Missing(base.Snapshots, next) {
		// Catalogs on Iceberg's Java library before 1.9 take only one id in each of these.
		add(Update{Action: RemoveSnapshots, SnapshotIDs: []int64{gone.ID}})
	}
	add(diffProperties(base.Properties, next.Properties)...)
	return r
}

// diffStatistics leaves out those of a snapshot that is removed, which takes them along.
func diffStatistics(base, next *catalog.Metadata) (updates []Update) {
	for _, each := range base.PartitionStatistics {
		if !slices.Contains(next.PartitionStatistics, each) && next.Snapshot(each.SnapshotID) != nil {
			updates = append(updates, Update{Action: RemovePartitionStatistics, Ref: catalog.Ref{SnapshotID: each.SnapshotID}})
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
	set := map[string]string{}
	removed := maps.Clone(base)
	for key, value := range next {
		if old, had := base[key]; !had || old != value {
			set[key] = value
		}
		delete(removed, key)
	}
	if len(set) > 0 {
		updates = append(updates, Update{Action: SetProperties, Updates: set})
	}
	if len(removed) > 0 {
		updates = append(updates, Update{Action: RemoveProperties, Removals: slices.Sorted(maps.Keys(removed))})
	}
	return updates
}
