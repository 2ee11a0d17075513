package decode

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

func shaping(settings transform.Settings) Options {
	return Options{Transforms: transform.Options{Settings: settings, HashKey: []byte("a key of sixteen bytes")}}
}

func TestAChangeOfSettingsDoesNotRejectTheRoutedEventsThatWait(t *testing.T) {
	before := shaping(transform.Settings{Set: named(t, "n", "event.n * 100")})
	_, sections := routeAll(t, before, []Message{text(`{"n":1,"m":1} {"n":2,"m":-1}`)})

	after := shaping(transform.Settings{
		Set:     append(named(t, "n", "event.n * 1000"), named(t, "twice", "event.m * 2")...),
		Require: append(named(t, "signed", "'signature' in headers"), named(t, "positive", "event.m > 0")...),
	})
	batch, rows := decodeAll(t, after, sections...)
	require.Equal(t, []string{`{"m":1,"n":100,"twice":2}`}, rows)
	require.Len(t, batch.Rejects, 1)
	require.Contains(t, batch.Rejects[0].Reason, "fails the requirement positive")
}

func TestARequirementOnAMaskedFieldStillRefusesTheReplayOfARoutedEvent(t *testing.T) {
	options := shaping(transform.Settings{Require: named(t, "adult", "event.age >= 18"), Drop: []transform.Path{"age"}})
	_, sections := routeAll(t, options, []Message{text(`{"id":1,"age":7}`)})
	refused, _ := decodeAll(t, options, sections...)
	again, rows := decodeAll(t, options, replayOf(refused.Rejects)...)
	require.Empty(t, rows)
	require.Len(t, again.Rejects, 1)
}

func TestAMaskedRejectPastTheLimitOfTablesKeepsItsRoute(t *testing.T) {
	options := shaping(transform.Settings{RouteBy: compiled(t, "'a.' + event.type + headers.suffix"), Drop: []transform.Path{"type"}})
	target := options
	options.Routing = Routing{Own: "a.source", OptionsOf: func(events.Table) (Options, error) { return target, nil }}
	m := text(`{"type":"push","n":1}`)
	m.Header = map[string][]string{"Suffix": {"es"}}
	refused, _ := decodeAll(t, options, m)
	refused, _ = decodeAll(t, options, replayOf(refused.Rejects)...)
	require.Contains(t, refused.Rejects[0].Reason, "raise lakemill.route-by.max-tables, and replay")

	options.Routing.MostTables = 1
	replayed, _ := decodeAll(t, options, replayOf(refused.Rejects)...)
	require.Empty(t, replayed.Rejects)
	require.Equal(t, events.Table("a.pushes"), replayed.Routed.Shares[0].Table)

	options.Transforms.RouteBy = compiled(t, "'b.n' + string(event.n)")
	replayed, _ = decodeAll(t, options, replayOf(refused.Rejects)...)
	require.Equal(t, events.Table("b.n1"), replayed.Routed.Shares[0].Table, "another route-by decides anew")
}
