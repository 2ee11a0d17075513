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

// Summarize sums a table up. It reads no file, unless an engine has left the totals out of the current snapshot.
func Summarize(ctx context.Context, table *catalog.Table) (Summary, error) {
	totals, rows, err := commit.CurrentTotals(ctx, table)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{
		Table:            table.Name,
		MetadataLocation: table.MetadataLocation,
		Rows:             rows,
		Files:            totals.DataFiles,
		Bytes:            totals.Bytes,
	}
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
	Key []string `json:"key,omitempty"`
	// View is nil if no engine has needed the table's read-optimized view.
	View *View `json:"view,omitempty"`
	// Stored is nil unless Storage has filled it in.
	Stored *Stored `json:"stored,omitempty"`
	// Totals are the statistics of each partition.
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

// Table describes a table, but for its FileList, its View and Stored.
func Table(ctx context.Context, table *catalog.Table) (Description, error) {
	summary, err := Summarize(ctx, table)
	if err != nil {
		return Description{}, err
	}
	root := table.Columns()
	d := Description{
		Summary:     summary,
		SnapshotID:  strconv.FormatInt(table.CurrentSnapshotID, 10),
		Columns:     Columns(root),
		PartitionBy: table.Spec(table.DefaultSpecID).Terms(root),
		Formats:     map[string]FileCount{},
	}

	state, err := commit.StateOf(table)
	if err != nil {
		return d, err
	}
	for _, id := range state.Key {
		if path := root.FindID(id); path != nil {
			d.Key = append(d.Key, path.Name())
		}
	}
	_, d.Exact = table.Current().Summary()[commit.SummaryLiveRows]

	d.Totals, err = partitionstats.Read(ctx, table)
	for _, p := range d.Totals {
		d.addPartition(p)
	}
	return d, err
}

// Columns leaves out a list's element and a map's key and value, since the type of the list or map tells of them.
func Columns(root *schema.Field) (columns []Column) {
	for path := range root.All() {
		if len(path) > 1 && path[len(path)-2].Kind != schema.Struct {
			continue
		}
		f := path.Last()
		columns = append(columns, Column{Name: path.Name(), Type: f.TypeName(), ID: f.ID, Required: f.Required, Doc: f.Doc})
	}
	return columns
}

func (d *Description) addPartition(p *partitionstats.Partition) {
	d.addFiles("avro", p.AvroFiles, p.AvroBytes)
	d.addFiles("parquet", p.Files-p.AvroFiles, p.Bytes-p.AvroBytes)
	d.DeleteFiles += p.PositionFiles + p.EqualityFiles
	if p.Files > 0 {
		d.Partitions++
	}
}

func (d *Description) addFiles(format string, files, bytes int64) {
	if files > 0 {
		before := d.Formats[format]
		d.Formats[format] = FileCount{Files: before.Files + files, Bytes: before.Bytes + bytes}
	}
}

// Files lists the live files.
func Files(ctx context.Context, table *catalog.Table) ([]File, error) {
	files, err := table.LiveFiles(ctx, table.Current())
	list := make([]File, len(files))
	for i, file := range files {
		list[i] = File{
			Path:      file.FilePath(),
			Format:    string(file.Format()),
			Content:   file.ContentName(),
			Partition: table.PartitionText(file),
			Rows:      file.Count(),
			Bytes:     file.FileSizeBytes(),
		}
	}
	return list, err
}
