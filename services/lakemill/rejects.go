package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

func rejectsCommand(a *access) *cobra.Command {
	return parentCommand("rejects", "Shows the messages that a table refused, and sends them through again.", &cobra.Command{
		Use: "list TABLE", Short: "Lists a table's rejects, oldest first.", Args: arguments(1, 1),
		Example: "  lakemill rejects list shop.orders",
		RunE: onTable(func(ctx context.Context, name events.Table, _ []string) error {
			table, err := a.table(ctx, name)
			if err != nil {
				return err
			}
			out := newGrid("SEQUENCE", "REASON", "BODY")
			err = rejects.List(ctx, table, func(r rejects.Reject) error {
				if a.json {
					return printJSON(r)
				}
				out.add(strconv.FormatUint(r.Sequence, 10), r.Reason, shorten(string(r.Body[:min(len(r.Body), 400)]), 60))
				return nil
			})
			if err != nil || a.json {
				return err
			}
			return out.flush()
		}),
	}, &cobra.Command{
		Use: "replay TABLE", Short: "Sends a table's rejects through again, each exactly once.", Args: arguments(1, 1),
		Example: "  lakemill rejects replay shop.orders",
		RunE: onTable(func(ctx context.Context, table events.Table, _ []string) error {
			return orderWriter(ctx, a, table, task.Replay{}, func(r task.Report) string {
				return fmt.Sprintf("%s landed, %s refused again", counted(r.AddedRows, "row"), counted(r.Rejected, "reject"))
			})
		}),
	})
}
