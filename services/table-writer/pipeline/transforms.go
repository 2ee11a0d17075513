package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// decodeOptions returns the options of a table's decoder. It fails if the table hashes fields, and this replica lacks its key.
func (shared *Shared) decodeOptions(ctx context.Context, name events.Table, s *settings.Table) (decode.Options, error) {
	options := s.Decoding()
	options.Table = name
	if len(s.Transforms.Hash) == 0 {
		return options, nil
	}
	options.Transforms.HashKey = shared.HashKey.Bytes()
	return options, shared.HashKey.Check(ctx, shared.Store, name, s.HashGeneration)
}

// ReadingOptions returns the options with which a table's messages are read outside its pipeline. They lack Routing.
func (shared *Shared) ReadingOptions(ctx context.Context, name events.Table, s *settings.Table) (decode.Options, error) {
	options, err := shared.decodeOptions(ctx, name, s)
	if registry := shared.Registry; registry != nil {
		options.Reading.Registry = func(id int) (*schemaregistry.Schema, error) { return registry.Schema(ctx, id) }
	}
	return options, err
}

// routing lets the run's decoder route events. The run ends when the settings of a table that it routes to change.
func (r *run) routing(ctx context.Context, state commit.State) decode.Routing {
	shared := r.pipeline.shared
	optionsOf := func(name events.Table) (decode.Options, error) {
		r.large.end() // the answer may take long, and other tables must not wait for it
		s, err := shared.Settings.Table(ctx, name)
		if err != nil {
			return decode.Options{}, err
		}
		r.watch.add(name, s)
		return shared.decodeOptions(ctx, name, s)
	}
	return routingOf(r.pipeline.table.Name, r.settings, state, optionsOf)
}

func routingOf(own events.Table, s *settings.Table, state commit.State, of func(events.Table) (decode.Options, error)) decode.Routing {
	routing := decode.Routing{Own: own, MostTables: s.MostRoutedTables, OptionsOf: of}
	for _, chain := range state.Sent {
		routing.Known = append(routing.Known, chain.Table)
	}
	return routing
}
