package main

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

func logCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "log TABLE", Short: "Lists a table's commits, oldest first, archived ones too.", Args: arguments(1, 1),
		Example: "  lakemill log shop.orders",
		RunE: onTable(func(ctx context.Context, name events.Table, _ []string) error {
			table, err := a.table(ctx, name)
			if err != nil {
				return err
			}
			out := newGrid("#", "TIME", "SNAPSHOT", "OPERATION", "WHAT")
			err = table.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
				c := outbox.Event(table, snapshot)
				if a.json {
					return true, printJSON(c)
				}
				out.add(strconv.FormatInt(c.SequenceNumber, 10), c.CommittedAt.Local().Format(time.DateTime), c.SnapshotID, c.Operation, commitText(c))
				return true, nil
			})
			if err != nil || a.json {
				return err
			}
			return out.flush()
		}),
	}
}
