package main

import (
	"context"
	"strings"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

func printRecipe(ctx context.Context, a *access, table *catalog.Table, engine string) error {
	files, err := partitionstats.Read(ctx, table)
	if err != nil {
		return err
	}
	place, err := findPlace(ctx, a)
	if err != nil {
		return err
	}
	r, err := snippet.For(engine, place, table, files)
	if err != nil {
		return err
	} else if a.json {
		return printJSON(r)
	}
	for _, warning := range r.Warnings {
		warn("warning: " + warning)
	}
	for line := range strings.SplitSeq(r.Text, "\n") {
		say("%s", line)
	}
	return nil
}

// findPlace asks the gateway, or without one goes by the flags.
func findPlace(ctx context.Context, a *access) (place snippet.Place, err error) {
	// With only --warehouse, a bus at the default address may well be another job's.
	if a.nats != "" || a.warehouse == "" {
		var b *bus.Bus
		if b, err = a.bus(); err == nil {
			place, err = bus.Ask[snippet.Place](ctx, b, service.Gateway, snippet.PlaceSubject, struct{}{})
		}
		if err == nil || a.warehouse == "" {
			return place, err
		}
	}
	tables, err := a.catalog(ctx)
	if err != nil {
		return place, err
	}
	if place = snippet.PlaceOf(tables); a.outside.URL == "" {
		warn("warning: no gateway was reached, so its address is taken to be " + place.Catalog)
	}
	return place, nil
}
