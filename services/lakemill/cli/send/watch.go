package send

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func watchCommand(a *access.Flags) *cobra.Command {
	var filter client.Filter
	cmd := &cobra.Command{
		Use: "watch [TABLE]", Short: "Prints events as they happen.", Args: command.Arguments(0, 1),
		Example: "  lakemill watch\n  lakemill watch shop.orders --json --from-start",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				table, err := command.ParseTable(args[0])
				if err != nil {
					return err
				}
				filter.Table = string(table)
			}
			c, err := a.Client()
			if err != nil {
				return err
			}
			subscription, err := c.Subscribe(cmd.Context(), filter)
			if err != nil {
				return err
			}
			defer subscription.Close()
			terminal.Warn("watching " + cmp.Or(filter.Table, "every table"))
			if filter.Table != "" {
				access.WarnOfTypo(cmd.Context(), a, events.Table(filter.Table))
			}
			return terminal.PrintEvents(cmd.Context(), subscription, a.JSON)
		},
	}
	cmd.Flags().BoolVar(&filter.FromStart, "from-start", false, "begin with the oldest event that the bus has")
	cmd.Flags().StringVar(&filter.Name, "name", "", "resume after the last event that was printed under this `name`")
	return cmd
}
