package main

import (
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/describe"
)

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
				var s describe.Summary
				if err == nil {
					s, err = describe.Summarize(cmd.Context(), table)
				}
				switch {
				case errors.Is(err, catalog.ErrNoTable):
				case err != nil:
					warn(string(name) + ": " + fault.Describe(err))
					failed = quietExit(exitFailed)
				case a.json:
					failed = errors.Join(failed, printJSON(s))
				default:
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
