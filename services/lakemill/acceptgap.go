package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

func acceptGapCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "accept-gap TABLE", Short: "Lets a table go on without the messages that its stream dropped before they were read.", Args: arguments(1, 1),
		Example: "  lakemill accept-gap shop.orders",
		RunE: onTable(func(ctx context.Context, table events.Table, _ []string) error {
			b, err := a.bus()
			if err != nil {
				return err
			}
			passed, err := ask[int64](ctx, b, service.TableWriter, checkpoint.AcceptGapSubject(table), struct{}{})
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(map[string]any{"table": table, "passed": passed})
			case passed == 0:
				say("%s has no gap.", table)
			default:
				say("%s goes on, without at most %s.", table, counted(passed, "message"))
			}
			return nil
		}),
	}
}
