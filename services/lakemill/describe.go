package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

func describeCommand(a *access) *cobra.Command {
	var listFiles bool
	var engine string
	cmd := &cobra.Command{
		Use: "describe TABLE", Short: "Shows a table's columns and files.", Args: arguments(1, 1),
		Example: "  lakemill describe shop.orders\n  lakemill describe shop.orders --files\n  lakemill describe shop.orders --sql trino",
		RunE: onTable(func(ctx context.Context, name events.Table, _ []string) error {
			if engine = strings.ToLower(engine); engine != "" && (listFiles || !slices.Contains(snippet.Engines(), engine)) {
				return usagef("--sql takes one of %s, and does not go with --files", strings.Join(snippet.Engines(), ", "))
			}
			table, err := a.table(ctx, name)
			if err != nil {
				return err
			} else if engine != "" {
				return printRecipe(ctx, a, table, engine)
			}
			d, err := describe.Table(ctx, table)
			if err == nil && listFiles {
				d.FileList, err = describe.Files(ctx, table)
			}
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(d)
			}
			return printDescription(d)
		}),
	}
	cmd.Flags().BoolVar(&listFiles, "files", false, "list every file")
	cmd.Flags().StringVar(&engine, "sql", "", "print how to query it from an `engine`: "+strings.Join(snippet.Engines(), ", "))
	completeWith(cmd, "sql", snippet.Engines()...)
	return cmd
}

func printDescription(d describe.Description) error {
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
		out.add("deletes", counted(d.DeleteFiles, "file")+map[bool]string{false: "; the row count includes the rows that they delete"}[d.Exact])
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
		out.add("ROWS", "SIZE", "CONTENT", "FILE")
	}
	for _, file := range d.FileList {
		out.add(humanize.Comma(file.Rows), size(file.Bytes), file.Content, file.Path)
	}
	return out.flush()
}
