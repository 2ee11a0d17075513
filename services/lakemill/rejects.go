package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/rejects"
)

func rejectsCommand(a *access) *cobra.Command {
	return parentCommand("rejects", "Shows the messages that a table refused.", &cobra.Command{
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
	})
}
