package operate

import (
	"context"
	"errors"
	"fmt"
	"strings"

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

func eraseCommand(a *access.Flags) *cobra.Command {
	e := eraseCall{Flags: a}
	cmd := &cobra.Command{
		Use: "erase TABLE", Short: "Removes every trace of some rows, also from the table's history.", Args: command.Arguments(1, 1),
		Long: "Removes every trace of the matching rows: from each snapshot, the rejects, the key index and the ingest stream.\n" +
			"On a keyed table every version of a matching key goes. It cannot be undone, and no rewind goes back behind it.\n" +
			"The table's events wait on the stream meanwhile. If it is cut off, run it again.",
		Example: "  lakemill erase shop.clicks --where 'row.user_id == 42' --dry-run\n  lakemill erase shop.clicks --where 'row.user_id == 42'",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			e.table = table
			return e.run(ctx)
		}),
	}
	cmd.Flags().StringVar(&e.where, "where", "", "the rows to erase, as a condition in CEL over row")
	e.safety.Declare(cmd.Flags())
	return cmd
}

// eraseCall is one call of the command.
type eraseCall struct {
	*access.Flags
	safety safety.Flags
	table  events.Table
	where  string
}

func (e *eraseCall) run(ctx context.Context) error {
	if strings.TrimSpace(e.where) == "" {
		return command.Usagef("say which rows to erase, as in --where 'row.user_id == 42'")
	}
	head, err := e.Table(ctx, e.table)
	if err != nil {
		return err
	}
	if _, err := predicate.Parse(e.where, head.Columns()); err != nil {
		return command.Usagef("--where: %w", err)
	}

	// What is published and not yet committed could not be searched.
	e.flush(ctx, e.table)
	planned, err := e.ask(ctx, true)
	if err != nil {
		return err
	}
	if e.JSON && e.safety.DryRun {
		return terminal.PrintJSON(planned)
	}
	say := terminal.Say
	if e.JSON {
		say = func(format string, args ...any) { terminal.Warn(fmt.Sprintf(format, args...)) }
	}
	printPlanned(planned, say)
	if e.safety.DryRun {
		printUnreached(planned, "It could not reach:")
	}
	confirmed, err := e.safety.Confirm(ctx, "Erase them for good?")
	if !confirmed {
		return err
	}

	for _, source := range planned.Sources {
		e.flush(ctx, source)
	}
	e.flush(ctx, e.table)
	erased, err := e.ask(ctx, false)
	if err != nil {
		return err
	}
	if e.JSON {
		return terminal.PrintJSON(erased)
	}
	printErased(erased)
	return nil
}

// flush only warns of a table that is paused or has failed. The report then counts the messages that wait.
func (e *eraseCall) flush(ctx context.Context, table events.Table) {
	c, err := e.Client()
	if err == nil {
		err = c.Flush(ctx, string(table))
	}
	if err != nil && ctx.Err() == nil {
		terminal.Warn(fmt.Sprintf("the events that wait for %s are not searched: %v", table, err))
	}
}

func (e *eraseCall) ask(ctx context.Context, dryRun bool) (*task.Erased, error) {
	report, err := access.RunTask(ctx, e.Flags, e.table, service.TableWriter, task.Erase{Where: e.where, DryRun: dryRun})
	switch {
	case err != nil && !dryRun:
		return nil, fmt.Errorf("%w; the erasure may not have finished, so run it again", err)
	case err != nil:
		return nil, err
	case report.Error != "":
		return nil, errors.New(report.Error)
	}
	return report.Erased, nil
}

func printPlanned(r *task.Erased, say func(string, ...any)) {
	if r.Resumed {
		say("%s: an earlier erasure did not finish, and this one would finish it", r.Table)
	}
	if !r.Matched {
		say("%s: nothing matches; only files that no snapshot has and the key index would go", r.Table)
		return
	}
	say("%s: would erase %s", r.Table, erasedText(r))
}

func printErased(r *task.Erased) {
	if r.Matched {
		terminal.Say("%s: erased %s", r.Table, erasedText(r))
		terminal.Say("  the other rows stay, in %s", terminal.Counted(r.Snapshots, "snapshot"))
	} else {
		terminal.Say("%s: nothing matched", r.Table)
	}
	terminal.Say("  removed %s, %s, and the key index on %s",
		terminal.Counted(r.DeletedFiles, "file"), terminal.Counted(r.FileEvents, "file-added event"), terminal.Counted(r.Replicas, "writer"))
	printUnreached(r, "Not reached:")
	terminal.Say("The report is stored at %s", r.Stored)
}

func erasedText(r *task.Erased) string {
	parts := []string{terminal.Counted(r.Rows, "row")}
	if r.Keys > 0 {
		parts = append(parts, "every version of "+terminal.Counted(r.Keys, "key"))
	}
	stored := fmt.Sprintf("%s in %s of all snapshots", terminal.Counted(r.StoredRows, "stored row"), terminal.Counted(r.Files, "file"))
	parts = append(parts, stored, terminal.Counted(r.Rejects, "reject"))
	if r.Tombstones > 0 {
		parts = append(parts, terminal.Counted(r.Tombstones, "tombstone"))
	}
	return strings.Join(parts, ", ") + " and " + terminal.Counted(r.Messages, "message")
}

func printUnreached(r *task.Erased, title string) {
	if len(r.Unreached) > 0 {
		terminal.Say("%s", title)
	}
	for _, text := range r.Unreached {
		terminal.Say("  - %s", text)
	}
}
