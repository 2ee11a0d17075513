package read

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func rejectsCommand(a *access.Flags) *cobra.Command {
	return command.Parent("rejects", "Shows the messages that a table refused, and sends them through again.",
		listRejectsCommand(a), replayCommand(a))
}

func listRejectsCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "list TABLE", Short: "Lists a table's rejects, oldest first.", Args: command.Arguments(1, 1),
		Example: "  lakemill rejects list shop.orders",
		RunE: command.OnTable(func(ctx context.Context, name events.Table, _ []string) error {
			table, err := a.Table(ctx, name)
			if err != nil {
				return err
			}
			out := terminal.NewGrid("SEQUENCE", "REASON", "BODY")
			err = rejects.List(ctx, table, func(r rejects.Reject) error {
				if a.JSON {
					return terminal.PrintJSON(r)
				}
				out.Add(strconv.FormatUint(r.Sequence, 10), r.Reason, terminal.Shorten(string(r.Body[:min(len(r.Body), 400)]), 60))
				return nil
			})
			if err != nil || a.JSON {
				return err
			}
			return out.Flush()
		}),
	}
}

func replayCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "replay TABLE", Short: "Sends a table's rejects through again, each exactly once.", Args: command.Arguments(1, 1),
		Example: "  lakemill rejects replay shop.orders",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			return access.RunWriterTask(ctx, a, table, task.Replay{}, describeReplay)
		}),
	}
}

func describeReplay(r task.Report) string {
	text := fmt.Sprintf("%s landed, %s refused again", terminal.Counted(r.AddedRows, "row"), terminal.Counted(r.Rejected, "reject"))
	if r.Filtered > 0 {
		text += ", " + terminal.Counted(r.Filtered, "event") + " filtered"
	}
	if r.Duplicates > 0 {
		text += ", " + terminal.Counted(r.Duplicates, "duplicate") + " dropped"
	}
	if r.Routed > 0 {
		text += ", " + terminal.Counted(r.Routed, "event") + " routed to other tables"
	}
	return text
}
