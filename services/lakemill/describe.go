package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/recipe"
	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/internal/totals"
)

type description struct {
	tableSummary
	SnapshotID  string       `json:"snapshotId"`
	Columns     []columnInfo `json:"columns"`
	PartitionBy []string     `json:"partitionBy"`
	// Partitions counts those that hold data.
	Partitions int `json:"partitions"`
	// Formats has the data files by format.
	Formats     map[string]fileCount `json:"formats"`
	DeleteFiles int64                `json:"deleteFiles"`
	FileList    []fileInfo           `json:"fileList,omitempty"`
	// Key is the record key of a keyed table.
	Key []string `json:"key,omitempty"`
	// exact is set if the row count allows for the delete files.
	exact bool
}

type columnInfo struct {
	// Name is dotted for a nested column.
	Name     string `json:"name"`
	Type     string `json:"type"`
	ID       int    `json:"id"`
	Required bool   `json:"required,omitempty"`
	Doc      string `json:"doc,omitempty"`
}

type fileCount struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

type fileInfo struct {
	Path      string             `json:"path"`
	Format    string             `json:"format"`
	Partition map[string]*string `json:"partition"`
	Rows      int64              `json:"rows"`
	Bytes     int64              `json:"bytes"`
}

func describeCommand(a *access) *cobra.Command {
	var listFiles bool
	var engine string
	cmd := &cobra.Command{
		Use: "describe TABLE", Short: "Shows a table's columns and files.", Args: arguments(1, 1),
		Example: "  lakemill describe shop.orders\n  lakemill describe shop.orders --files\n  lakemill describe shop.orders --sql trino",
		RunE: onTable(func(ctx context.Context, name events.Table, _ []string) error {
			if engine = strings.ToLower(engine); engine != "" && (listFiles || !slices.Contains(recipe.Engines(), engine)) {
				return usagef("--sql takes one of %s, and does not go with --files", strings.Join(recipe.Engines(), ", "))
			}
			table, err := a.table(ctx, name)
			if err != nil {
				return err
			} else if engine != "" {
				return printRecipe(ctx, a, table, engine)
			}
			d, err := describe(ctx, table)
			if err == nil && listFiles {
				d.FileList, err = fileList(ctx, table)
			}
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(d)
			}
			return d.print()
		}),
	}
	cmd.Flags().BoolVar(&listFiles, "files", false, "list every file")
	cmd.Flags().StringVar(&engine, "sql", "", "print how to query it from an `engine`: "+strings.Join(recipe.Engines(), ", "))
	return cmd
}

func describe(ctx context.Context, table *catalog.Table) (description, error) {
	columns := table.Columns()
	d := description{
		tableSummary: summarize(table), SnapshotID: strconv.FormatInt(table.CurrentSnapshotID, 10),
		PartitionBy: table.Spec(table.DefaultSpecID).Terms(columns), Formats: map[string]fileCount{},
	}
	for path := range columns.All() {
		// A list's or a map's type tells of its children.
		if f := path.Last(); len(path) == 1 || path[len(path)-2].Kind == schema.Struct {
			d.Columns = append(d.Columns, columnInfo{path.Name(), f.TypeName(), f.ID, f.Required, f.Doc})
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
	_, d.exact = table.Current().Summary()[commit.SummaryLiveRows]
	partitions, err := totals.Read(ctx, table)
	add := func(format string, files, bytes int64) {
		if files > 0 {
			d.Formats[format] = fileCount{d.Formats[format].Files + files, d.Formats[format].Bytes + bytes}
		}
	}
	for _, p := range partitions {
		add("avro", p.AvroFiles, p.AvroBytes)
		add("parquet", p.Files-p.AvroFiles, p.Bytes-p.AvroBytes)
		if d.DeleteFiles += p.PositionFiles + p.EqualityFiles; p.Files > 0 {
			d.Partitions++
		}
	}
	return d, err
}

func fileList(ctx context.Context, table *catalog.Table) ([]fileInfo, error) {
	files, err := table.LiveFiles(ctx, table.Current())
	list := make([]fileInfo, len(files))
	for i, file := range files {
		list[i] = fileInfo{file.FilePath(), string(file.Format()), table.PartitionText(file), file.Count(), file.FileSizeBytes()}
	}
	return list, err
}

func (d description) print() error {
	out := newGrid()
	out.add("table", string(d.Table))
	out.add("rows", humanize.Comma(d.Rows))
	if len(d.Key) > 0 {
		out.add("key", strings.Join(d.Key, ", "))
	}
	for _, format := range slices.Sorted(maps.Keys(d.Formats)) {
		out.add(format, counted(d.Formats[format].Files, "file")+", "+size(d.Formats[format].Bytes))
	}
	if d.DeleteFiles > 0 {
		out.add("deletes", counted(d.DeleteFiles, "file")+map[bool]string{false: "; the row count includes the rows that they delete"}[d.exact])
	}
	if len(d.PartitionBy) > 0 {
		out.add("partitions", fmt.Sprintf("%d, by %s", d.Partitions, strings.Join(d.PartitionBy, ", ")))
	}
	if d.LastCommit != nil {
		out.add("snapshot", d.SnapshotID+", "+ago(d.LastCommit))
	}
	out.add("metadata", d.MetadataLocation)
	out.add()
	out.add("COLUMN", "TYPE", "")
	for _, column := range d.Columns {
		if column.Required {
			column.Type += ", required"
		}
		out.add(column.Name, column.Type, column.Doc)
	}
	if len(d.FileList) > 0 {
		out.add()
		out.add("ROWS", "SIZE", "FILE")
	}
	for _, file := range d.FileList {
		out.add(humanize.Comma(file.Rows), size(file.Bytes), file.Path)
	}
	return out.flush()
}
