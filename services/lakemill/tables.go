package main

import (
	"errors"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/fault"
)

// tableSummary is what a table's metadata file tells by itself.
type tableSummary struct {
	Table            events.Table `json:"table"`
	MetadataLocation string       `json:"metadataLocation"`
	Rows             int64        `json:"rows"`
	Files            int64        `json:"files"`
	Bytes            int64        `json:"bytes"`
	LastCommit       *time.Time   `json:"lastCommit"`
}

func summarize(table *catalog.Table) tableSummary {
	totals := table.Current().Summary()
	summary := tableSummary{
		Table: table.Name, MetadataLocation: table.MetadataLocation,
		Rows: commit.Rows(table.Current()), Files: totals.Int("total-data-files"), Bytes: totals.Int("total-files-size"),
	}
	if current := table.Current(); current != nil {
		summary.LastCommit = new(current.Time())
	}
	return summary
}

func tablesCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "tables", Short: "Lists the tables.", Args: arguments(0, 0),
		Example: "  lakemill tables\n  lakemill tables --warehouse ./lakemill-data/warehouse",
		RunE: func(cmd *cobra.Command, _ []string) (failed error) {
			files, err := a.catalog(cmd.Context())
			if err != nil {
				return err
			}
			names, err := files.Tables(cmd.Context())
			if err != nil {
				return err
			}
			out := newGrid("TABLE", "ROWS", "FILES", "SIZE", "LAST COMMIT")
			for _, name := range names {
				table, err := catalog.Read(cmd.Context(), files, name)
				switch {
				case errors.Is(err, catalog.ErrNoTable):
				case err != nil:
					warn(string(name) + ": " + fault.Describe(err))
					failed = quietExit(exitFailed)
				case a.json:
					failed = errors.Join(failed, printJSON(summarize(table)))
				default:
					s := summarize(table)
					out.add(string(name), humanize.Comma(s.Rows), humanize.Comma(s.Files), size(s.Bytes), ago(s.LastCommit))
				}
			}
			if a.json {
				return failed
			}
			return errors.Join(failed, out.flush())
		},
	}
}
