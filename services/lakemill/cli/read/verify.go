package read

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func verifyCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "verify TABLE", Short: "Checks every live file against the metadata; exits 1 on damage.", Args: command.Arguments(1, 1),
		Example: "  lakemill verify shop.orders",
		RunE: command.OnTable(func(ctx context.Context, name events.Table, _ []string) error {
			table, err := a.Table(ctx, name)
			if err != nil {
				return err
			}
			bar := terminal.NewProgress("verifying")
			verdict, err := scan.Verify(ctx, table, bar.Set)
			bar.End()
			if err != nil {
				return err
			}
			if a.JSON {
				err = terminal.PrintJSON(verdict)
			} else {
				for _, problem := range verdict.Problems {
					terminal.Say("%s", problem.Error)
				}
				terminal.Say("%s: %s, %s, %s", name, terminal.Counted(verdict.Files, "file"), terminal.Counted(verdict.Rows, "row"),
					terminal.Counted(int64(len(verdict.Problems)), "problem"))
			}
			if len(verdict.Problems) > 0 {
				return errors.Join(err, command.QuietExit(command.ExitFailed))
			}
			return err
		}),
	}
}
