package partitionstats

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// count is a column of a partition statistics file. Those with ids from 100 are lakemill's own, and
// other readers pass over them.
type count struct {
	id    int
	name  string
	kind  schema.Kind
	value func(*Partition) *int64
}

// The places of a file's columns. The counts follow in their own order.
const (
	partitionColumn  = 0
	specColumn       = 1
	firstCountColumn = 2
)

// lastRequiredID is the highest id among the columns that Iceberg requires.
const lastRequiredID = 5

func counts() []count {
	return []count{
		{3, "data_record_count", schema.Long, func(p *Partition) *int64 { return &p.Rows }},
		{4, "data_file_count", schema.Int, func(p *Partition) *int64 { return &p.Files }},
		{5, "total_data_file_size_in_bytes", schema.Long, func(p *Partition) *int64 { return &p.Bytes }},
		{6, "position_delete_record_count", schema.Long, func(p *Partition) *int64 { return &p.PositionDeletes }},
		{7, "position_delete_file_count", schema.Int, func(p *Partition) *int64 { return &p.PositionFiles }},
		{8, "equality_delete_record_count", schema.Long, func(p *Partition) *int64 { return &p.EqualityDeletes }},
		{9, "equality_delete_file_count", schema.Int, func(p *Partition) *int64 { return &p.EqualityFiles }},
		{100, "lakemill_avro_file_count", schema.Long, func(p *Partition) *int64 { return &p.AvroFiles }},
		{101, "lakemill_avro_size_in_bytes", schema.Long, func(p *Partition) *int64 { return &p.AvroBytes }},
		{102, "lakemill_smallest_size_in_bytes", schema.Long, func(p *Partition) *int64 { return &p.Smallest }},
		{103, "lakemill_next_smallest_size_in_bytes", schema.Long, func(p *Partition) *int64 { return &p.NextSmallest }},
	}
}

// fileSchema is that of a statistics file. Its first column has the fields of all the table's specs, in the order of
// their ids. It is nil for a table that has never had partitions, for which Iceberg defines no such file.
func fileSchema(table *catalog.Table) *schema.Field {
	unified := &schema.Field{ID: 1, Name: "partition", Required: true, Type: schema.Type{Kind: schema.Struct}}
	for _, spec := range table.Specs {
		for _, field := range spec.Fields {
			source := table.Columns().FindID(field.SourceID)
			if source != nil && unified.FindID(field.ID) == nil {
				column := &schema.Field{ID: field.ID, Name: field.Name, Type: field.ResultType(source.Last().Type)}
				unified.Children = append(unified.Children, column)
			}
		}
	}
	if len(unified.Children) == 0 {
		return nil
	}
	slices.SortFunc(unified.Children, func(a, b *schema.Field) int { return cmp.Compare(a.ID, b.ID) })

	root := schema.Empty()
	root.Children = []*schema.Field{unified, {ID: 2, Name: "spec_id", Required: true, Type: schema.Type{Kind: schema.Int}}}
	for _, c := range counts() {
		column := &schema.Field{ID: c.id, Name: c.name, Required: c.id <= lastRequiredID, Type: schema.Type{Kind: c.kind}}
		root.Children = append(root.Children, column)
	}
	return root
}

// KeyPrefix starts the key of each statistics file that lakemill writes. The snapshot's sequence number and a dash follow it.
func KeyPrefix(table events.Table) string { return catalog.Folder(table) + "metadata/partition-stats-" }

// Kept reports whether the table can have a statistics file.
func Kept(table *catalog.Table) bool { return fileSchema(table) != nil }

// encodeRow gives a partition's statistics as a row of root, which is a fileSchema.
func encodeRow(root *schema.Field, p *Partition) []byte {
	r := row.AppendTag(nil, partitionColumn)
	for i, field := range root.Children[partitionColumn].Children {
		if value := p.Values[field.ID]; value != nil {
			r = row.AppendTag(r, i)
			r = append(r, value...)
		}
	}
	r = append(r, row.End)

	r = row.AppendTag(r, specColumn)
	r = row.AppendWord(r, uint64(p.SpecID))
	for i, c := range counts() {
		r = row.AppendTag(r, firstCountColumn+i)
		r = row.AppendWord(r, uint64(*c.value(p)))
	}
	return append(r, row.End)
}

// decodeRow undoes encodeRow. It returns errUnusable for a row that lacks a count, as that of another writer does.
func decodeRow(root *schema.Field, r []byte) (*Partition, error) {
	numbers := make([]int64, len(root.Children))
	for i := specColumn; i < len(numbers); i++ {
		at := row.Seek(root, r, schema.Path{root.Children[i]})
		if at < 0 {
			return nil, errUnusable
		}
		word, _ := row.Word(r, at)
		numbers[i] = int64(word)
	}

	p := &Partition{SpecID: int(numbers[specColumn]), Values: map[int][]byte{}}
	for i, c := range counts() {
		*c.value(p) = numbers[firstCountColumn+i]
	}
	values := root.Children[partitionColumn]
	for _, field := range values.Children {
		if at := row.Seek(root, r, schema.Path{values, field}); at >= 0 {
			p.Values[field.ID] = slices.Clone(r[at:row.Skip(field, r, at)])
		}
	}
	return p, nil
}

// Encode gives the totals as a partition statistics file in Parquet. Its rows are sorted by partition, as Iceberg asks.
func (t Totals) Encode(table *catalog.Table) ([]byte, error) {
	root := fileSchema(table)
	values := root.Children[partitionColumn]
	var order []schema.Path
	for _, field := range values.Children {
		order = append(order, schema.Path{values, field})
	}
	rows := map[string][]byte{}
	for key, p := range t {
		r := encodeRow(root, p)
		// Partitions of two specs can have the same values, and their own keys tell them apart.
		sortKey := string(row.AppendSortKey(nil, root, order, r)) + key
		rows[sortKey] = r
	}

	var data bytes.Buffer
	writer, err := datafile.NewWriter(datafile.Parquet, &data, root)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if err := writer.Write(rows[key]); err != nil {
			return nil, err
		}
	}
	_, err = writer.Close()
	return data.Bytes(), err
}

// errUnusable is for statistics that are gone, damaged or someone else's. They are only a shortcut.
var errUnusable = errors.New("the partition statistics cannot be used")

func readFile(ctx context.Context, table *catalog.Table, stored catalog.PartitionStatistics) (Totals, error) {
	root := fileSchema(table)
	key, err := table.Key(stored.Path)
	if err != nil || root == nil || !strings.HasSuffix(key, ".parquet") {
		return nil, errUnusable
	}
	data, _, err := table.Files().Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, errUnusable
	}
	if err != nil {
		return nil, err
	}

	t := Totals{}
	err = datafile.Read(datafile.Parquet, store.Bytes(data), root, func(r []byte) error {
		p, err := decodeRow(root, r)
		if err != nil {
			return err
		}
		partitionKey := table.Spec(p.SpecID).KeyOf(func(f partition.Field) []byte { return p.Values[f.ID] })
		t[partitionKey] = p
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnusable, err)
	}
	return t, nil
}
