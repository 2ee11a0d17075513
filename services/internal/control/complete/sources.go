package complete

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// findSources returns the tables with a route-by.
//
// If a namespace or the whole job has one, any new table may be a source. One with no name then stands for those that
// get their first message after the streams were listed.
func findSources(ctx context.Context, job Job) ([]routingSource, error) {
	var sources []routingSource
	add := func(name events.Table, s *settings.Table) {
		if s.Transforms.RouteBy != nil {
			sources = append(sources, routingSource{name: name, settings: s})
		}
	}

	add("", job.Scopes.Common)
	for _, namespace := range job.Scopes.Namespaces {
		s, err := job.Settings.Table(ctx, namespace)
		if err != nil {
			return nil, err
		}
		add("", s)
	}

	names := slices.Clone(job.Scopes.Named)
	if len(sources) > 0 {
		withMessages, listed, err := tablesWithMessages(ctx, job)
		if err != nil {
			return nil, err
		}
		names = slices.AppendSeq(names, maps.Keys(withMessages))
		for i := range sources {
			sources[i].bound = Bound{Through: listed, Cause: "a new table may route events to it"}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		s, err := job.Scopes.Of(ctx, job.Settings, name)
		if err != nil {
			return nil, err
		}
		add(name, s)
	}
	return sources, nil
}

// tablesWithMessages returns those on the ingest stream and the routes' streams, and the time up to which none is missing.
func tablesWithMessages(ctx context.Context, job Job) (tables map[events.Table]bool, listed time.Time, err error) {
	info, err := job.Bus.Stream(events.IngestStream).Subjects(ctx, events.KindIngest.All())
	if err != nil {
		return nil, time.Time{}, err
	}
	listed = checkpoint.Settled(info)
	tables = map[events.Table]bool{}
	for subject := range info.State.Subjects {
		if _, table := events.ParseSubject(subject); table != "" {
			tables[table] = true
		}
	}

	for _, source := range job.Scopes.Common.Source().PerStream() {
		info, err := job.Bus.Stream(source.Stream).Info(ctx)
		if err != nil {
			return nil, time.Time{}, err
		}
		listed = checkpoint.Earlier(listed, checkpoint.Settled(info))
		routed, _, err := checkpoint.Routed(ctx, job.Bus, source, "")
		if err != nil {
			return nil, time.Time{}, err
		}
		for table := range routed {
			tables[table] = true
		}
	}
	return tables, listed, nil
}
