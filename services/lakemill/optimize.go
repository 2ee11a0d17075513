package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/config"
	"github.com/lakemill/lakemill/services/internal/job"
	"github.com/lakemill/lakemill/services/internal/service"
	"github.com/lakemill/lakemill/services/internal/upkeep"
)

func optimizeCommand(a *access) *cobra.Command {
	order := upkeep.Order{ID: rand.Text()}
	cmd := &cobra.Command{
		Use: "optimize TABLE", Short: "Compacts a table now, leaving no file outside its lasting format.", Args: arguments(1, 1),
		Example: "  lakemill optimize shop.clicks --dry-run\n  lakemill optimize shop.clicks --full",
		RunE: onTable(func(ctx context.Context, table events.Table, _ []string) error {
			report, err := optimize(ctx, a, table, order)
			switch {
			case err != nil:
				return err
			case report.Halted:
				return fmt.Errorf("%w: %s", job.ErrHalted, report.Error)
			}
			if err := printReport(a, table, order, report); err != nil || report.Error == "" {
				return err
			}
			return errors.New(report.Error)
		}),
	}
	cmd.Flags().BoolVar(&order.Full, "full", false, "rewrite every file")
	cmd.Flags().BoolVar(&order.DryRun, "dry-run", false, "only print each file that would be rewritten, and why")
	return cmd
}

func optimize(ctx context.Context, a *access, table events.Table, order upkeep.Order) (report upkeep.Report, err error) {
	b, err := a.bus()
	if err != nil {
		return report, err
	}
	if phase := job.Announced(ctx, b); phase.Halted {
		return upkeep.Report{Halted: true, Error: phase.Reason}, nil
	}
	if _, err := a.table(ctx, table); err != nil {
		return report, err
	}
	keeper := service.TableWriter
	if s, _, err := config.Shown(ctx, b, table); err == nil && s.AsyncCompaction() {
		keeper = service.AvroOptimizer
	}
	bar := newProgress("rewriting")
	defer bar.end()
	for !report.Done && err == nil {
		report, err = ask[upkeep.Report](ctx, b, keeper, upkeep.OrderSubject(table), order)
		bar.set(report.ReadBytes, report.PlannedBytes)
	}
	return report, err
}

func printReport(a *access, table events.Table, order upkeep.Order, report upkeep.Report) error {
	switch {
	case a.json && order.DryRun:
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
		say("%s: rewrote %s as %s of %s", table, counted(int64(report.RemovedFiles), "file"), counted(int64(report.AddedFiles), "file"), size(report.AddedBytes))
	case report.Error == "":
		say("%s: nothing to rewrite", table)
	}
	return nil
}
