package read

import (
	"context"
	"strings"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// printSnippet prints how to query a table from an engine.
func printSnippet(ctx context.Context, a *access.Flags, table *catalog.Table, d describe.Description, engine string) error {
	place, err := findPlace(ctx, a)
	if err != nil {
		return err
	}
	r, err := snippet.For(engine, place, table, d)
	if err != nil {
		return err
	} else if a.JSON {
		return terminal.PrintJSON(r)
	}
	for _, warning := range r.Warnings {
		terminal.Warn("warning: " + warning)
	}
	for line := range strings.SplitSeq(r.Text, "\n") {
		terminal.Say("%s", line)
	}
	return nil
}

// findPlace asks the gateway, or without one goes by the flags.
func findPlace(ctx context.Context, a *access.Flags) (place snippet.Place, err error) {
	if a.MayUseBus() {
		place, err = askGateway(ctx, a)
		if err == nil || a.Warehouse == "" {
			return place, err
		}
	}
	tables, err := a.Catalog(ctx)
	if err != nil {
		return place, err
	}
	place = snippet.PlaceOf(tables)
	if a.RESTCatalog.URL == "" {
		terminal.Warn("warning: no gateway was reached, so its address is taken to be " + place.Catalog)
	}
	return place, nil
}

func askGateway(ctx context.Context, a *access.Flags) (snippet.Place, error) {
	b, err := a.Bus()
	if err != nil {
		return snippet.Place{}, err
	}
	return bus.Ask[snippet.Place](ctx, b, service.Gateway, snippet.PlaceSubject, struct{}{})
}
