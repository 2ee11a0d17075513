package operate

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func retypeCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "retype TABLE COLUMN TYPE", Short: "Rewrites a table with one column's new type.", Args: command.Arguments(3, 3),
		Long: "Rewrites a table with one column's new type. Rescued values that fit now move into the column, and\n" +
			"values that do not fit are rescued. The table's events wait on the stream meanwhile.",
		Example: "  lakemill retype shop.orders zip string\n  lakemill retype shop.orders total 'decimal(12,2)'",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, args []string) error {
			retype := task.Retype{Column: args[0], Type: args[1]}
			pin, err := schema.ParsePin(retype.Type)
			if err != nil || retype.Column == "" {
				return command.Usagef("give a column, and one of %s", schema.PinSpellings)
			}
			return access.RunWriterTask(ctx, a, table, retype, func(r task.Report) string {
				if pin.Epoch || pin.JSON {
					terminal.Warn("for new events to be read so too, run: " + advice.Set(table, "lakemill.column."+retype.Column+"="+retype.Type))
				}
				return fmt.Sprintf("%s is %s now; %s moved back, %s rescued",
					retype.Column, retype.Type, terminal.Counted(r.Restored, "value"), terminal.Counted(r.Rescued, "value"))
			})
		}),
	}
}
