package operate

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func acceptGapCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "accept-gap TABLE", Short: "Lets a table go on without the messages that its stream dropped before they were read.",
		Args:    command.Arguments(1, 1),
		Example: "  lakemill accept-gap shop.orders",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			b, err := a.Bus()
			if err != nil {
				return err
			}
			passed, err := access.Ask[int64](ctx, b, service.TableWriter, checkpoint.AcceptGapSubject(table), struct{}{})
			switch {
			case err != nil:
				return err
			case a.JSON:
				return terminal.PrintJSON(map[string]any{"table": table, "passed": passed})
			case passed == 0:
				terminal.Say("%s has no gap.", table)
			default:
				terminal.Say("%s goes on, without at most %s.", table, terminal.Counted(passed, "message"))
			}
			return nil
		}),
	}
}
