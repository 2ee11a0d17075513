package e2e

// The model test's reader. It follows the Iceberg specification with libraries that others wrote: iceberg-go for
// schemas, transforms and manifests, and the readers in product_files_test.go for data. It uses none of lakemill's code.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/johannesboyne/gofakes3"
)

// The field ids that the specification gives the columns of a position delete file.
const (
	deletedPathID     = 2147483546
	deletedPositionID = 2147483545
)

// lakeBucket reaches the objects of the fake S3 directly, so the faults that a step injects do not touch it.
type lakeBucket struct{ backend gofakes3.Backend }

func splitS3(url string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
	return bucket, key
}

func (b lakeBucket) get(url string) ([]byte, error) {
	bucket, key := splitS3(url)
	found, err := b.backend.GetObject(bucket, key, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", url, err)
	}
	defer found.Contents.Close()
	return io.ReadAll(found.Contents)
}

func (b lakeBucket) put(url string, data []byte) error {
	bucket, key := splitS3(url)
	headers := map[string]string{"Last-Modified": "Mon, 02 Jan 2006 15:04:05 GMT"}
	_, err := b.backend.PutObject(bucket, key, headers, bytes.NewReader(data), int64(len(data)), nil)
	return err
}

// lakeTable is one version of an Iceberg table. The tagged fields are its metadata, and load fills the others.
type lakeTable struct {
	Location          string                   `json:"location"`
	LastSequence      int64                    `json:"last-sequence-number"`
	LastColumnID      int                      `json:"last-column-id"`
	CurrentSchemaID   int                      `json:"current-schema-id"`
	Schemas           []*iceberg.Schema        `json:"schemas"`
	DefaultSpecID     int                      `json:"default-spec-id"`
	Specs             []*iceberg.PartitionSpec `json:"partition-specs"`
	DefaultOrderID    int                      `json:"default-sort-order-id"`
	SortOrders        []lakeSortOrder          `json:"sort-orders"`
	CurrentSnapshotID int64                    `json:"current-snapshot-id"`
	Snapshots         []lakeSnapshot           `json:"snapshots"`
	Properties        map[string]string        `json:"properties"`

	manifests []iceberg.ManifestFile
	rows      []lakeRow
}

type lakeSnapshot struct {
	ID           int64  `json:"snapshot-id"`
	SchemaID     int    `json:"schema-id"`
	ManifestList string `json:"manifest-list"`
}

type lakeSortOrder struct {
	ID     int `json:"order-id"`
	Fields []struct {
		SourceID int `json:"source-id"`
	} `json:"fields"`
}

// lakeRow is a row that no delete file has removed, and where it is stored.
type lakeRow struct {
	values   fieldValues
	file     iceberg.ManifestEntry
	position int64
}

func (t *lakeTable) schemaByID(id int) *iceberg.Schema {
	return t.Schemas[slices.IndexFunc(t.Schemas, func(s *iceberg.Schema) bool { return s.ID == id })]
}

func (t *lakeTable) schema() *iceberg.Schema { return t.schemaByID(t.CurrentSchemaID) }

func (t *lakeTable) spec(id int) *iceberg.PartitionSpec {
	return t.Specs[slices.IndexFunc(t.Specs, func(s *iceberg.PartitionSpec) bool { return s.ID() == id })]
}

// snapshot returns nil if the metadata does not have it.
func (t *lakeTable) snapshot(id int64) *lakeSnapshot {
	at := slices.IndexFunc(t.Snapshots, func(s lakeSnapshot) bool { return s.ID == id })
	if at < 0 {
		return nil
	}
	return &t.Snapshots[at]
}

// givenUp names the columns of an earlier schema whose field ids the current one no longer has.
func (t *lakeTable) givenUp(earlier *iceberg.Schema) []string {
	var names []string
	for id := 1; id <= t.LastColumnID; id++ {
		name, was := earlier.FindColumnName(id)
		_, is := t.schema().FindColumnName(id)
		if was && !is {
			names = append(names, name)
		}
	}
	return names
}

// partitionOf gives a row's partition under a spec, by partition field id.
func partitionOf(spec *iceberg.PartitionSpec, values fieldValues) map[int]any {
	partition := map[int]any{}
	for i := range spec.NumFields() {
		field := spec.Field(i)
		var source iceberg.Optional[iceberg.Literal]
		switch value := values[field.SourceID()].(type) {
		case int64:
			source = iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.NewLiteral(value)}
		case string:
			source = iceberg.Optional[iceberg.Literal]{Valid: true, Val: iceberg.NewLiteral(value)}
		}
		partition[field.FieldID] = nil
		if result := field.Transform.Apply(source); result.Valid {
			partition[field.FieldID] = result.Val.Any()
		}
	}
	return partition
}

// load reads the rows of the current snapshot. It also fails on what would make an engine go wrong.
func (t *lakeTable) load(bucket lakeBucket) error {
	err := t.checkSortOrder()
	if err != nil {
		return err
	}
	entries, err := t.liveEntries(bucket)
	if err != nil {
		return err
	}
	var deletes []lakeRow
	for _, entry := range entries {
		rows, err := t.readEntry(bucket, entry)
		if err != nil {
			return err
		}
		if entry.DataFile().ContentType() == iceberg.EntryContentData {
			t.rows = append(t.rows, rows...)
		} else {
			deletes = append(deletes, rows...)
		}
	}
	t.rows = slices.DeleteFunc(t.rows, func(row lakeRow) bool {
		return slices.ContainsFunc(deletes, func(deletion lakeRow) bool { return t.removes(deletion, row) })
	})
	return nil
}

func (t *lakeTable) checkSortOrder() error {
	for _, order := range t.SortOrders {
		for _, field := range order.Fields {
			_, exists := t.schema().FindColumnName(field.SourceID)
			if order.ID == t.DefaultOrderID && !exists {
				return fmt.Errorf("the sort order names the field id %d, which the schema does not have", field.SourceID)
			}
		}
	}
	return nil
}

func (t *lakeTable) liveEntries(bucket lakeBucket) ([]iceberg.ManifestEntry, error) {
	current := t.snapshot(t.CurrentSnapshotID)
	if current == nil {
		return nil, nil
	}
	list, err := bucket.get(current.ManifestList)
	if err != nil {
		return nil, err
	}
	t.manifests, err = iceberg.ReadManifestList(bytes.NewReader(list))
	if err != nil {
		return nil, err
	}
	var entries []iceberg.ManifestEntry
	for _, manifest := range t.manifests {
		data, err := bucket.get(manifest.FilePath())
		if err != nil {
			return nil, err
		}
		live, err := iceberg.ReadManifest(manifest, bytes.NewReader(data), true)
		if err != nil {
			return nil, err
		}
		entries = append(entries, live...)
	}
	return entries, nil
}

// readEntry reads a data or delete file, and checks it against what its manifest says.
func (t *lakeTable) readEntry(bucket lakeBucket, entry iceberg.ManifestEntry) ([]lakeRow, error) {
	file := entry.DataFile()
	data, err := bucket.get(file.FilePath())
	if err != nil {
		return nil, err
	}
	decode := readParquetValues
	if file.FileFormat() == iceberg.AvroFile {
		decode = readAvroValues
	}
	records, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("cannot decode %s: %w", file.FilePath(), err)
	}
	if int64(len(records)) != file.Count() {
		return nil, fmt.Errorf("%s has %d rows, and its manifest says %d", file.FilePath(), len(records), file.Count())
	}
	var rows []lakeRow
	for position, values := range records {
		partition := partitionOf(t.spec(int(file.SpecID())), values)
		if file.ContentType() == iceberg.EntryContentData && !samePartition(partition, file.Partition()) {
			return nil, fmt.Errorf("%s is in the partition %v, and has a row of %v", file.FilePath(), file.Partition(), partition)
		}
		rows = append(rows, lakeRow{values: values, file: entry, position: int64(position)})
	}
	return rows, nil
}

// samePartition goes by the values' text, since a manifest and a transform give whole numbers different Go types.
func samePartition(a, b map[int]any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

// removes applies the specification's rules for scan planning to one row of a delete file.
func (t *lakeTable) removes(deletion, row lakeRow) bool {
	deletes := deletion.file.DataFile()
	data := row.file.DataFile()
	inPartition := deletes.SpecID() == data.SpecID() && samePartition(deletes.Partition(), data.Partition())
	if deletes.ContentType() == iceberg.EntryContentPosDeletes {
		named := deletion.values[deletedPathID] == data.FilePath() && deletion.values[deletedPositionID] == row.position
		return named && inPartition && row.file.SequenceNum() <= deletion.file.SequenceNum()
	}
	for _, id := range deletes.EqualityFieldIDs() {
		if deletion.values[id] != row.values[id] {
			return false
		}
	}
	global := t.spec(int(deletes.SpecID())).IsUnpartitioned()
	return (inPartition || global) && row.file.SequenceNum() < deletion.file.SequenceNum()
}

// named gives a row's values by their columns' dotted names. A field id that the schema lacks is no column.
func (t *lakeTable) named(row lakeRow) productRow {
	named := productRow{}
	for id, value := range row.values {
		name, exists := t.schema().FindColumnName(id)
		if exists {
			named[name] = value
		}
	}
	return named
}

// parseLakeTable reads the reply to a REST catalog's request to load a table.
func parseLakeTable(reply string) (*lakeTable, error) {
	var loaded struct{ Metadata *lakeTable }
	err := json.Unmarshal([]byte(reply), &loaded)
	return loaded.Metadata, err
}
