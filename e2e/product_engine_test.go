package e2e

// The model test's query engine: it writes Iceberg files with Arrow and iceberg-go, and words the updates of a REST commit.

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

// lakeEngine plans commits on one version of a table.
type lakeEngine struct {
	t      testing.TB
	bucket lakeBucket
	table  *lakeTable
}

func (e lakeEngine) newPath(folder, extension string) string {
	return fmt.Sprintf("%s/%s/engine-%s.%s", e.table.Location, folder, uuid.NewString(), extension)
}

// writeRows stores one data file for each partition. The rows must all have the same top-level columns.
func (e lakeEngine) writeRows(rows []productRow) []iceberg.DataFile {
	var columns []iceberg.NestedField
	for _, column := range e.table.schema().Fields() {
		if rows[0][column.Name] != nil {
			columns = append(columns, column)
		}
	}
	require.Len(e.t, columns, len(rows[0]), "the table lacks a column of %v", rows[0])

	spec := e.table.spec(e.table.DefaultSpecID)
	partitions := map[string][]fieldValues{}
	for _, row := range rows {
		values := fieldValues{}
		for _, column := range columns {
			values[column.ID] = castTo(column.Type, row[column.Name])
		}
		partition := fmt.Sprint(partitionOf(spec, values))
		partitions[partition] = append(partitions[partition], values)
	}
	var files []iceberg.DataFile
	for _, partition := range slices.Sorted(maps.Keys(partitions)) {
		values := partitions[partition]
		files = append(files, e.writeFile(iceberg.EntryContentData, spec, partitionOf(spec, values[0]), columns, values))
	}
	return files
}

// castTo gives a whole number the type of its column, which a widening or a retype may have changed.
func castTo(columnType iceberg.Type, value any) any {
	number, isNumber := value.(int64)
	switch {
	case isNumber && columnType == iceberg.PrimitiveTypes.Float64:
		return float64(number)
	case isNumber && columnType == iceberg.PrimitiveTypes.String:
		return fmt.Sprint(number)
	}
	return value
}

// writeDelete stores a position delete file for one row.
func (e lakeEngine) writeDelete(row lakeRow) iceberg.DataFile {
	data := row.file.DataFile()
	columns := []iceberg.NestedField{
		{ID: deletedPathID, Name: "file_path", Type: iceberg.PrimitiveTypes.String, Required: true},
		{ID: deletedPositionID, Name: "pos", Type: iceberg.PrimitiveTypes.Int64, Required: true},
	}
	deletes := []fieldValues{{deletedPathID: data.FilePath(), deletedPositionID: row.position}}
	return e.writeFile(iceberg.EntryContentPosDeletes, e.table.spec(int(data.SpecID())), data.Partition(), columns, deletes)
}

func (e lakeEngine) writeFile(
	content iceberg.ManifestEntryContent, spec *iceberg.PartitionSpec, partition map[int]any,
	columns []iceberg.NestedField, rows []fieldValues,
) iceberg.DataFile {
	data, err := writeParquetValues(columns, rows)
	require.NoError(e.t, err)
	path := e.newPath("data", "parquet")
	require.NoError(e.t, e.bucket.put(path, data))

	count := int64(len(rows))
	builder, err := iceberg.NewDataFileBuilder(*spec, content, path, iceberg.ParquetFile, partition, nil, nil, count, int64(len(data)))
	require.NoError(e.t, err)
	valueCounts := map[int]int64{}
	for _, column := range columns {
		valueCounts[column.ID] = count
	}
	return builder.ValueCounts(valueCounts).Build()
}

// addFiles gives the updates for a snapshot with more files, all of one spec and one content. Its summary has no
// totals, which the specification leaves optional.
func (e lakeEngine) addFiles(files []iceberg.DataFile) []object {
	id := 1 + rand.Int64N(1<<62)
	sequence := e.table.LastSequence + 1
	parent := e.table.CurrentSnapshotID
	manifests := append([]iceberg.ManifestFile{e.writeManifest(id, files)}, e.table.manifests...)
	var list bytes.Buffer
	require.NoError(e.t, iceberg.WriteManifestList(2, &list, id, &parent, &sequence, 0, manifests))
	path := e.newPath("metadata", "avro")
	require.NoError(e.t, e.bucket.put(path, list.Bytes()))

	var records int64
	for _, file := range files {
		records += file.Count()
	}
	summary := object{"operation": "append", "added-data-files": fmt.Sprint(len(files)), "added-records": fmt.Sprint(records)}
	if files[0].ContentType() != iceberg.EntryContentData {
		summary = object{"operation": "delete", "added-delete-files": fmt.Sprint(len(files)), "added-position-deletes": fmt.Sprint(records)}
	}
	snapshot := object{
		"snapshot-id": id, "parent-snapshot-id": parent, "sequence-number": sequence, "timestamp-ms": time.Now().UnixMilli(),
		"manifest-list": path, "schema-id": e.table.CurrentSchemaID, "summary": summary,
	}
	return append([]object{{"action": "add-snapshot", "snapshot": snapshot}}, e.moveMain(id)...)
}

func (e lakeEngine) writeManifest(snapshotID int64, files []iceberg.DataFile) iceberg.ManifestFile {
	content := iceberg.ManifestContentData
	if files[0].ContentType() != iceberg.EntryContentData {
		content = iceberg.ManifestContentDeletes
	}
	var out bytes.Buffer
	spec := e.table.spec(int(files[0].SpecID()))
	writer, err := iceberg.NewManifestWriter(2, &out, *spec, e.table.schema(), snapshotID, iceberg.WithManifestWriterContent(content))
	require.NoError(e.t, err)
	for _, file := range files {
		require.NoError(e.t, writer.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &snapshotID, nil, nil, file)))
	}
	require.NoError(e.t, writer.Close())
	path := e.newPath("metadata", "avro")
	require.NoError(e.t, e.bucket.put(path, out.Bytes()))
	manifest, err := writer.ToManifestFile(path, int64(out.Len()), iceberg.WithManifestFileContent(content))
	require.NoError(e.t, err)
	return manifest
}

func (e lakeEngine) moveMain(snapshotID int64) []object {
	return []object{{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshotID}}
}

func (e lakeEngine) addColumn(name string) []object {
	column := iceberg.NestedField{ID: e.table.LastColumnID + 1, Name: name, Type: iceberg.PrimitiveTypes.String}
	schema := iceberg.NewSchema(e.table.CurrentSchemaID+1, append(e.table.schema().Fields(), column)...)
	return []object{{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}}
}

func (e lakeEngine) sortBy(fieldID int) []object {
	field := object{"source-id": fieldID, "transform": "identity", "direction": "asc", "null-order": "nulls-first"}
	order := object{"order-id": len(e.table.SortOrders), "fields": []object{field}}
	return []object{{"action": "add-sort-order", "sort-order": order}, {"action": "set-default-sort-order", "sort-order-id": -1}}
}

// request is a commit that holds only while no other has moved main or changed the schema.
func (e lakeEngine) request(updates []object) object {
	return object{"updates": updates, "requirements": []object{
		{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": e.table.CurrentSnapshotID},
		{"type": "assert-current-schema-id", "current-schema-id": e.table.CurrentSchemaID},
	}}
}
