package snippet

import (
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// This file knows what each engine cannot read.

// readsNoAvro reports whether an engine fails on any Avro data file.
func readsNoAvro(engine string) bool { return engine == "duckdb" || readsNoEqualityDeletes(engine) }

func readsNoEqualityDeletes(engine string) bool { return engine == "pyiceberg" || engine == "polars" }

// unreadableFiles says which of a table's files an engine cannot read.
func unreadableFiles(engine string, table *catalog.Table, files partitionstats.Totals) (found []string) {
	var avro, equality, positionsOnAvro int64
	for _, p := range files {
		avro += p.AvroFiles
		equality += p.EqualityFiles
		positionsOnAvro += min(p.AvroFiles, p.PositionFiles)
	}

	if readsNoAvro(engine) && avro > 0 {
		found = append(found, fmt.Sprintf("%s reads no Avro data files, and the table has %d", engine, avro))
	}
	if readsNoEqualityDeletes(engine) && equality > 0 {
		found = append(found, fmt.Sprintf("%s reads no equality delete files, and the table has %d", engine, equality))
	}
	if engine == "clickhouse" && positionsOnAvro > 0 {
		found = append(found, "clickhouse applies no position deletes to Avro files, and the table has both")
	}
	if engine == "clickhouse" && avro > 0 && hasNameThatAvroForbids(table) {
		found = append(found, "clickhouse does not find columns whose names Avro forbids, and the table has Avro files with such columns")
	}
	return found
}

func hasNameThatAvroForbids(table *catalog.Table) bool {
	for path := range table.Columns().All() {
		if name := path.Last().Name; datafile.AvroName(name) != name {
			return true
		}
	}
	return false
}

// isSparkMetadataColumn reports whether Iceberg's Spark runtime reserves a name. The last two came with format version 3.
func isSparkMetadataColumn(name string) bool {
	return slices.Contains([]string{"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"}, name)
}

// sparkWarnings names the columns that keep Spark from reading a table.
func sparkWarnings(table *catalog.Table) (found []string) {
	for path := range table.Columns().All() {
		if path.Last().Kind == schema.Time {
			found = append(found, fmt.Sprintf("spark has no type for the time column %q, and so reads nothing of the table; "+
				"make it a string with `lakemill retype`", path.Name()))
		}
		if len(path) == 1 && isSparkMetadataColumn(path.Name()) {
			found = append(found, fmt.Sprintf("spark has a column of its own named %q, so SELECT * fails; "+
				"list the other columns, or rename this one from an engine", path.Name()))
		}
	}
	return found
}
