// Package describe says what a table holds, for the commands and the status page.
package describe

import (
	"context"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Summary is what a table's metadata file tells by itself.
type Summary struct {
	Table            events.Table `json:"table"`
	MetadataLocation string       `json:"metadataLocation"`
	Rows             int64        `json:"rows"`
	Files            int64        `json:"files"`
	Bytes            int64        `json:"bytes"`
	LastCommit       *time.Time   `json:"lastCommit"`
}

// Summarize reads no other file, unless an engine has left the totals out of the current snapshot.
func Summarize(ctx context.Context, table *catalog.Table) (Summary, error) {
	totals, rows, err := commit.CurrentTotals(ctx, table)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Table: table.Name, MetadataLocation: table.MetadataLocation, Rows: rows, Files: totals.DataFiles, Bytes: totals.Bytes}
	if current := table.Current(); current != nil {
		summary.LastCommit = new(current.Time())
	}
	return summary, nil
}

// Description is a table's columns and its files by format.
type Description struct {
	Summary
	SnapshotID  string   `json:"snapshotId"`
	Columns     []Column `json:"columns"`
	PartitionBy []string `json:"partitionBy"`
	// Partitions counts those that hold data.
	Partitions int `json:"partitions"`
	// Formats has the data files by format.
	Formats     map[string]FileCount `json:"formats"`
	DeleteFiles int64                `json:"deleteFiles"`
	FileList    []File               `json:"fileList,omitempty"`
	// Key is the record key of a keyed table.
	Key    []string              `json:"key,omitempty"`
	Totals partitionstats.Totals `json:"-"`
	// Exact is set if the row count allows for the delete files.
	Exact bool `json:"-"`
}

// Column is one column, or a field of one.
type Column struct {
	// Name is dotted for a nested column.
	Name     string `json:"name"`
	Type     string `json:"type"`
	ID       int    `json:"id"`
	Required bool   `json:"required,omitempty"`
	Doc      string `json:"doc,omitempty"`
}

// FileCount sums up files.
type FileCount struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// File is one data or delete file.
type File struct {
	Path      string             `json:"path"`
	Format    string             `json:"format"`
	Content   string             `json:"content"`
	Partition map[string]*string `json:"partition"`
	Rows      int64              `json:"rows"`
	Bytes     int64              `json:"bytes"`
}

// Table describes a table, but for its FileList.
func Table(ctx context.Context, table *catalog.Table) (Description, error) {
	summary, err := Summarize(ctx, table)
	if err != nil {
		return Description{}, err
	}
	columns := table.Columns()
	d := Description{
		Summary: summary, SnapshotID: strconv.FormatInt(table.CurrentSnapshotID, 10),
		PartitionBy: table.Spec(table.DefaultSpecID).Terms(columns), Formats: map[string]FileCount{},
	}
	for path := range columns.All() {
		// A list's or a map's type tells of its children.
		if f := path.Last(); len(path) == 1 || path[len(path)-2].Kind == schema.Struct {
			d.Columns = append(d.Columns, Column{path.Name(), f.TypeName(), f.ID, f.Required, f.Doc})
		}
	}
	state, err := commit.StateOf(table)
	if err != nil {
		return d, err
	}
	for _, id := range state.Key {
		if path := columns.FindID(id); path != nil {
			d.Key = append(d.Key, path.Name())
		}
	}
	_, d.Exact = table.Current().Summary()[commit.SummaryLiveRows]
	d.Totals, err = partitionstats.Read(ctx, table)
	add := func(format string, files, bytes int64) {
		if files > 0 {
			d.Formats[format] = FileCount{d.Formats[format].Files + files, d.Formats[format].Bytes + bytes}
		}
	}
	for _, p := range d.Totals {
		add("avro", p.AvroFiles, p.AvroBytes)
		add("parquet", p.Files-p.AvroFiles, p.Bytes-p.AvroBytes)
		if d.DeleteFiles += p.PositionFiles + p.EqualityFiles; p.Files > 0 {
			d.Partitions++
		}
	}
	return d, err
}

// Files lists the live files.
func Files(ctx context.Context, table *catalog.Table) ([]File, error) {
	files, err := table.LiveFiles(ctx, table.Current())
	list := make([]File, len(files))
	for i, file := range files {
		list[i] = File{file.FilePath(), string(file.Format()), file.ContentName(), table.PartitionText(file), file.Count(), file.FileSizeBytes()}
	}
	return list, err
}
