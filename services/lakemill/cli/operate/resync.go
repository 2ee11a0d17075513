package operate

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func resyncCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "resync TABLE", Short: "Loads a mirror again from PostgreSQL, and waits for that.", Args: command.Arguments(1, 1),
		Long: "Loads a mirror again from PostgreSQL, and waits for that. Readers see the old rows until the new ones are whole.\n" +
			"The load goes on if this command is ended, and `lakemill status` shows how far it is.",
		Example: "  lakemill resync public.orders",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			c, err := a.Client()
			if err != nil {
				return err
			}
			if err := requestResync(ctx, a, table); err != nil {
				return err
			}
			if err := c.Flush(ctx, string(table)); err != nil {
				return fmt.Errorf("the load of %s is stored as due, but has not ended: %w", table, err)
			}
			if a.JSON {
				return terminal.PrintJSON(map[string]any{"table": table, "loaded": true})
			}
			terminal.Say("%s is loaded again.", table)
			return nil
		}),
	}
}

// requestResync returns once postgres-source has stored the request.
func requestResync(ctx context.Context, a *access.Flags, table events.Table) error {
	b, err := a.Bus()
	if err != nil {
		return err
	}
	if phase := job.Announced(ctx, b); phase.Halted {
		return fmt.Errorf("%w: %s", job.ErrHalted, phase.Reason)
	}
	settings, _, err := config.Shown(ctx, b, table)
	if err != nil {
		return err
	}
	// A table that lakemill lacks may have just been made in PostgreSQL.
	var notFound error
	ask := access.Ask[pgsource.ResyncReply]
	if settings.Postgres == "" {
		_, notFound = a.Table(ctx, table)
		if notFound == nil {
			return fault.Permanentf("`lakemill status` lists the mirrors", "%s mirrors no table of PostgreSQL", table)
		}
		// It is more likely a misspelled name, which should not wait for repeats.
		ask = bus.Ask[pgsource.ResyncReply]
	}

	request := pgsource.ResyncRequest{Table: table}
	reply, err := ask(ctx, b, service.PostgresSource, pgsource.ResyncSubject, request)
	switch {
	case err != nil && notFound != nil:
		return notFound
	case errors.Is(err, bus.ErrNoAnswer):
		return fault.Permanentf("start one whose --postgres and --postgres-tables take in that table",
			"no postgres-source answers for %s", settings.Postgres)
	case err != nil:
		return err
	case reply.Problem != nil:
		return fault.Permanentf(reply.Problem.Hint, "%s cannot be loaded: %s", table, reply.Problem.Text)
	}
	return nil
}
