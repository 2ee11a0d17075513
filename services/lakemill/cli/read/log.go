package read

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func logCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "log TABLE", Short: "Lists a table's commits, oldest first, archived ones too.", Args: command.Arguments(1, 1),
		Example: "  lakemill log shop.orders",
		RunE: command.OnTable(func(ctx context.Context, name events.Table, _ []string) error {
			table, err := a.Table(ctx, name)
			if err != nil {
				return err
			}
			out := terminal.NewGrid("#", "TIME", "SNAPSHOT", "OPERATION", "WHAT")
			err = table.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
				c := outbox.Event(table, snapshot)
				if a.JSON {
					return true, terminal.PrintJSON(c)
				}
				when := c.CommittedAt.Local().Format(time.DateTime)
				out.Add(strconv.FormatInt(c.SequenceNumber, 10), when, c.SnapshotID, c.Operation, terminal.CommitText(c))
				return true, nil
			})
			if err != nil || a.JSON {
				return err
			}
			return out.Flush()
		}),
	}
}
