// Package view keeps a table's read-optimized view: the rows of one of its commits, as only Parquet files and
// position deletes. It serves the engines that read neither Avro nor equality deletes.
//
// The view copies no rows. Each of its versions is an Iceberg metadata file with one snapshot over the table's own
// files (source.go, write.go), and a property of the table points to the current one (pointer.go). Compaction moves
// the pointer after a plan (move.go), the gateway loads what it points to (loader.go), and cleaning spares the files of
// each version that may have readers (stored.go). Until its first move a view is empty.
package view

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
)

// Suffix makes the name of a view from that of its table.
const Suffix = "_ro"

// NameOf is the name of a table's view. It may be longer than a table's name can be.
func NameOf(table events.Table) events.Table { return table + Suffix }

// TableOf returns the table whose view would have a name, and false if no view can have it.
func TableOf(name string) (events.Table, bool) {
	text, found := strings.CutSuffix(name, Suffix)
	table, err := events.ParseTable(text)
	return table, found && err == nil
}

// Kept reports whether a table has a view by its history or by the format that its events land in. A table in an
// outside catalog has none, since engines do not find it through the gateway.
func Kept(table *catalog.Table, landing datafile.Format) bool {
	return table.Exists() && !table.Outside && (HasMoved(table) || landing == datafile.Avro)
}

// Takes reports whether a file can be part of a view.
func Takes(file catalog.File) bool {
	return file.Format() == datafile.Parquet && file.ContentType() != iceberg.EntryContentEqDeletes
}

// LeavesOutSome reports whether a table's statistics count any file that cannot be part of a view.
func LeavesOutSome(files partitionstats.Totals) bool {
	for _, p := range files {
		if p.AvroFiles+p.EqualityFiles > 0 {
			return true
		}
	}
	return false
}

// Folder is the key under which the versions of a table's view lie. It is not below metadata/, where some engines
// look for the table's newest version.
func Folder(table *catalog.Table) string {
	return Folders(table.Name) + table.UUID + "/"
}

// Folders has the Folder of each table that has had a name.
func Folders(name events.Table) string { return catalog.Folder(name) + "read-optimized/" }
