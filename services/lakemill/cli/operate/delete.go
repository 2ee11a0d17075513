package operate

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/safety"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// deleter is the command `delete`.
type deleter struct {
	access *access.Flags
	safety safety.Flags
	where  string
}

// deleteOutcome is what `delete --json` prints.
type deleteOutcome struct {
	Table       events.Table `json:"table"`
	DryRun      bool         `json:"dryRun"`
	RemovedRows int64        `json:"removedRows"`
}

func deleteCommand(a *access.Flags) *cobra.Command {
	d := &deleter{access: a}
	cmd := &cobra.Command{
		Use: "delete TABLE --where CONDITION", Short: "Removes the rows that match a condition.", Args: command.Arguments(1, 1),
		Long: "Removes the rows that match a condition, in one commit. Older snapshots keep them until they are cleaned.\n" +
			"Events that still wait on the stream are no rows yet: run `lakemill flush` first to include them.",
		Example: "  lakemill delete shop.orders --where 'row.status == \"test\"' --dry-run\n" +
			"  lakemill delete shop.clicks --where 'row.ts < timestamp(\"2026-01-01T00:00:00Z\")' --yes",
		RunE: command.OnTable(d.run),
	}
	cmd.Flags().StringVar(&d.where, "where", "", "the rows to remove, as a `CONDITION` in CEL over row")
	d.safety.Declare(cmd.Flags())
	return cmd
}

func (d *deleter) run(ctx context.Context, table events.Table, _ []string) error {
	if d.where == "" {
		return command.Usagef("say with --where which rows of %s to delete; --where true takes them all", table)
	}
	head, err := d.access.Table(ctx, table)
	if err != nil {
		return err
	}
	if _, err := predicate.Parse(d.where, head.Columns()); err != nil {
		return command.Usagef("--where for %s: %w", table, err)
	}

	preview, err := d.ask(ctx, table, true)
	if err != nil {
		return err
	}
	if d.safety.DryRun {
		return d.print(table, preview, describeRemoval(preview))
	}
	if d.access.JSON {
		terminal.Warn(fmt.Sprintf("%s: %s", table, describeRemoval(preview)))
	} else {
		terminal.Say("%s: %s", table, describeRemoval(preview))
	}
	if confirmed, err := d.safety.Confirm(ctx, "Delete the matching rows?"); !confirmed {
		return err
	}

	removed, err := d.ask(ctx, table, false)
	if err != nil {
		return err
	}
	return d.print(table, removed, "deleted "+terminal.Counted(removed.RemovedRows, "row"))
}

func (d *deleter) ask(ctx context.Context, table events.Table, dryRun bool) (task.Removed, error) {
	report, err := access.RunTask(ctx, d.access, table, service.TableWriter, task.Delete{Where: d.where, DryRun: dryRun})
	if err == nil && report.Error != "" {
		err = errors.New(report.Error)
	}
	return report.Removed, err
}

func (d *deleter) print(table events.Table, removed task.Removed, text string) error {
	if d.access.JSON {
		return terminal.PrintJSON(deleteOutcome{Table: table, DryRun: d.safety.DryRun, RemovedRows: removed.RemovedRows})
	}
	terminal.Say("%s: %s", table, text)
	return nil
}

func describeRemoval(preview task.Removed) string {
	if preview.RemovedRows == 0 {
		return "no row matches"
	}
	return fmt.Sprintf("would delete %s: %s whole, and a part of %s", terminal.Counted(preview.RemovedRows, "row"),
		terminal.Counted(preview.WholeFiles, "file"), terminal.Counted(preview.PartFiles, "file"))
}
