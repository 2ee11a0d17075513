package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/remote"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/relocation"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

const stopServices = "stop every lakemill service that uses it, and run this again"

func relocateCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "relocate", Short: "Makes a warehouse that was copied or moved readable in its new place.", Args: command.Arguments(0, 0),
		Long: "Rewrites the paths in a warehouse that was copied or moved, so that other readers find its files in the new place.\n" +
			"It copies nothing, and never touches the old place. Stop the services first. If it is killed, run it again.",
		Example: "  lakemill relocate --warehouse s3://lake/warehouse",
		RunE:    func(cmd *cobra.Command, _ []string) error { return relocate(cmd.Context(), a) },
	}
}

func relocate(ctx context.Context, a *access.Flags) error {
	files, err := openCopy(ctx, a)
	if err != nil {
		return err
	}
	unlock, err := store.Lock(files, true)
	if err != nil {
		return fault.New(fault.Permanent, fmt.Errorf("%s: %w", files.URL(""), err), stopServices)
	}
	defer unlock()
	plan, err := relocation.Plan(ctx, files)
	if err != nil {
		return err
	}
	if err := checkStopped(ctx, a, files, plan.From()); err != nil {
		return err
	}

	outcomes, err := plan.Run(ctx)
	if err != nil {
		return fmt.Errorf("the relocation has not finished, so run it again: %w", err)
	}
	return printRelocation(a, files, outcomes)
}

// openCopy refuses a place that has no warehouse.
func openCopy(ctx context.Context, a *access.Flags) (store.Store, error) {
	if a.Warehouse == "" {
		return nil, command.Usagef("give the warehouse's new place with --warehouse")
	}
	files, _, err := a.Store()
	if err != nil {
		return nil, err
	}
	err = store.CheckFormat(ctx, files)
	if errors.Is(err, store.ErrNotFound) {
		return nil, command.Usagef("%s has no warehouse; first copy or move all of one there, with its folder _lakemill", a.Warehouse)
	}
	return files, err
}

// checkStopped refuses while a service on the bus uses the copy, or its original, which the copy would fall behind.
func checkStopped(ctx context.Context, a *access.Flags, files store.Store, oldPlaces []string) error {
	b, err := a.Bus()
	// A bus that is down is the usual case, since that of `lakemill up` stops with it. One that turns us away tells nothing.
	if err != nil && fault.ClassOf(err) == fault.Permanent && a.NATS != "" {
		return err
	}
	if err != nil {
		if _, isLocked := files.(*store.Dir); !isLocked {
			terminal.Warn("no bus answers at " + a.NATSURL() + ", so the services are taken to be stopped")
		}
		return nil
	}
	replicas, err := b.Replicas(ctx)
	if err != nil || len(replicas) == 0 {
		return err
	}
	served, err := remote.Warehouse(ctx, b)
	if err != nil {
		return err
	}
	place := strings.TrimSuffix(served.Files().URL(""), "/")
	if place == files.URL("") || slices.Contains(oldPlaces, place) {
		return fault.Permanentf(stopServices, "services on %s are using %s", a.NATSURL(), place)
	}
	return nil
}

func printRelocation(a *access.Flags, files store.Store, outcomes []relocation.Outcome) error {
	whole := true
	for _, outcome := range outcomes {
		whole = whole && outcome.Error == "" && len(outcome.Missing) == 0
		if !a.JSON {
			printRelocated(outcome)
		} else if err := terminal.PrintJSON(outcome); err != nil {
			return err
		}
	}
	if !whole {
		return fault.Permanentf("copy those files again, and run this again", "%s is not whole", files.URL(""))
	}
	if !a.JSON {
		terminal.Say("The warehouse is readable at %s.", files.URL(""))
	}
	return nil
}

func printRelocated(o relocation.Outcome) {
	const mostShown = 5
	switch {
	case o.Outside:
		terminal.Say("%s: is in an outside catalog, and its files stay where they are", o.Table)
	case o.Error != "":
		terminal.Say("%s: %s", o.Table, o.Error)
	case o.Rewritten == 0:
		terminal.Say("%s: names this place already", o.Table)
	case len(o.From) == 0:
		terminal.Say("%s: %s rewritten", o.Table, terminal.Counted(o.Rewritten, "file"))
	default:
		terminal.Say("%s: %s rewritten, from %s", o.Table, terminal.Counted(o.Rewritten, "file"), strings.Join(o.From, " and "))
	}
	if len(o.Missing) > 0 {
		shown := strings.Join(o.Missing[:min(len(o.Missing), mostShown)], ", ")
		terminal.Say("%s: lacks %s, such as %s", o.Table, terminal.Counted(int64(len(o.Missing)), "file"), shown)
	}
}
