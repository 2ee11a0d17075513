package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
)

func flushCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "flush TABLE", Short: "Returns once all that was published to the table is committed or rejected.", Args: arguments(1, 1),
		Example: "  lakemill flush shop.orders",
		RunE: onTable(func(ctx context.Context, table events.Table, _ []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			return c.Flush(ctx, string(table))
		}),
	}
}
