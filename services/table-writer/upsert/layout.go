package upsert

import (
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// layout is how a table's rows are keyed under one schema and partition spec.
type layout struct {
	// TupleSchema is the schema of key tuples. All its fields are optional.
	TupleSchema *schema.Field
	// KeyIDs are the ids of the key's columns, or nil while the table lacks any of them.
	KeyIDs []int

	spec partition.Spec
	// perPartition says that a key is unique only within its partition.
	perPartition bool
	// idsOnly says that the table drops duplicates. Its keys are then the ids of its rows, and its index holds no tuples.
	idsOnly bool
	// key and ordering are paths of TupleSchema.
	key      []schema.Path
	ordering []schema.Path
	splitter *partition.Splitter
	// signature changes when key tuples or index keys come to mean something else. It is stored with the index.
	signature string
}

func newLayout(columns *schema.Field, spec partition.Spec, options Options) (*layout, error) {
	s := options.Settings
	keyNames := s.RecordKey
	ordering := sortableColumns(columns, s.Ordering)
	idsOnly := len(s.DedupeBy) > 0
	if idsOnly {
		// No row is ever replaced, so neither its version nor its partition matters.
		keyNames = s.DedupeBy
		ordering = nil
		spec = partition.Spec{}
	}
	key := sortableColumns(columns, keyNames)
	inTuple := slices.Concat(key, ordering)
	for _, field := range spec.Fields {
		if path := columns.FindID(field.SourceID); path != nil {
			inTuple = append(inTuple, path)
		}
	}

	perPartition := s.KeyPerPartition && !options.TableWideKey
	l := &layout{spec: spec, perPartition: perPartition, idsOnly: idsOnly, TupleSchema: columns.Select(inTuple...).Clone()}
	l.signature = fmt.Sprint(l.perPartition, spec.Fields)
	for path := range l.TupleSchema.All() {
		path.Last().Required = false
		l.signature += fmt.Sprint(" ", path.Last().ID)
	}
	if len(key) == len(keyNames) {
		for _, path := range key {
			l.KeyIDs = append(l.KeyIDs, path.Last().ID)
			l.key = append(l.key, l.TupleSchema.FindID(path.Last().ID))
		}
	}
	for _, path := range ordering {
		l.ordering = append(l.ordering, l.TupleSchema.FindID(path.Last().ID))
	}
	l.signature += fmt.Sprint(l.KeyIDs, len(l.ordering))

	var err error
	l.splitter, err = partition.NewSplitter(spec, l.TupleSchema)
	return l, err
}

// sortableColumns leaves out each name that has no column yet, or whose column cannot be sorted by.
func sortableColumns(columns *schema.Field, names []string) (found []schema.Path) {
	for _, name := range names {
		if path := columns.Find(name); path != nil && path.Sortable() {
			found = append(found, path)
		}
	}
	return found
}

// TableWideKeyIDs are the ids of the columns that tell a row from every other in the table: the key's and, if keys are
// unique only within a partition, the partition's source columns.
func (l *layout) TableWideKeyIDs() []int {
	ids := slices.Clone(l.KeyIDs)
	for _, field := range l.spec.Fields {
		if l.perPartition && !slices.Contains(ids, field.SourceID) {
			ids = append(ids, field.SourceID)
		}
	}
	return ids
}

// MergedBy is commit.Keyed.MergedBy: the ids of the columns in which all versions of a row agree, and no other row does.
func (l *layout) MergedBy() []int {
	isTransformed := func(field partition.Field) bool { return field.Transform != "identity" }
	if l.KeyIDs == nil || l.perPartition && slices.ContainsFunc(l.spec.Fields, isTransformed) {
		return nil
	}
	return l.TableWideKeyIDs()
}

// appendKey appends a key tuple's index key. That is equal for all versions of one row, and sorts by the key's first column.
func (l *layout) appendKey(dst, tuple []byte) []byte {
	dst = row.AppendSortKey(dst, l.TupleSchema, l.key, tuple)
	if l.perPartition {
		dst = append(dst, l.splitter.Key(tuple)...)
	}
	return dst
}
