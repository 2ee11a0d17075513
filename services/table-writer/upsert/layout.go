// Package upsert merges a batch of upserts and deletes with a table that has one row per key.
//
// The index knows, for each key, the row's stub: its key, ordering and partition columns. It does not
// know the row's file, so compaction never makes it stale. What needs the file finds it by the
// partition, the key's bounds, and then the key column itself.
package upsert

import (
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// layout is how a table's rows are keyed under one schema and partition spec.
type layout struct {
	// Stub is the schema of stubs. All its fields are optional.
	Stub *schema.Field
	// KeyIDs are the ids of the key's columns, or nil while the table lacks any of them.
	KeyIDs []int

	spec         partition.Spec
	perPartition bool
	// key and ordering are paths of Stub.
	key, ordering []schema.Path
	splitter      *partition.Splitter
	// signature changes when stubs or index keys come to mean something else.
	signature string
}

func newLayout(columns *schema.Field, spec partition.Spec, s *settings.Table) (*layout, error) {
	l := &layout{spec: spec, perPartition: s.KeyPerPartition}
	find := func(names []string) (found []schema.Path) {
		for _, name := range names {
			if path := columns.Find(name); path != nil && path.Sortable() {
				found = append(found, path)
			}
		}
		return found
	}
	key, ordering := find(s.RecordKey), find(s.Ordering)
	all := slices.Concat(key, ordering)
	for _, field := range spec.Fields {
		if path := columns.FindID(field.SourceID); path != nil {
			all = append(all, path)
		}
	}
	l.Stub = columns.Select(all...).Clone()
	l.signature = fmt.Sprint(l.perPartition, spec.Fields)
	for path := range l.Stub.All() {
		path.Last().Required = false
		l.signature += fmt.Sprint(" ", path.Last().ID)
	}
	for i := 0; len(key) == len(s.RecordKey) && i < len(key); i++ {
		l.KeyIDs, l.key = append(l.KeyIDs, key[i].Last().ID), append(l.key, l.Stub.FindID(key[i].Last().ID))
	}
	for _, path := range ordering {
		l.ordering = append(l.ordering, l.Stub.FindID(path.Last().ID))
	}
	l.signature += fmt.Sprint(l.KeyIDs, len(l.ordering))
	var err error
	l.splitter, err = partition.NewSplitter(spec, l.Stub)
	return l, err
}

// NamingIDs are the columns whose values in a stub name its row in the whole table.
func (l *layout) NamingIDs() []int {
	ids := slices.Clone(l.KeyIDs)
	for _, field := range l.spec.Fields {
		if l.perPartition && !slices.Contains(ids, field.SourceID) {
			ids = append(ids, field.SourceID)
		}
	}
	return ids
}

// appendKey appends bytes that are equal for the stubs of one row, and that sort by the key's first column.
func (l *layout) appendKey(dst, stub []byte) []byte {
	if dst = row.AppendSortKey(dst, l.Stub, l.key, stub); l.perPartition {
		dst = append(dst, l.splitter.Key(stub)...)
	}
	return dst
}

// arena hands out copies of short byte strings from larger blocks.
type arena struct{ block []byte }

func (a *arena) keep(data []byte) []byte {
	if cap(a.block)-len(a.block) < len(data) {
		a.block = make([]byte, 0, max(len(data), min(2*cap(a.block)+256, 256<<10)))
	}
	a.block = append(a.block, data...)
	return a.block[len(a.block)-len(data) : len(a.block) : len(a.block)]
}
