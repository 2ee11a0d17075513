package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

// addCompletions lets the shell complete the tables that a command takes, and the settings' keys.
func addCompletions(cmd *cobra.Command, a *access.Flags) {
	for _, child := range cmd.Commands() {
		addCompletions(child, a)
	}
	// The usage line tells what the arguments are. The empty words stand for those that it lacks.
	words := append(strings.Fields(cmd.Use), "", "")
	switch {
	case strings.Trim(words[1], "[]") == "TABLE":
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 && strings.Contains(words[2], "FILE") {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completeTable(cmd, a, args), cobra.ShellCompDirectiveNoFileComp
		}
	case strings.HasPrefix(words[1], "KEY"):
		cmd.ValidArgsFunction = func(*cobra.Command, []string, string) (keys []string, _ cobra.ShellCompDirective) {
			for _, section := range settings.Registry() {
				for _, key := range section.Keys {
					start, _, _ := strings.Cut(key.Name, "<")
					keys = append(keys, start)
				}
			}
			return keys, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
	}
}

// completeTable offers nothing if lakemill does not answer at once.
func completeTable(cmd *cobra.Command, a *access.Flags, args []string) (names []string) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	if len(args) > 0 || command.FlagsFromEnvironment(cmd.Flags()) != nil {
		return nil
	}
	from, err := a.Catalog(ctx)
	if err != nil {
		return nil
	}
	tables, _ := from.Tables(ctx)
	for _, table := range tables {
		names = append(names, string(table))
	}
	return names
}
