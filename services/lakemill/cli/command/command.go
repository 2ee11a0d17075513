// Package command has what every command shares: checks of its arguments, flags from the environment, and exit statuses.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/events"
)

// Version is a semantic version, which the NATS service API asks for.
const Version = "0.2.0"

// Parent makes a command that only holds others. Called by itself it prints its help and exits with status 2,
// where cobra would take a mistyped subcommand as success.
func Parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return errors.Join(cmd.Help(), QuietExit(exitUsage))
	}}
	cmd.AddCommand(children...)
	for _, child := range children {
		example, _, _ := strings.Cut(child.Example, "\n")
		cmd.Example = strings.TrimPrefix(cmd.Example+"\n"+example, "\n")
	}
	return cmd
}

// FlagsFromEnvironment gives each flag that the call leaves out the value of its LAKEMILL_ variable.
func FlagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableOf(flag.Name)
		value := os.Getenv(name)
		if value == "" || flag.Changed || err != nil {
			return
		}
		if setErr := flags.Set(flag.Name, value); setErr != nil {
			err = Usagef("%s: %v", name, setErr)
		}
	})
	return err
}

func variableOf(flag string) string {
	return "LAKEMILL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// OnCommandLine reports whether a flag was given, and its variable is not set.
func OnCommandLine(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && os.Getenv(variableOf(name)) == ""
}

// ParseTable reads an argument that names a table.
func ParseTable(text string) (events.Table, error) {
	table, err := events.ParseTable(text)
	if err != nil {
		return "", WrongCall(err)
	}
	return table, nil
}

// OnTable makes a command's action whose first argument is a table.
func OnTable(action func(ctx context.Context, table events.Table, more []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		table, err := ParseTable(args[0])
		if err != nil {
			// The table may have been left out, as in `publish Orders.csv`.
			return fmt.Errorf("%w; the call is: %s", err, callOf(cmd))
		}
		return action(cmd.Context(), table, args[1:])
	}
}

// Arguments checks the number of a command's arguments, and shows the right call. most is -1 for any number.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("the call is: %s", callOf(cmd))
		}
		return nil
	}
}

func callOf(cmd *cobra.Command) string {
	return strings.TrimSuffix(cmd.UseLine(), " [flags]")
}

// CompleteWith lets the shell offer a flag's choices.
func CompleteWith(cmd *cobra.Command, flag string, choices ...string) {
	// This fails only for a flag that the command does not have.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
