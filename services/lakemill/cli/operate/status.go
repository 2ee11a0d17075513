package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func statusCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Shows each table's state and lag; exits 3 while the job is halted.", Args: command.Arguments(0, 0),
		Example: "  lakemill status",
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := gatherStatus(cmd.Context(), a)
			if err != nil {
				return err
			}
			if a.JSON {
				err = terminal.PrintJSON(report)
			} else {
				err = printStatus(report)
			}
			if report.Halted {
				return errors.Join(err, command.QuietExit(command.ExitHalted))
			}
			return err
		},
	}
}

// gatherStatus makes do with the bus or the warehouse alone, since a halt can end every service.
func gatherStatus(ctx context.Context, a *access.Flags) (*status.Report, error) {
	var b *bus.Bus
	busErr := errors.New("no --nats was given")
	if a.MayUseBus() {
		b, busErr = a.Bus()
	}
	files, filesErr := a.Catalog(ctx)
	if filesErr != nil && (b == nil || a.Warehouse != "") {
		return nil, filesErr
	}
	report, err := status.Gather(ctx, b, files)
	if missing := cmp.Or(busErr, filesErr); err == nil && missing != nil {
		report.Warnings = append(report.Warnings, "the tables' states and lag are not known: "+fault.Describe(missing))
	}
	return report, err
}

func printStatus(r *status.Report) error {
	printJob(r)
	for _, source := range r.Postgres {
		printSource(source)
	}
	fmt.Println()
	err := printTables(r.Tables)
	notes := statusNotes(r)
	if len(notes) > 0 {
		fmt.Println()
	}
	for _, note := range notes {
		terminal.Say("%s", note)
	}
	return err
}

// printJob says whether the job is halted, and which services run.
func printJob(r *status.Report) {
	if r.Halted {
		fmt.Println(terminal.Paint(terminal.Red, "The job is halted: "+r.Reason))
		terminal.Say("Mend that, start lakemill if it has stopped, and run `lakemill resume`.")
	} else {
		terminal.Say("The job is not halted.")
	}
	var running []string
	for _, name := range slices.Sorted(maps.Keys(r.Services)) {
		if r.Services[name] > 0 {
			running = append(running, fmt.Sprintf("%s ×%d", name, r.Services[name]))
		}
	}
	if len(running) > 0 {
		terminal.Say("Running: %s", strings.Join(running, ", "))
	}
	if len(r.Missing) > 0 {
		terminal.Say("Missing: %s. Start each by its name, or all with `lakemill up`.", strings.Join(r.Missing, ", "))
	}
}

func printTables(tables []status.Table) error {
	colours := map[string]terminal.Colour{
		status.OK: terminal.Green, status.Retrying: terminal.Yellow, status.Paused: terminal.Yellow, status.Failed: terminal.Red,
		status.Loading: terminal.Yellow, status.Differs: terminal.Yellow,
		status.Unknown: terminal.Yellow, status.Rejecting: terminal.Yellow, status.Detached: terminal.Yellow,
	}
	out := terminal.NewGrid()
	out.AddPainted("", "TABLE", "STATE", "LAG", "ROWS", "REJECTS", "LAST COMMIT", "COMPLETE THROUGH")
	for _, t := range tables {
		lastCommit := terminal.Ago(t.LastCommit)
		if t.LastCommit == nil && t.Rows == nil {
			lastCommit = notKnown
		}
		complete := notKnown
		if t.CompleteThrough != nil {
			complete = t.CompleteThrough.Local().Format(time.DateTime)
		}
		out.AddPainted(colours[t.State], string(t.Table), t.State, shownCount(t.Lag), shownCount(t.Rows), shownCount(t.Rejects),
			lastCommit, complete)
	}
	return out.Flush()
}

// notKnown stands for a value that status could not find out.
const notKnown = "?"

func shownCount[N int64 | uint64](count *N) string {
	if count == nil {
		return notKnown
	}
	return humanize.Comma(int64(*count))
}

// statusNotes are the lines below the tables: errors with their hints, and warnings.
func statusNotes(r *status.Report) (notes []string) {
	for _, t := range r.Tables {
		if t.Error != "" && !hasProblemOfSource(t, r.Postgres) {
			notes = append(notes, fmt.Sprintf("%s: %s", t.Table, t.Error), "  What to do: "+t.Hint)
		}
		if t.Upkeep != "" {
			notes = append(notes, fmt.Sprintf("%s: upkeep, which does not count against the table: %s", t.Table, t.Upkeep))
		}
		for _, notice := range t.Notices {
			notes = append(notes, fmt.Sprintf("%s: %s", t.Table, notice))
		}
	}
	for _, subject := range slices.Sorted(maps.Keys(r.Unclaimed)) {
		notes = append(notes, fmt.Sprintf("No table takes %s on %s. Publish to lakemill.ingest.NAMESPACE.TABLE, each of a-z, 0-9, _ and -.",
			terminal.Counted(int64(r.Unclaimed[subject]), "message"), subject))
	}
	return append(notes, r.Warnings...)
}
