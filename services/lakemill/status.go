package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func statusCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Shows each table's state and lag; exits 3 while the job is halted.", Args: arguments(0, 0),
		Example: "  lakemill status",
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := gatherStatus(cmd.Context(), a)
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(report)
			} else {
				err = printStatus(report)
			}
			if report.Halted {
				return errors.Join(err, quietExit(exitHalted))
			}
			return err
		},
	}
}

// gatherStatus makes do with the bus or the warehouse alone, since a halt can end every service.
func gatherStatus(ctx context.Context, a *access) (*status.Report, error) {
	// With only --warehouse, a bus at the default address may well be another job's.
	var b *bus.Bus
	busErr := errors.New("no --nats was given")
	if a.nats != "" || a.warehouse == "" {
		b, busErr = a.bus()
	}
	files, filesErr := a.catalog(ctx)
	if filesErr != nil && (b == nil || a.warehouse != "") {
		return nil, filesErr
	}
	report, err := status.Gather(ctx, b, files)
	if missing := cmp.Or(busErr, filesErr); err == nil && missing != nil {
		report.Warnings = append(report.Warnings, "the lag is not known: "+fault.Describe(missing))
	}
	return report, err
}

func printStatus(r *status.Report) error {
	if r.Halted {
		fmt.Println(paint(red, "The job is halted: "+r.Reason))
		say("Mend that, start lakemill if it has stopped, and run `lakemill resume`.")
	} else {
		say("The job is not halted.")
	}
	var running []string
	for _, name := range slices.Sorted(maps.Keys(r.Services)) {
		if r.Services[name] > 0 {
			running = append(running, fmt.Sprintf("%s ×%d", name, r.Services[name]))
		}
	}
	if len(running) > 0 {
		say("Running: %s", strings.Join(running, ", "))
	}
	if len(r.Missing) > 0 {
		say("Missing: %s. Start each by its name, or all with `lakemill up`.", strings.Join(r.Missing, ", "))
	}
	fmt.Println()
	out := newGrid()
	out.addPainted("", "TABLE", "STATE", "LAG", "ROWS", "REJECTS", "LAST COMMIT")
	var notes []string
	for _, t := range r.Tables {
		lag := "?"
		if t.Lag != nil {
			lag = humanize.Comma(int64(*t.Lag))
		}
		out.addPainted(map[string]colour{status.OK: green, status.Retrying: yellow, status.Failed: red}[t.State],
			string(t.Table), t.State, lag, humanize.Comma(t.Rows), humanize.Comma(t.Rejects), ago(t.LastCommit))
		if t.Error != "" {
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
			counted(int64(r.Unclaimed[subject]), "message"), subject))
	}
	err := out.flush()
	if notes = append(notes, r.Warnings...); len(notes) > 0 {
		fmt.Println()
	}
	for _, note := range notes {
		say("%s", note)
	}
	return err
}
