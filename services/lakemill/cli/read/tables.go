package read

import (
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func tablesCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "tables", Short: "Lists the tables.", Args: command.Arguments(0, 0),
		Long:    "Lists the tables, with the size of their live data. `lakemill describe` also counts history, metadata and rejects.",
		Example: "  lakemill tables\n  lakemill tables --warehouse ./lakemill-data/warehouse",
		RunE: func(cmd *cobra.Command, _ []string) (failed error) {
			files, err := a.Catalog(cmd.Context())
			if err != nil {
				return err
			}
			names, err := files.Tables(cmd.Context())
			if err != nil {
				return err
			}
			out := terminal.NewGrid("TABLE", "ROWS", "FILES", "LIVE DATA", "LAST COMMIT")
			for _, name := range names {
				table, err := catalog.Read(cmd.Context(), files, name)
				var s describe.Summary
				if err == nil {
					s, err = describe.Summarize(cmd.Context(), table)
				}
				switch {
				case errors.Is(err, catalog.ErrNoTable):
				case err != nil:
					terminal.Warn(string(name) + ": " + fault.Describe(err))
					failed = command.QuietExit(command.ExitFailed)
				case a.JSON:
					failed = errors.Join(failed, terminal.PrintJSON(s))
				default:
					out.Add(string(name), humanize.Comma(s.Rows), humanize.Comma(s.Files), terminal.Size(s.Bytes), terminal.Ago(s.LastCommit))
				}
			}
			if a.JSON {
				return failed
			}
			return errors.Join(failed, out.Flush())
		},
	}
}
