package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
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
			if err = c.Flush(ctx, string(table)); errors.Is(err, client.ErrNoTable) {
				// A publisher may not read the catalog, and then goes without the hint.
				looking, cancel := context.WithTimeout(ctx, 2*time.Second)
				defer cancel()
				if tables, lookErr := a.catalog(looking); lookErr == nil {
					return suggest(looking, tables, table, err)
				}
			}
			return err
		}),
	}
}
