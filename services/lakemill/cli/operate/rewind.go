package operate

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/safety"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// rewindFlags are those of `lakemill rewind`.
type rewindFlags struct {
	safety.Flags
	to    string
	force bool
}

func rewindCommand(a *access.Flags) *cobra.Command {
	var flags rewindFlags
	cmd := &cobra.Command{
		Use: "rewind TABLE --to SNAPSHOT|TIME", Short: "Takes a table back, so that the events since then land again.",
		Args: command.Arguments(1, 1),
		Long: "Takes a table's rows, columns, rejects and stream position back to an earlier commit. The events since\n" +
			"then land again under today's settings. It is refused if the stream no longer has them all.",
		Example: "  lakemill rewind shop.orders --to '2026-03-01 14:05:00' --dry-run\n" +
			"  lakemill rewind shop.orders --to 4316812790233214571 --yes",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			return flags.run(ctx, a, table)
		}),
	}
	cmd.Flags().StringVar(&flags.to, "to", "", "a `snapshot` id as the command log lists them, or a time for the last commit up to it")
	cmd.Flags().BoolVar(&flags.force, "force", false, "also undo changes that did not come from the stream, and lose them")
	flags.Declare(cmd.Flags())
	return cmd
}

// parseRewindTarget reads a snapshot's id or a time. A time with no zone is local, as in `lakemill log`.
func parseRewindTarget(text string) (task.Rewind, error) {
	if id, err := strconv.ParseInt(text, 10, 64); err == nil && id != 0 {
		return task.Rewind{Snapshot: id}, nil
	}
	at, isTime := command.ParseTime(text)
	if isTime && at.After(time.Now()) {
		return task.Rewind{}, command.Usagef("--to %s is in the future; a time with no zone is local", text)
	}
	if isTime {
		return task.Rewind{Time: at}, nil
	}
	return task.Rewind{}, command.Usagef("--to takes a snapshot id from `lakemill log`, or a time such as 2026-03-01T14:05:00Z "+
		"or '2026-03-01 14:05:00', and not %q", text)
}

func (f *rewindFlags) run(ctx context.Context, a *access.Flags, table events.Table) error {
	request, err := parseRewindTarget(f.to)
	if err != nil {
		return err
	}
	request.DryRun = true
	planned, err := askForRewind(ctx, a, table, request)
	if err != nil {
		return err
	}
	nothingToDo := planned.Undone.Commits == 0
	if a.JSON && (f.DryRun || nothingToDo) {
		return terminal.PrintJSON(planned)
	}
	if nothingToDo {
		terminal.Say("%s has had no commit since #%d, so there is nothing to undo", table, planned.Undone.ToSequenceNumber)
		return nil
	}
	for _, line := range describeRewind(table, planned) {
		if a.JSON {
			terminal.Warn(line)
		} else {
			terminal.Say("%s", line)
		}
	}
	if len(planned.Losses) > 0 && !f.force && !f.DryRun {
		losses := strings.Join(planned.Losses, " and ")
		return fmt.Errorf("nothing was changed, since the rewind would undo %s; add --force to lose that", losses)
	}
	confirmed, err := f.Confirm(ctx, "Rewind it?")
	if !confirmed {
		return err
	}

	// The target is the one that was shown, whatever has been committed since.
	snapshot, err := strconv.ParseInt(planned.Undone.ToSnapshotID, 10, 64)
	if err != nil {
		return err
	}
	done, err := askForRewind(ctx, a, table, task.Rewind{Snapshot: snapshot, Force: f.force})
	if err != nil {
		return err
	}
	if done.ToTime.IsZero() {
		// A writer that has taken the task up after its commit knows only what the snapshot says.
		planned.Undone = done.Undone
		planned.SnapshotID = done.SnapshotID
		done = planned
	}
	if a.JSON {
		return terminal.PrintJSON(done)
	}
	terminal.Say("%s is back at #%d, with %s undone; the events since then land again", table, done.Undone.ToSequenceNumber,
		terminal.Counted(done.Undone.Commits, "commit"))
	return nil
}

func askForRewind(ctx context.Context, a *access.Flags, table events.Table, request task.Rewind) (*task.Rewound, error) {
	report, err := access.RunTask(ctx, a, table, service.TableWriter, request)
	switch {
	case err != nil:
		return nil, err
	case report.Error != "":
		return nil, errors.New(report.Error)
	case report.Rewound == nil:
		return nil, errors.New("table-writer has not said what the rewind does")
	}
	return report.Rewound, nil
}

func describeRewind(table events.Table, r *task.Rewound) []string {
	undone := r.Undone
	lines := []string{
		fmt.Sprintf("%s goes back to #%d of %s (snapshot %s), with %s and %s", table, undone.ToSequenceNumber,
			r.ToTime.Local().Format(time.DateTime), undone.ToSnapshotID,
			terminal.Counted(r.Rows, "row"), terminal.Counted(r.Rejects, "reject")),
		fmt.Sprintf("  undone: %s with %s", terminal.Counted(undone.Commits, "commit"), terminal.Counted(undone.AddedRows, "row")),
		"  read again under today's settings: " + terminal.Counted(int64(r.Messages-r.Unread), "message"),
	}
	if r.Unread > 0 {
		lines = append(lines, "  not read again until the settings name their subjects: "+terminal.Counted(int64(r.Unread), "message"))
	}
	if r.ChangesColumns {
		lines = append(lines, "  the columns go back too")
	}
	if r.UndoesExpiry {
		lines = append(lines, "  expired rows come back, until data expiry next runs")
	}
	for _, loss := range r.Losses {
		lines = append(lines, "  lost, so it needs --force: "+loss)
	}
	return lines
}
