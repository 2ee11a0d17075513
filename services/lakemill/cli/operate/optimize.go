package operate

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func optimizeCommand(a *access.Flags) *cobra.Command {
	var o task.Optimize
	cmd := &cobra.Command{
		Use: "optimize TABLE", Short: "Compacts a table now, leaving no file outside its target format.", Args: command.Arguments(1, 1),
		Long: "Compacts a table now, leaving no file outside its target format. With data-expire.enabled, it first removes\n" +
			"the rows that have expired.",
		Example: "  lakemill optimize shop.clicks --dry-run\n  lakemill optimize shop.clicks --full",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			b, err := a.Bus()
			if err != nil {
				return err
			}
			maintainer := service.TableWriter
			settings, _, err := config.Shown(ctx, b, table)
			if err == nil && settings.AsyncCompaction() {
				maintainer = service.AvroOptimizer
			}
			var expiry task.Report
			// Where the settings cannot be had, the writer knows whether rows expire.
			if err != nil || settings.DataExpiry.Enabled {
				expiry, err = access.RunTask(ctx, a, table, service.TableWriter, task.Expire{DryRun: o.DryRun})
				if err != nil {
					return err
				}
			}
			report, err := access.RunTask(ctx, a, table, maintainer, o)
			if err != nil {
				return err
			}
			report = withExpiry(report, expiry)
			if err := printReport(a, table, o, report); err != nil || report.Error == "" {
				return err
			}
			return errors.New(report.Error)
		}),
	}
	cmd.Flags().BoolVar(&o.Full, "full", false, "rewrite every file")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only print each file that would be rewritten or lose expired rows, and why")
	return cmd
}

func printReport(a *access.Flags, table events.Table, o task.Optimize, report task.Report) error {
	if expired := report.RemovedRows; expired > 0 && !a.JSON {
		verb := "expired"
		if o.DryRun {
			verb = "would expire"
		}
		terminal.Say("%s: %s %s", table, terminal.Counted(expired, "row"), verb)
	}
	switch {
	case a.JSON && o.DryRun:
		for _, planned := range report.Plan {
			if err := terminal.PrintJSON(planned); err != nil {
				return err
			}
		}
	case a.JSON:
		return terminal.PrintJSON(report)
	case len(report.Plan) > 0:
		out := terminal.NewGrid("FILE", "SIZE", "WHY")
		for _, planned := range report.Plan {
			out.Add(planned.Path, terminal.Size(planned.Bytes), planned.Why)
		}
		return out.Flush()
	case report.RemovedFiles > 0:
		terminal.Say("%s: rewrote %s as %s of %s", table,
			terminal.Counted(report.RemovedFiles, "file"), terminal.Counted(report.AddedFiles, "file"), terminal.Size(report.AddedBytes))
	case report.Error == "":
		terminal.Say("%s: nothing to rewrite", table)
	}
	return nil
}
