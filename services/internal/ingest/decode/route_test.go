package decode

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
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
	require.Contains(t, refused.Rejects[0].Reason, "lakemill.route-by.max-tables=")

	options.Routing.MostTables = 1
	replayed, _ := decodeAll(t, options, replayOf(refused.Rejects)...)
	require.Empty(t, replayed.Rejects)
	require.Equal(t, events.Table("a.pushes"), replayed.Routed.Shares[0].Table)

	options.Transforms.RouteBy = compiled(t, "'b.n' + string(event.n)")
	replayed, _ = decodeAll(t, options, replayOf(refused.Rejects)...)
	require.Equal(t, events.Table("b.n1"), replayed.Routed.Shares[0].Table, "another route-by decides anew")
}

func TestADeleteMarkPassesTheFilterOnlyOnItsWayToAKeyedTable(t *testing.T) {
	keyed := rowbuild.Options{Key: []string{"id"}}
	optionsOf := func(table events.Table) (Options, error) {
		if table == "a.keyed" {
			return Options{Rows: keyed}, nil
		}
		return Options{}, nil
	}
	for _, sourceRows := range []rowbuild.Options{{}, keyed} {
		options := shaping(transform.Settings{RouteBy: compiled(t, "event.to"), Filter: compiled(t, "!event.bot")})
		options.Rows = sourceRows
		options.Routing = Routing{Own: "a.source", MostTables: 2, OptionsOf: optionsOf}
		const marked = `"id":1,"_hoodie_is_deleted":true`
		batch, _ := decodeAll(t, options, text(`{"to":"a.keyed",`+marked+`} {"to":"a.plain","bot":true,`+marked+`} {`+marked+`}`))
		require.EqualValues(t, 1, batch.Filtered)
		require.Len(t, batch.Routed.Shares, 1)
		require.Equal(t, events.Table("a.keyed"), batch.Routed.Shares[0].Table)
		require.Len(t, batch.Rejects, 1)
		require.Contains(t, batch.Rejects[0].Reason, "route-by cannot judge")
	}
}

func TestADeletePassesTheFilterOfItsOwnTable(t *testing.T) {
	for _, routeBy := range []*expression.Expression{nil, compiled(t, "'a.source'")} {
		options := shaping(transform.Settings{RouteBy: routeBy, Filter: compiled(t, "!event.bot")})
		options.Rows.Key = []string{"id"}
		options.Routing.Own = "a.source"
		batch, _ := decodeAll(t, options, text(`{"id":1,"_hoodie_is_deleted":true}`))
		require.Equal(t, []rowbuild.Op{rowbuild.Delete}, batch.Rows.Ops)
	}
}
