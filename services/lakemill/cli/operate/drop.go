package operate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/safety"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// longestLastFlush is how long a drop gives the table to commit what waits.
const longestLastFlush = 10 * time.Second

// dropping is one run of `lakemill drop`.
type dropping struct {
	*access.Flags
	safety safety.Flags
	purge  bool

	table    events.Table
	bus      *bus.Bus
	tables   catalog.Reader
	settings *settings.Table
}

// dropOutcome is what `drop --json` prints.
type dropOutcome struct {
	Table  events.Table `json:"table"`
	DryRun bool         `json:"dryRun"`
	Purge  bool         `json:"purge"`
	task.Dropped
	// Waiting counts the messages that the table has not committed. It is nil if that cannot be found out.
	Waiting *uint64 `json:"waiting"`
}

func dropCommand(a *access.Flags) *cobra.Command {
	d := &dropping{Flags: a}
	cmd := &cobra.Command{
		Use: "drop TABLE", Short: "Removes a table from the catalog, and with --purge deletes its files.", Args: command.Arguments(1, 1),
		Long: "Removes a table from the catalog, and with --purge deletes its files and rejects.\n" +
			"Events that it has committed never land again. Later ones make a new table of the name.",
		Example: "  lakemill drop shop.orders --dry-run\n  lakemill drop shop.orders --purge --yes",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			d.table = table
			return d.run(ctx)
		}),
	}
	cmd.Flags().BoolVar(&d.purge, "purge", false, "also delete its files and rejects, or those of a table that was dropped before")
	d.safety.Declare(cmd.Flags())
	return cmd
}

func (d *dropping) run(ctx context.Context) error {
	if err := d.connect(ctx); err != nil {
		return err
	}
	plan, err := d.ask(ctx, task.Drop{Purge: d.purge, DryRun: true})
	if err != nil {
		return err
	}
	plan.Waiting = status.Waiting(ctx, d.bus, d.tables, d.table, d.settings)
	if d.JSON && d.safety.DryRun {
		return terminal.PrintJSON(plan)
	}
	d.show(plan)
	confirmed, err := d.safety.Confirm(ctx, "Drop it?")
	if !confirmed {
		return err
	}

	waiting := plan.Waiting
	if plan.TableID != "" {
		waiting = d.flush(ctx)
	}
	outcome, err := d.ask(ctx, task.Drop{TableID: plan.TableID, Purge: d.purge})
	if err != nil {
		return err
	}
	outcome.Waiting = waiting
	// The drop has ended any pause, and the other shards must hear of that.
	if err := awaitShards(ctx, d.bus, d.table, d.settings.Shards); err != nil {
		terminal.Warn("the other shards hear of the drop within a minute: " + err.Error())
	}
	return d.report(outcome)
}

func (d *dropping) connect(ctx context.Context) (err error) {
	d.bus, err = d.Bus()
	if err != nil {
		return err
	}
	d.tables, err = d.Catalog(ctx)
	if err != nil {
		return err
	}
	head, err := d.tables.Load(ctx, d.table, nil)
	if err != nil {
		return err
	}
	if !head.Exists() && head.Version == 0 {
		return access.Suggest(ctx, d.tables, d.table, fmt.Errorf("%w: %s", catalog.ErrNoTable, d.table))
	}
	d.settings, _, err = config.Shown(ctx, d.bus, d.table)
	return err
}

func (d *dropping) ask(ctx context.Context, drop task.Drop) (dropOutcome, error) {
	report, err := access.AwaitTask(ctx, d.bus, d.table, service.TableWriter, drop)
	if err != nil {
		return dropOutcome{}, err
	}
	if report.Error != "" {
		return dropOutcome{}, errors.New(report.Error)
	}
	return dropOutcome{Table: d.table, DryRun: drop.DryRun, Purge: drop.Purge, Dropped: *report.Dropped}, nil
}

// flush lets the waiting messages go with the table, and counts those that still wait.
func (d *dropping) flush(ctx context.Context) *uint64 {
	flushing, cancel := context.WithTimeout(ctx, longestLastFlush)
	defer cancel()
	if c, err := d.Client(); err == nil {
		_ = c.Flush(flushing, string(d.table)) // a table that is paused or has failed is dropped all the same
	}
	return status.Waiting(ctx, d.bus, d.tables, d.table, d.settings)
}

// show says what the drop would do. With --json that goes to standard error.
func (d *dropping) show(plan dropOutcome) {
	say := func(format string, args ...any) {
		if d.JSON {
			terminal.Warn(fmt.Sprintf(format, args...))
		} else {
			terminal.Say(format, args...)
		}
	}
	if plan.TableID == "" {
		say("%s was dropped before.", d.table)
	} else {
		say("%s would be dropped, with %s and %s.", d.table, terminal.Counted(plan.Rows, "row"), terminal.Counted(plan.Rejects, "reject"))
	}
	files := fmt.Sprintf("%s (%s)", terminal.Counted(plan.Files, "file"), terminal.Size(plan.Bytes))
	if d.purge {
		say("Its %s would be deleted.", files)
	} else {
		say("Its %s would stay in the warehouse; --purge deletes them.", files)
	}

	const fate = "Those that it can commit first go with it. If it is paused, has failed or is far behind, the rest make a new table."
	switch {
	case plan.Waiting == nil:
		say("It is not known how many messages wait for it. %s", fate)
	case *plan.Waiting > 0 && plan.TableID != "":
		say("It has %s waiting. %s", terminal.Counted(int64(*plan.Waiting), "message"), fate)
	}
	switch {
	case d.settings.Bucket != "":
		say("It mirrors the bucket %s, and is filled again unless you first unset lakemill.source.kv.", d.settings.Bucket)
	case d.settings.Postgres != "":
		say("It mirrors %s of PostgreSQL, and is loaded again for as long as postgres-source chooses that table.", d.settings.Postgres)
	default:
		say("Any later event makes a new table of this name.")
	}
}

func (d *dropping) report(outcome dropOutcome) error {
	if d.JSON {
		return terminal.PrintJSON(outcome)
	}
	if d.purge {
		terminal.Say("%s is dropped, and its files are deleted.", d.table)
	} else {
		terminal.Say("%s is dropped.", d.table)
	}
	if outcome.Left > 0 {
		terminal.Say("Not deleted: %s of a write that may be under way. A new table of the name cleans them up.",
			terminal.Counted(outcome.Left, "file"))
	}
	if outcome.Waiting != nil && *outcome.Waiting > 0 {
		terminal.Say("It had %s waiting, which will make a new table.", terminal.Counted(int64(*outcome.Waiting), "message"))
	}
	return nil
}
