package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// healthcheckTimeout is longer than /readyz takes to give up, so that its reason arrives, and shorter than the image's timeout.
const healthcheckTimeout = 4 * time.Second

// healthcheck asks one process whether it is ready, or only whether it is alive.
type healthcheck struct {
	*access.Flags
	host string
	port int
	live bool
}

func healthcheckCommand(a *access.Flags) *cobra.Command {
	h := &healthcheck{Flags: a}
	cmd := &cobra.Command{
		Use: "healthcheck", Short: "Tells whether one running process is ready, as a container's health check.", Args: command.Arguments(0, 0),
		Long: "Asks `up` or one service for /readyz, and exits with status 0 if it is ready and 1 if not.\n" +
			"It needs no token, and uses HTTPS if the process does.\n\n" +
			"A process stays ready while the job is halted or a table has failed, since no restart would mend those.\n" +
			"`lakemill status` tells how the job is.",
		Example: "  lakemill healthcheck\n  lakemill healthcheck --live --http-port 8182",
		RunE:    func(cmd *cobra.Command, _ []string) error { return h.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&h.host, "http-host", "127.0.0.1", "the `address` that the process serves HTTP on")
	flags.IntVar(&h.port, "http-port", 8181, "the process's HTTP port")
	flags.BoolVar(&h.live, "live", false, "ask for /healthz, which also passes while the bus or the warehouse is away")
	return cmd
}

func (h *healthcheck) run(ctx context.Context) error {
	if h.port < 1 || h.port > 65535 {
		return command.Usagef("--http-port takes 1 to 65535 here; give the process a fixed port, and this command the same")
	}
	path, state := web.ReadyPath, "ready"
	if h.live {
		path, state = web.LivePath, "alive"
	}
	ctx, cancel := context.WithTimeout(ctx, healthcheckTimeout)
	defer cancel()
	if err := web.Probe(ctx, h.host, h.port, path); err != nil {
		return h.explain(err)
	}
	if h.JSON {
		return terminal.PrintJSON(map[string]string{"state": state})
	}
	fmt.Println(state)
	return nil
}

func (h *healthcheck) explain(err error) error {
	const samePort = "give the process and this command the same port; in a container, set LAKEMILL_HTTP_PORT in place of --http-port"
	refusal, answered := errors.AsType[web.Refusal](err)
	switch {
	case answered && refusal.Status == http.StatusServiceUnavailable:
		return fmt.Errorf("not ready: %s", refusal.Text)
	case answered:
		return fault.Permanentf(samePort, "port %d does not answer as lakemill does: %w", h.port, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer on port %d within %s", h.port, healthcheckTimeout)
	}
	return fault.Permanentf("if the process is running, "+samePort, "no answer on port %d: %w", h.port, err)
}
