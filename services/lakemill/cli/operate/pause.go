package operate

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func pauseCommand(a *access.Flags) *cobra.Command {
	var isNew bool
	cmd := &cobra.Command{
		Use: "pause TABLE", Short: "Stops a table from taking events until `lakemill resume TABLE`.", Args: command.Arguments(1, 1),
		Long: "Stops a table from taking events, which wait on the stream until `lakemill resume TABLE`.\n" +
			"The pause is stored, and is no failure. Maintenance and commands such as retype still work on the table.",
		Example: "  lakemill pause shop.orders",
		RunE: command.OnTable(func(ctx context.Context, table events.Table, _ []string) error {
			reply, err := setPaused(ctx, a, table, pause.Request{Paused: new(true), New: isNew})
			switch {
			case err != nil:
				return err
			case a.JSON:
				return terminal.PrintJSON(map[string]any{"table": table, "paused": true, "changed": reply.Changed})
			case reply.Changed:
				terminal.Say("%s is paused; %s", table, pause.Hint(table))
			default:
				terminal.Say("%s was paused already; %s", table, pause.Hint(table))
			}
			if reply.OwnStream {
				terminal.Say("It reads a stream of yours. What that drops meanwhile is a gap, which fails the table when it resumes.")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&isNew, "new", false, "pause a table that has had no event yet")
	return cmd
}

func resumeTable(ctx context.Context, a *access.Flags, table events.Table) error {
	reply, err := setPaused(ctx, a, table, pause.Request{Paused: new(false)})
	switch {
	case err != nil:
		return err
	case a.JSON:
		return terminal.PrintJSON(map[string]any{"table": table, "paused": false, "changed": reply.Changed})
	case reply.Changed:
		terminal.Say("%s goes on.", table)
	default:
		terminal.Say("%s is not paused. To lift a halt of the job, run `lakemill resume` with no table.", table)
	}
	return nil
}

// setPaused stores a table's state, and returns once each of its shards follows that.
func setPaused(ctx context.Context, a *access.Flags, table events.Table, request pause.Request) (pause.Reply, error) {
	b, err := a.Bus()
	if err != nil {
		return pause.Reply{}, err
	}
	stored, err := access.Ask[pause.Reply](ctx, b, service.TableWriter, pause.Subject(table), request)
	if err != nil {
		return stored, err
	}
	if stored.Unknown {
		return stored, noTableToPause(ctx, a, table, *request.Paused)
	}
	if err := awaitShards(ctx, b, table, stored.Shards); err != nil {
		return stored, fmt.Errorf("the state of %s is stored, but a writer has not confirmed it: %w", table, err)
	}
	return stored, nil
}

// awaitShards has every replica read the stored state, and waits for the shards that still commit.
func awaitShards(ctx context.Context, b *bus.Bus, table events.Table, shards int) error {
	told := false
	for shard := 0; shard < max(shards, 1); {
		reply, err := access.Ask[pause.Reply](ctx, b, service.TableWriter, pause.Subject(table), pause.Request{Shard: shard})
		switch {
		case err != nil:
			return err
		case !reply.Busy:
			shard++
		case !told:
			terminal.Warn("waiting for the commit that is under way")
			told = true
		}
	}
	return nil
}

func noTableToPause(ctx context.Context, a *access.Flags, table events.Table, pausing bool) error {
	err := fmt.Errorf("%w: %s", catalog.ErrNoTable, table)
	if pausing {
		err = fmt.Errorf("%w (to pause it before its first event, add --new)", err)
	}
	tables, catalogErr := a.Catalog(ctx)
	if catalogErr != nil {
		return fault.New(fault.Permanent, err, "")
	}
	return access.Suggest(ctx, tables, table, err)
}
