// Command lakemill turns events on NATS JetStream into Apache Iceberg tables. It is every service and
// every client command in one binary. The files here only parse flags, wire and print.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// version is a semantic version, which the NATS service API asks for.
const version = "0.1.0"

// The exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
	exitHalted = 3
)

// usageError is a wrong call.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// quietExit ends with a status, after the command has said why.
type quietExit int

func (q quietExit) Error() string { return fmt.Sprintf("exit status %d", int(q)) }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	started := false
	root := newRoot()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		started = true
		return flagsFromEnvironment(cmd.Flags())
	}
	cmd, err := root.ExecuteContextC(ctx)
	if status, ok := errors.AsType[quietExit](err); ok || err == nil {
		return int(status)
	}
	if !started {
		err = fault.New(fault.Permanent, usageError{err}, "see `"+cmd.CommandPath()+" --help`")
	}
	for line := range strings.Lines(fault.Describe(err)) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(os.Stderr, "lakemill:", printable(line))
		}
	}
	_, wrongCall := errors.AsType[usageError](err)
	switch {
	case errors.Is(err, job.ErrHalted), errors.Is(err, client.ErrHalted):
		return exitHalted
	case wrongCall, errors.Is(err, settings.ErrInvalid), errors.Is(err, store.ErrBadLocation):
		return exitUsage
	}
	return exitFailed
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use: "lakemill", Version: version + revision(), SilenceErrors: true, SilenceUsage: true,
		Long: "lakemill turns events on NATS JetStream into Apache Iceberg tables, exactly once.\n\n" +
			"Every flag has a variable: --http-port is LAKEMILL_HTTP_PORT.\n" +
			"Exit status: 0 done, 1 failed, 2 wrong call or wrong settings, 3 job halted.",
		Example: "  lakemill up --demo\n  lakemill publish shop.orders orders.jsonl --wait\n  lakemill scan shop.orders --limit 5",
	}
	a := &access{}
	a.addFlags(root.PersistentFlags())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run", append([]*cobra.Command{upCommand(a)}, serviceCommands(a)...)},
		{"Send and follow", []*cobra.Command{publishCommand(a), flushCommand(a), watchCommand(a)}},
		{"Read", []*cobra.Command{
			tablesCommand(a), describeCommand(a), logCommand(a), scanCommand(a), rejectsCommand(a), verifyCommand(a), auditCommand(a),
		}},
		{"Operate", []*cobra.Command{statusCommand(a), configCommand(a), optimizeCommand(a), retypeCommand(a), resumeCommand(a), acceptGapCommand(a)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	addCompletions(root, a)
	return root
}

// revision is the module version that the binary was built from, in brackets, if Go knows it.
func revision() string {
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return " (" + build.Main.Version + ")"
	}
	return ""
}

// parentCommand only holds others. Without it, cobra would take a mistyped one as success.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return errors.Join(cmd.Help(), quietExit(exitUsage))
	}}
	cmd.AddCommand(children...)
	for _, child := range children {
		example, _, _ := strings.Cut(child.Example, "\n")
		cmd.Example = strings.TrimPrefix(cmd.Example+"\n"+example, "\n")
	}
	return cmd
}

func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "LAKEMILL_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && err == nil {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				err = usagef("%s: %v", name, setErr)
			}
		}
	})
	return err
}

func parseTable(text string) (events.Table, error) {
	table, err := events.ParseTable(text)
	if err != nil {
		return "", usageError{err}
	}
	return table, nil
}

// onTable makes a command's action whose first argument is a table.
func onTable(action func(ctx context.Context, table events.Table, more []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		table, err := parseTable(args[0])
		if err != nil {
			return err
		}
		return action(cmd.Context(), table, args[1:])
	}
}

// arguments checks their number, and says what is wanted. most is -1 for any.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("the call is: %s", strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		}
		return nil
	}
}
