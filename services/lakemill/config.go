package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

func configCommand(a *access) *cobra.Command {
	return parentCommand("config", "Changes the settings while running, and says why each has its value.",
		explainCommand(a),
		changeCommand(a, config.Apply, "FILE", 1, "Makes a file the settings. Keys that the last file had and this one lacks go back to their defaults.",
			"lakemill.properties --dry-run", func(args []string) ([]settings.Entry, []string, error) {
				file, err := settings.Load(args[0])
				return file.Entries, file.Warnings, err
			}),
		changeCommand(a, config.Set, "KEY=VALUE...", -1, "Sets keys, all or none.", "table.shop.orders.lakemill.commit.interval=1s", parseAssignments),
		changeCommand(a, config.Unset, "KEY...", -1, "Takes keys back to their defaults.", "lakemill.commit.interval",
			func(args []string) (entries []settings.Entry, _ []string, _ error) {
				for _, key := range args {
					entries = append(entries, settings.Entry{Key: key, Source: "config unset"})
				}
				return entries, nil, nil
			}))
}

// parseAssignments drops the keys of other systems here, so that their values never reach the bus.
func parseAssignments(args []string) (entries []settings.Entry, warnings []string, err error) {
	for i, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, nil, usagef("argument %d is not KEY=VALUE", i+1)
		}
		entries = append(entries, settings.Entry{Key: strings.TrimSpace(key), Value: value, Source: settings.SetByCommand})
	}
	entries, ignored, err := settings.Normalize(entries)
	if len(ignored) > 0 {
		warnings = append(warnings, settings.IgnoredWarning(ignored))
	}
	return entries, warnings, err
}

func changeCommand(a *access, action config.Action, args string, most int, short, example string, read func([]string) ([]settings.Entry, []string, error)) *cobra.Command {
	change := config.Change{Action: action}
	cmd := &cobra.Command{
		Use: string(action) + " " + args, Short: short, Args: arguments(1, most), Example: fmt.Sprintf("  lakemill config %s %s", action, example),
		RunE: func(cmd *cobra.Command, args []string) error {
			entries, warnings, err := read(args)
			if change.Entries = entries; err != nil {
				return err
			}
			b, err := a.bus()
			if err != nil {
				return err
			}
			// A change can take a look at every table.
			ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Minute)
			defer cancel()
			outcome, err := ask[config.Outcome](ctx, b, service.ConfigResolver, config.ChangeSubject, change)
			if err != nil {
				return err
			}
			if outcome.Refused != "" {
				return settings.Invalid("%s\nnothing was changed", outcome.Refused)
			}
			for _, warning := range append(warnings, outcome.Notices...) {
				warn("warning: " + warning)
			}
			return printOutcome(outcome, change.DryRun, a.json)
		},
	}
	cmd.Flags().BoolVar(&change.DryRun, "dry-run", false, "only print what would change")
	return cmd
}

func shownValue(value *string) string {
	if value == nil || *value == "" {
		return "(none)"
	}
	return *value
}

func printOutcome(outcome config.Outcome, dryRun, asJSON bool) error {
	if asJSON {
		return printJSON(outcome)
	}
	for _, d := range outcome.Differences {
		why := ""
		if d.Origin != settings.OriginUser {
			why = "  (" + d.Reason + ")"
		}
		say("%s: %s -> %s%s", settings.Entry{Table: d.Table, Key: d.Key}.Name(), shownValue(d.Old), shownValue(d.New), why)
	}
	switch {
	case len(outcome.Differences) == 0:
		say("No table's settings change.")
	case dryRun:
		say("This was a dry run: nothing was changed.")
	default:
		say("Revision %d holds from the next commit on.", outcome.Revision)
	}
	return nil
}

func explainCommand(a *access) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "explain TABLE", Short: "Shows each of a table's settings, where it came from, and what it replaced.", Args: arguments(1, 1),
		Example: "  lakemill config explain shop.orders\n  lakemill config explain shop.orders --config lakemill.properties",
		RunE: onTable(func(ctx context.Context, table events.Table, _ []string) error {
			explanation, err := explain(ctx, a, table, path)
			if err != nil {
				return err
			}
			if path == "" && !slices.Contains(explanation.Tables, table) {
				warnOfTypo(ctx, a, table)
			}
			for _, notice := range explanation.Notices {
				warn("warning: " + notice)
			}
			out := newGrid("KEY", "VALUE", "ORIGIN", "WHY")
			for _, line := range explanation.Lines {
				why := line.Reason
				if line.Replaced != nil {
					why += fmt.Sprintf("; replaces %s (%s)", shownValue(line.Replaced), line.ReplacedFrom)
				}
				if out.add(line.Key, shownValue(&line.Value), line.Origin, why); a.json && err == nil {
					err = printJSON(line)
				}
			}
			if a.json {
				return err
			}
			return out.flush()
		}),
	}
	cmd.Flags().StringVar(&path, "config", "", "explain this `file`, with no bus, and not the running settings")
	return cmd
}

func explain(ctx context.Context, a *access, table events.Table, path string) (config.Explanation, error) {
	if path == "" {
		b, err := a.bus()
		if err != nil {
			return config.Explanation{}, err
		}
		return ask[config.Explanation](ctx, b, service.ConfigResolver, config.ExplainSubject, config.Query{Table: table})
	}
	file, err := settings.Load(path)
	if err == nil {
		_, err = settings.Check(file.Entries)
	}
	if err != nil {
		return config.Explanation{}, err
	}
	resolved, err := settings.Resolve(file.Entries, table)
	if err != nil {
		return config.Explanation{}, err
	}
	return config.Explanation{Lines: resolved.Lines, Notices: append(file.Warnings, resolved.Notices...)}, nil
}
