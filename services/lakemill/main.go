// Command lakemill turns events on NATS JetStream into Apache Iceberg tables. It is every service and
// every client command in one binary. The packages under cli only parse flags, wire and print.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	_ "time/tzdata" // TZ and the time zones of expressions then work on a machine that has no zone files

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/operate"
	"github.com/lakemill/lakemill/services/lakemill/cli/read"
	"github.com/lakemill/lakemill/services/lakemill/cli/send"
	"github.com/lakemill/lakemill/services/lakemill/cli/serve"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	// An error that comes before the command has started is cobra's, about the call itself.
	started := false
	root := newRoot()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		started = true
		return command.FlagsFromEnvironment(cmd.Flags())
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[command.QuietExit](err); ok {
		return int(status)
	}
	if !started {
		err = fault.New(fault.Permanent, command.WrongCall(err), "see `"+cmd.CommandPath()+" --help`")
	}
	printError(err)
	return command.ExitStatus(err)
}

func printError(err error) {
	for line := range strings.Lines(fault.Describe(err)) {
		line = strings.TrimSpace(line)
		if line != "" {
			terminal.Warn(line)
		}
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use: "lakemill", Version: command.Version + revision(), SilenceErrors: true, SilenceUsage: true,
		Long: "lakemill turns events on NATS JetStream into Apache Iceberg tables, exactly once.\n\n" +
			"Every flag has a variable: --http-port is LAKEMILL_HTTP_PORT.\n" +
			"Exit status: 0 done, 1 failed, 2 wrong call or wrong settings, 3 job halted, 4 changes gone.",
		Example: "  lakemill up --demo\n  lakemill publish shop.orders orders.jsonl --wait\n  lakemill scan shop.orders --limit 5",
	}
	a := &access.Flags{}
	a.Declare(root.PersistentFlags())
	addGroup(root, "Run", serve.Commands(a))
	addGroup(root, "Send and follow", send.Commands(a))
	addGroup(root, "Read", read.Commands(a))
	addGroup(root, "Operate", operate.Commands(a))
	addCompletions(root, a)
	return root
}

func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// revision is the module version that the binary was built from, in brackets, if Go knows it.
func revision() string {
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return " (" + build.Main.Version + ")"
	}
	return ""
}
