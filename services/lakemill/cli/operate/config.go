package operate

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func configCommand(a *access.Flags) *cobra.Command {
	apply := changeCommand(a, config.Apply, readFile, &cobra.Command{
		Use: "apply FILE", Args: command.Arguments(1, 1),
		Short:   "Makes a file the settings. Keys that the last file had and this one lacks go back to their defaults.",
		Example: "  lakemill config apply lakemill.properties --dry-run",
	})
	set := changeCommand(a, config.Set, parseAssignments, &cobra.Command{
		Use: "set KEY=VALUE...", Short: "Sets keys, all or none.", Args: command.Arguments(1, -1),
		Example: "  lakemill config set table.shop.orders.lakemill.commit.interval=1s",
	})
	unset := changeCommand(a, config.Unset, parseKeys, &cobra.Command{
		Use: "unset KEY...", Short: "Takes keys back to their defaults.", Args: command.Arguments(1, -1),
		Example: "  lakemill config unset lakemill.commit.interval",
	})
	return command.Parent("config", "Changes the settings while running, and says why each has its value.",
		explainCommand(a), apply, set, unset)
}

// entryReader turns a command's arguments into entries.
type entryReader func(args []string) (entries []settings.Entry, warnings []string, err error)

func readFile(args []string) (entries []settings.Entry, warnings []string, err error) {
	file, err := settings.Load(args[0])
	return file.Entries, file.Warnings, err
}

func parseKeys(args []string) (entries []settings.Entry, warnings []string, err error) {
	for _, key := range args {
		entries = append(entries, settings.Entry{Key: key, Source: "config unset"})
	}
	return entries, nil, nil
}

// parseAssignments drops the keys of other systems here, so that their values never reach the bus.
func parseAssignments(args []string) (entries []settings.Entry, warnings []string, err error) {
	for i, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, nil, command.Usagef("argument %d is not KEY=VALUE", i+1)
		}
		entries = append(entries, settings.Entry{Key: strings.TrimSpace(key), Value: value, Source: settings.SetByCommand})
	}
	if err := settings.ReadSchemas(entries, "."); err != nil {
		return nil, nil, err
	}
	entries, ignored, err := settings.Normalize(entries)
	if len(ignored) > 0 {
		warnings = append(warnings, settings.IgnoredWarning(ignored))
	}
	return entries, warnings, err
}

// changeCommand makes cmd send config-resolver a change with the entries that its arguments give.
func changeCommand(a *access.Flags, action config.Action, read entryReader, cmd *cobra.Command) *cobra.Command {
	change := config.Change{Action: action}
	cmd.Flags().BoolVar(&change.DryRun, "dry-run", false, "only print what would change")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		entries, warnings, err := read(args)
		if err != nil {
			return err
		}
		change.Entries = entries
		b, err := a.Bus()
		if err != nil {
			return err
		}
		// config-resolver may have to load every table to judge a change.
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Minute)
		defer cancel()
		outcome, err := access.Ask[config.Outcome](ctx, b, service.ConfigResolver, config.ChangeSubject, change)
		if err != nil {
			return err
		}
		if outcome.Refused != "" {
			return settings.Invalid("%s\nnothing was changed", outcome.Refused)
		}
		for _, warning := range append(warnings, outcome.Notices...) {
			terminal.Warn("warning: " + warning)
		}
		return printOutcome(outcome, change.DryRun, a.JSON)
	}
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
		return terminal.PrintJSON(outcome)
	}
	for _, d := range outcome.Differences {
		why := ""
		if d.Origin != settings.OriginUser {
			why = "  (" + d.Reason + ")"
		}
		terminal.Say("%s: %s -> %s%s", settings.Entry{Table: d.Table, Key: d.Key}.Name(), shownValue(d.Old), shownValue(d.New), why)
	}
	switch {
	case len(outcome.Differences) == 0:
		terminal.Say("No table's settings change.")
	case dryRun:
		terminal.Say("This was a dry run: nothing was changed.")
	default:
		terminal.Say("Revision %d holds from the next commit on.", outcome.Revision)
	}
	return nil
}
