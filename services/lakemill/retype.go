package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func retypeCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "retype TABLE COLUMN TYPE", Short: "Rewrites a table with one column's new type.", Args: arguments(3, 3),
		Long:    "Rewrites a table with one column's new type. Rescued values that fit now move into the column, and\nvalues that do not fit are rescued. The table's events wait on the stream meanwhile.",
		Example: "  lakemill retype shop.orders zip string\n  lakemill retype shop.orders total 'decimal(12,2)'",
		RunE: onTable(func(ctx context.Context, table events.Table, args []string) error {
			pin, err := schema.ParsePin(args[1])
			if err != nil || args[0] == "" {
				return usagef("give a column, and one of %s", schema.PinSpellings)
			}
			return orderWriter(ctx, a, table, task.Retype{Column: args[0], Type: args[1]}, func(r task.Report) string {
				if pin.Epoch || pin.JSON {
					warn(fmt.Sprintf("for new events to be read so too, run: lakemill config set table.%s.lakemill.column.%s=%s", table, args[0], args[1]))
				}
				return fmt.Sprintf("%s is %s now; %s moved back, %s rescued", args[0], args[1], counted(r.Restored, "value"), counted(r.Rescued, "value"))
			})
		}),
	}
}
