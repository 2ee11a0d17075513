package operate

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func explainCommand(a *access.Flags) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "explain TABLE", Short: "Shows each of a table's settings, where it came from, and what it replaced.",
		Args: command.Arguments(1, 1),
		Example: "  lakemill config explain shop.orders\n  lakemill config explain 'shop.*'\n" +
			"  lakemill config explain shop.orders --config lakemill.properties",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			table, err := settings.ParseScope(args[0])
			if err != nil {
				return command.WrongCall(err)
			}
			explanation, err := explain(ctx, a, table, path)
			if err != nil {
				return err
			}
			if path == "" && !settings.IsNamespace(table) && !slices.Contains(explanation.Tables, table) {
				access.WarnOfTypo(ctx, a, table)
			}
			for _, notice := range explanation.Notices {
				terminal.Warn("warning: " + notice)
			}
			return printLines(explanation.Lines, a.JSON)
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "explain this `file`, with no bus, and not the running settings")
	return cmd
}

func printLines(lines []settings.Line, asJSON bool) error {
	if asJSON {
		for _, line := range lines {
			if err := terminal.PrintJSON(line); err != nil {
				return err
			}
		}
		return nil
	}
	out := terminal.NewGrid("KEY", "VALUE", "ORIGIN", "WHY")
	for _, line := range lines {
		why := line.Reason
		if line.Replaced != nil {
			why += fmt.Sprintf("; replaces %s (%s)", shownValue(line.Replaced), line.ReplacedFrom)
		}
		out.Add(line.Key, shownValue(&line.Value), line.Origin, why)
	}
	return out.Flush()
}

// explain asks config-resolver or, given the path of a settings file, resolves that file here.
func explain(ctx context.Context, a *access.Flags, table events.Table, path string) (config.Explanation, error) {
	if path == "" {
		b, err := a.Bus()
		if err != nil {
			return config.Explanation{}, err
		}
		return access.Ask[config.Explanation](ctx, b, service.ConfigResolver, config.ExplainSubject, config.Query{Table: table})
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
