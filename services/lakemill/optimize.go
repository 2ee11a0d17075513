package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
)

func optimizeCommand(a *access) *cobra.Command {
	var o task.Optimize
	cmd := &cobra.Command{
		Use: "optimize TABLE", Short: "Compacts a table now, leaving no file outside its lasting format.", Args: arguments(1, 1),
		Example: "  lakemill optimize shop.clicks --dry-run\n  lakemill optimize shop.clicks --full",
		RunE: onTable(func(ctx context.Context, table events.Table, _ []string) error {
			b, err := a.bus()
			if err != nil {
				return err
			}
			keeper := service.TableWriter
			if s, _, err := config.Shown(ctx, b, table); err == nil && s.AsyncCompaction() {
				keeper = service.AvroOptimizer
			}
			report, err := follow(ctx, a, table, keeper, o)
			if err != nil {
				return err
			}
			if err := printReport(a, table, o, report); err != nil || report.Error == "" {
				return err
			}
			return errors.New(report.Error)
		}),
	}
	cmd.Flags().BoolVar(&o.Full, "full", false, "rewrite every file")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only print each file that would be rewritten, and why")
	return cmd
}

func printReport(a *access, table events.Table, o task.Optimize, report task.Report) error {
	switch {
	case a.json && o.DryRun:
		for _, planned := range report.Plan {
			if err := printJSON(planned); err != nil {
				return err
			}
		}
	case a.json:
		return printJSON(report)
	case len(report.Plan) > 0:
		out := newGrid("FILE", "SIZE", "WHY")
		for _, planned := range report.Plan {
			out.add(planned.Path, size(planned.Bytes), planned.Why)
		}
		return out.flush()
	case report.RemovedFiles > 0:
		say("%s: rewrote %s as %s of %s", table, counted(report.RemovedFiles, "file"), counted(report.AddedFiles, "file"), size(report.AddedBytes))
	case report.Error == "":
		say("%s: nothing to rewrite", table)
	}
	return nil
}
