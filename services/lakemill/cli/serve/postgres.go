package serve

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/safety"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	postgressource "github.com/lakemill/lakemill/services/postgres-source"
)

// addSlotFlags adds the flags that name a slot and its publication.
func addSlotFlags(flags *pflag.FlagSet, options *postgressource.Options) {
	flags.StringVar(&options.URL, "postgres", "",
		"the `URL` of a PostgreSQL database to mirror; with a password, better given as LAKEMILL_POSTGRES")
	flags.StringVar(&options.Slot, "postgres-slot", "", "the `name` of the replication slot (default "+postgressource.DefaultSlot+")")
	flags.StringVar(&options.Publication, "postgres-publication", "", "the `name` of the publication (default that of the slot)")
}

// postgresDefinition builds a service that cannot run unless --postgres is given.
func postgresDefinition() definition {
	var options postgressource.Options
	return definition{
		func(flags *pflag.FlagSet) {
			addSlotFlags(flags, &options)
			flags.StringSliceVar(&options.Tables, "postgres-tables", nil, "the `tables` to mirror, as in orders,sales.* (default all)")
			flags.StringSliceVar(&options.Namespaces, "postgres-namespace", nil,
				"the `namespace` for the schema public, or SCHEMA=NAMESPACE for any (default the schema's name)")
		},
		func() (service.Service, error) {
			hasDetails := options.Slot != "" || options.Publication != "" || len(options.Tables) > 0 || len(options.Namespaces) > 0
			if options.URL == "" && hasDetails {
				return service.Service{}, command.Usagef("the --postgres-… flags have no effect without --postgres URL")
			}
			if options.URL == "" {
				return postgressource.Unconfigured, nil
			}
			s, err := postgressource.New(options)
			if err != nil {
				return s, command.WrongCall(err)
			}
			return s, nil
		},
	}
}

func dropSlotCommand(a *access.Flags) *cobra.Command {
	var options postgressource.Options
	var guard safety.Flags
	cmd := &cobra.Command{
		Use: "drop-slot", Short: "Removes lakemill's replication slot from PostgreSQL.", Args: command.Arguments(0, 0),
		Long: "Removes the replication slot from PostgreSQL, which then frees the log that it has kept, and the publications\n" +
			"that lakemill has made. The mirrors stay as they are. With a new slot, each is loaded again.",
		Example: "  lakemill drop-slot --postgres postgres://lakemill@db.example.com/shop --yes",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.URL == "" {
				return command.Usagef("drop-slot needs --postgres URL")
			}
			if err := options.Check(); err != nil {
				return command.WrongCall(err)
			}
			return dropSlot(cmd.Context(), options, guard, a.JSON)
		},
	}
	addSlotFlags(cmd.Flags(), &options)
	guard.Declare(cmd.Flags())
	return cmd
}

func dropSlot(ctx context.Context, options postgressource.Options, guard safety.Flags, asJSON bool) error {
	removal, err := postgressource.PlanRemoval(ctx, options)
	if err != nil {
		return err
	}
	defer removal.Close()
	if !asJSON {
		showRemoval(removal)
	}

	isConfirmed := false
	if removal.Slot != "" || len(removal.Publications) > 0 {
		isConfirmed, err = guard.Confirm(ctx, "Remove them?")
		if err != nil {
			return err
		}
	}
	if isConfirmed {
		if err := removal.Do(ctx); err != nil {
			return err
		}
	}
	if asJSON {
		return terminal.PrintJSON(struct {
			*postgressource.Removal
			Removed bool `json:"removed"`
		}{removal, isConfirmed})
	}
	if isConfirmed {
		terminal.Say("Removed. The mirrors stay as they are, and get no more changes.")
	}
	return nil
}

func showRemoval(removal *postgressource.Removal) {
	if removal.Slot == "" {
		terminal.Say("%s has no such slot.", removal.Database)
	} else {
		terminal.Say("%s has the slot %s, for which it keeps %s of its log.", removal.Database, removal.Slot, terminal.Size(removal.HeldBytes))
	}
	if len(removal.Publications) > 0 {
		terminal.Say("lakemill has made the publications %s.", strings.Join(removal.Publications, " and "))
	}
}
