package operate

import (
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func resumeCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "resume [TABLE]", Short: "Lets a paused table go on. With no table, lifts a halt and forgets the failures that led to it.",
		Args:    command.Arguments(0, 1),
		Example: "  lakemill resume\n  lakemill resume shop.orders",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				table, err := command.ParseTable(args[0])
				if err != nil {
					return err
				}
				return resumeTable(cmd.Context(), a, table)
			}
			b, err := a.Bus()
			if err != nil {
				return err
			}
			before, err := access.Ask[job.State](cmd.Context(), b, service.FailureMonitor, job.ResumeSubject, struct{}{})
			switch {
			case err != nil:
				return err
			case a.JSON:
				return terminal.PrintJSON(map[string]any{"resumed": before.Phase.Halted, "reason": before.Phase.Reason})
			case before.Phase.Halted:
				terminal.Say("Resumed. The job had halted because %s", before.Phase.Reason)
			default:
				terminal.Say("The job is not halted.")
			}
			return nil
		},
	}
}
