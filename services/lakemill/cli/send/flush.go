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
			return suggestTable(ctx, a, table, c.Flush(ctx, string(table)))
		}),
	}
}

// suggestTable adds the names of like tables to a client.ErrNoTable. It returns any other error, or nil, as it is.
func suggestTable(ctx context.Context, a *access.Flags, table events.Table, err error) error {
	if !errors.Is(err, client.ErrNoTable) {
		return err
	}
	looking, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	tables, lookErr := a.Catalog(looking)
	if lookErr != nil {
		return err // a publisher may not read the catalog
	}
	return access.Suggest(looking, tables, table, err)
}
