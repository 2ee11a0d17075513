package send

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

func flushCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "flush TABLE", Short: "Returns once all that was published to the table is committed or rejected.", Args: command.Arguments(1, 1),
		Example: "  lakemill flush shop.orders",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			c, err := a.Client()
			if err != nil {
				return err
			}
			err = c.Flush(ctx, string(table))
			if errors.Is(err, client.ErrNoTable) {
				// A publisher may not read the catalog, and then goes without the hint.
				looking, cancel := context.WithTimeout(ctx, 2*time.Second)
				defer cancel()
				if tables, lookErr := a.Catalog(looking); lookErr == nil {
					return access.Suggest(looking, tables, table, err)
				}
			}
			return err
		}),
	}
}
