package read

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func describeCommand(a *access.Flags) *cobra.Command {
	var listFiles bool
	var engine string
	cmd := &cobra.Command{
		Use: "describe TABLE", Short: "Shows a table's columns and files.", Args: command.Arguments(1, 1),
		Example: "  lakemill describe shop.orders\n  lakemill describe shop.orders --files\n  lakemill describe shop.orders --sql trino",
		RunE: command.OnTable(func(ctx context.Context, name events.Table, _ []string) error {
			engine = strings.ToLower(engine)
			if engine != "" && (listFiles || !slices.Contains(snippet.Engines(), engine)) {
				return command.Usagef("--sql takes one of %s, and does not go with --files", strings.Join(snippet.Engines(), ", "))
			}
			table, err := a.Table(ctx, name)
			if err != nil {
				return err
			}
			d, err := describeWithView(ctx, a, table)
			if err == nil && listFiles {
				d.FileList, err = describe.Files(ctx, table)
			}
			if err != nil {
				return err
			}
			if engine != "" {
				return printSnippet(ctx, a, table, d, engine)
			}
			d.Stored, err = describe.Storage(ctx, table)
			if err != nil {
				terminal.Warn("what the table stores is not known: " + fault.Describe(err))
			}
			if a.JSON {
				return terminal.PrintJSON(d)
			}
			return printDescription(d)
		}),
	}
	cmd.Flags().BoolVar(&listFiles, "files", false, "list every file")
	cmd.Flags().StringVar(&engine, "sql", "", "print how to query it from an `engine`: "+strings.Join(snippet.Engines(), ", "))
	command.CompleteWith(cmd, "sql", snippet.Engines()...)
	return cmd
}

func describeWithView(ctx context.Context, a *access.Flags, table *catalog.Table) (describe.Description, error) {
	d, err := describe.Table(ctx, table)
	if err != nil {
		return d, err
	}
	tables, err := a.Catalog(ctx)
	if err != nil {
		return d, err
	}
	err = d.AddView(ctx, tables, table)
	return d, err
}

// viewState says in a few words how far a view has come.
func viewState(view *describe.View) string {
	switch {
	case view.Hidden:
		return "hidden by a table of that name"
	case view.BehindSince == nil:
		return "up to date"
	case view.SnapshotID == "":
		return "empty until the first conversion to Parquet"
	}
	return fmt.Sprintf("%s behind, at snapshot %s", time.Since(*view.BehindSince).Round(time.Second), view.SnapshotID)
}

func printDescription(d describe.Description) error {
	out := terminal.NewGrid()
	out.Add("table", string(d.Table))
	out.Add("rows", humanize.Comma(d.Rows))
	if len(d.Key) > 0 {
		out.Add("key", strings.Join(d.Key, ", "))
	}
	for _, format := range slices.Sorted(maps.Keys(d.Formats)) {
		out.Add(format, terminal.Counted(d.Formats[format].Files, "file")+", "+terminal.Size(d.Formats[format].Bytes))
	}
	if d.DeleteFiles > 0 {
		deletes := terminal.Counted(d.DeleteFiles, "file")
		if !d.Exact {
			deletes += "; the row count includes the rows that they delete"
		}
		out.Add("deletes", deletes)
	}
	if len(d.PartitionBy) > 0 {
		out.Add("partitions", fmt.Sprintf("%d, by %s", d.Partitions, strings.Join(d.PartitionBy, ", ")))
	}
	if d.LastCommit != nil {
		out.Add("snapshot", d.SnapshotID+", "+terminal.Ago(d.LastCommit))
	}
	if d.View != nil {
		out.Add("view", string(d.View.Name)+": "+viewState(d.View))
	}
	out.Add("metadata", d.MetadataLocation)
	if s := d.Stored; s != nil {
		out.Add("stored", fmt.Sprintf("%s: live data %s, history %s, metadata %s, rejects %s", terminal.Size(s.Bytes()),
			terminal.Size(s.Live.Bytes), terminal.Size(s.History.Bytes), terminal.Size(s.Metadata.Bytes), terminal.Size(s.Rejects.Bytes)))
	}
	out.Add()
	out.Add("COLUMN", "TYPE", "")
	for _, column := range d.Columns {
		if column.Required {
			column.Type += ", required"
		}
		out.Add(column.Name, column.Type, column.Doc)
	}
	if len(d.FileList) > 0 {
		out.Add()
		out.Add("ROWS", "SIZE", "CONTENT", "FILE")
	}
	for _, file := range d.FileList {
		out.Add(humanize.Comma(file.Rows), terminal.Size(file.Bytes), file.Content, file.Path)
	}
	return out.Flush()
}
