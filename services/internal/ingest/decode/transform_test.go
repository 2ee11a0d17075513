package decode

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

func compiled(t testing.TB, text string) *expression.Expression {
	e, err := expression.Compile(text, expression.Any)
	require.NoError(t, err)
	return e
}

func named(t testing.TB, name, text string) []transform.Named {
	return []transform.Named{{Name: name, Expression: compiled(t, text)}}
}

func replayOf(stored []rejects.Reject) (messages []Message) {
	for _, r := range stored {
		messages = append(messages, Message{
			Subject: r.Subject, Sequence: r.Sequence, Header: r.Headers, Body: r.Body, Form: r.Form, FromWarehouse: true,
		})
	}
	return messages
}

// routeAll has a source table send every event to a table with the given options, and returns the sections.
func routeAll(t *testing.T, options Options, messages []Message) (source Batch, sections []Message) {
	routing := options
	routing.Rows = rowbuild.Options{}
	routing.Transforms.RouteBy = compiled(t, "'a.target'")
	routing.Routing = Routing{Own: "a.source", MostTables: 1, OptionsOf: func(events.Table) (Options, error) { return options, nil }}
	source, rows := decodeAll(t, routing, messages...)
	require.Empty(t, rows)
	for _, share := range source.Routed.Shares {
		for _, file := range share.Files() {
			for index := range file.Sections {
				section, err := parcel.Unpack(file.Data, index)
				require.NoError(t, err)
				sections = append(sections, Message{Body: section, Form: SectionForm, FromWarehouse: true})
			}
		}
	}
	return source, sections
}

// scenario is random settings with messages for them. If the settings have masks, each value that says secret is masked.
type scenario struct {
	options  Options
	messages []Message
	events   int
}

func newScenario(t *testing.T, seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	chance := func() bool { return random.IntN(2) == 0 }
	var s scenario
	settings := &s.options.Transforms
	settings.HashKey = []byte("a key of sixteen bytes")
	settings.SourceColumns = chance()
	settings.Set = named(t, "who", "event.user.email.upperAscii()")
	if chance() {
		settings.Hash = []transform.Path{"who", "tags", "id", "token"}
		settings.Drop = []transform.Path{"user.email"}
	}
	if chance() {
		settings.Set = append(settings.Set, named(t, "token", "headers.token")...)
	}
	if chance() {
		settings.Unnest = "batch"
		settings.Set = append(settings.Set, named(t, "sender", "parent.sender")...)
	}
	if chance() {
		settings.Filter = compiled(t, "event.n % 4 != 0")
	}
	if chance() {
		s.options.Rows.Key = []string{"id"}
		if chance() {
			s.options.Envelope = Debezium
		}
	}

	for sequence := range 6 {
		var all []string
		for range 1 + random.IntN(3) {
			all = append(all, s.randomEvent(random))
			s.events++
		}
		body := strings.Join(all, "\n")
		switch {
		case settings.Unnest != "":
			body = `{"sender":"web","batch":[` + strings.Join(all, ",") + `]}`
		case chance():
			body = "[" + strings.Join(all, ",") + "]"
		}
		m := Message{Subject: "s", Sequence: uint64(sequence), Header: nats.Header{"Token": {"secret"}}, Body: []byte(body)}
		s.messages = append(s.messages, m)
	}
	return s
}

func (s *scenario) randomEvent(random *rand.Rand) string {
	fields := func() string {
		return fmt.Sprintf(`"id":"secret%d","n":%d,"user":{"email":"secret%[2]d"},"tags":["secret"]`, random.IntN(3), random.IntN(9))
	}
	switch kind := random.IntN(4); {
	case s.options.Envelope == Debezium && kind == 0:
		return `{"op":"d","before":{` + fields() + `}}`
	case s.options.Envelope == Debezium:
		return `{"op":"u","before":{` + fields() + `},"after":{` + fields() + `}}`
	case kind == 0 && len(s.options.Rows.Key) > 0:
		return `{` + fields() + `,"_hoodie_is_deleted":true}`
	}
	return "{" + fields() + "}"
}

// asText prints bytes as the text that they hold.
func asText(value any) string { return fmt.Sprintf("%s", value) }

func (s *scenario) requireNoSecret(t *testing.T, stored any) {
	if s.options.Transforms.Masks() {
		require.NotContains(t, strings.ToLower(asText(stored)), "secret")
	}
}

func eachScenario(t *testing.T, check func(t *testing.T, s scenario, direct Batch, rows []string)) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newScenario(t, seed)
			direct, rows := decodeAll(t, s.options, s.messages...)
			require.Empty(t, direct.Rejects)
			require.EqualValues(t, s.events, direct.Rows.Events+direct.Filtered)
			s.requireNoSecret(t, rows)
			check(t, s, direct, rows)
		})
	}
}

func TestARejectedEventIsMaskedAndItsReplayGivesTheSameRow(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario, direct Batch, rows []string) {
		refused := slices.Clone(s.messages)
		for i := range refused {
			refused[i].Refuse = "no"
		}
		first, _ := decodeAll(t, s.options, refused...)
		require.Len(t, first.Rejects, int(direct.Rows.Events))
		s.requireNoSecret(t, first.Rejects)

		// It is refused a second time, before it lands.
		again := replayOf(first.Rejects)
		for i := range again {
			again[i].Refuse = "no"
		}
		second, _ := decodeAll(t, s.options, again...)
		require.Equal(t, first.Rejects, second.Rejects)

		replayed, replayedRows := decodeAll(t, s.options, replayOf(second.Rejects)...)
		require.Equal(t, rows, replayedRows)
		require.Equal(t, direct.Rows.Ops, replayed.Rows.Ops)
	})
}

func TestARoutedEventIsMaskedAndGivesTheSameRowAsAPublishedOne(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario, direct Batch, rows []string) {
		source, sections := routeAll(t, s.options, s.messages)
		require.Empty(t, source.Rejects)
		require.Equal(t, direct.Filtered, source.Filtered)
		require.Equal(t, direct.Rows.Events, source.Routed.Events)
		for _, section := range sections {
			s.requireNoSecret(t, section.Body)
		}

		// The table's own filter and route are not for routed events.
		target := s.options
		target.Transforms.Filter = compiled(t, "false")
		target.Transforms.RouteBy = compiled(t, "'no name'")
		routed, routedRows := decodeAll(t, target, sections...)
		require.Equal(t, rows, routedRows)
		require.Equal(t, direct.Rows.Ops, routed.Rows.Ops)
	})
}

func TestWhatATableRefusesOfRoutedEventsIsItsOwnRejectAndCanBeReplayed(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario, direct Batch, rows []string) {
		if slices.ContainsFunc(direct.Rows.Ops, func(op rowbuild.Op) bool { return op == rowbuild.Delete || op == rowbuild.DeleteNow }) {
			return // a delete passes each requirement, and so would overtake the rejects
		}
		strict := s.options
		strict.Transforms.Require = named(t, "never", "event.n < 0")
		_, sections := routeAll(t, strict, s.messages)
		refused, _ := decodeAll(t, strict, sections...)
		require.Len(t, refused.Rejects, int(direct.Rows.Events))
		s.requireNoSecret(t, refused.Rejects)

		_, replayedRows := decodeAll(t, s.options, replayOf(refused.Rejects)...)
		require.Equal(t, rows, replayedRows)
	})
}

func TestWhatCannotBeMaskedIsNotKept(t *testing.T) {
	options := Options{Transforms: transform.Options{Settings: transform.Settings{Drop: []transform.Path{"email"}}}}
	badHeader := Message{Header: nats.Header{events.TypesHeader: {"secret"}}, Body: []byte(`{"email":"secret"}`)}
	batch, rows := decodeAll(t, options, text(`{"email":"secret"`), text("{\"n\":1}\n{email:secret}"), text(`["secret"]`), badHeader)
	require.Equal(t, []string{`{"n":1}`}, rows)
	require.NotContains(t, asText(batch.Rejects), "secret")
	var whole []bool
	for _, r := range batch.Rejects {
		whole = append(whole, LacksWholeBody(r.Form))
	}
	require.Equal(t, []bool{true, false, false, true}, whole)

	again, _ := decodeAll(t, Options{}, replayOf(batch.Rejects)...)
	require.Equal(t, batch.Rejects, again.Rejects)
}

func TestAnEventWithNoTableIsARejectOfItsSource(t *testing.T) {
	options := Options{Routing: Routing{
		Own: "a.source", Known: []events.Table{"a.old"}, MostTables: 2,
		OptionsOf: func(events.Table) (Options, error) { return Options{}, nil },
	}}
	options.Transforms.RouteBy = compiled(t, "'a.' + event.t")
	batch, rows := decodeAll(t, options, text(`[{"t":"New"},{"t":"third"},{"t":"old"},{"t":"no name"},{},{"t":"source"}]`))
	require.Equal(t, []string{`{"t":"source"}`}, rows)
	require.Equal(t, events.Table("a.new"), batch.Routed.Shares[0].Table)
	require.EqualValues(t, 2, batch.Routed.Events)
	require.Len(t, batch.Rejects, 3)
	require.Contains(t, batch.Rejects[0].Reason, "its limit of 2")
	require.Contains(t, batch.Rejects[1].Reason, "no table's name")
	require.Contains(t, batch.Rejects[2].Reason, "route-by cannot judge")
}

func TestAChangeFromADatabaseIsNotAppendedToATableWithNoKey(t *testing.T) {
	_, sections := routeAll(t, Options{Envelope: Debezium}, []Message{text(`{"op":"c","after":{"id":1}} {"op":"d","before":{"id":1}}`)})
	batch, rows := decodeAll(t, Options{}, sections...)
	require.Empty(t, rows)
	require.Len(t, batch.Rejects, 2)

	batch, _ = decodeAll(t, Options{Rows: rowbuild.Options{Key: []string{"id"}}}, replayOf(batch.Rejects)...)
	require.Equal(t, []rowbuild.Op{rowbuild.Upsert, rowbuild.DeleteNow}, batch.Rows.Ops)
}
