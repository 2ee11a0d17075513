package decode

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// joined prints a format with each number below count, and puts a separator between the results.
func joined(count int, format, separator string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

func wideObject(keys int) string { return "{" + joined(keys, `"k%d":1`, ",") + "}" }

func newTestDecoder(t *testing.T, options Options) *Decoder {
	options.Rows.CanWiden = func(int) (bool, error) { return true, nil }
	d, err := New(schema.Empty(), 0, options)
	require.NoError(t, err)
	return d
}

// allocatedBy is the bytes that work allocates, whether or not they stay in use.
func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func deflatedContainer(t *testing.T, fieldType string, value any) Message {
	var file bytes.Buffer
	recordType := `{"type":"record","name":"R","fields":[{"name":"v","type":` + fieldType + `}]}`
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, CompressionName: "deflate", Schema: recordType})
	require.NoError(t, err)
	require.NoError(t, w.Append([]any{map[string]any{"v": value}}))
	return Message{Body: file.Bytes()}
}

func TestAMessageStopsSoonAfterItsRoomIsUsed(t *testing.T) {
	const room = 1 << 20
	repeat := strings.Repeat
	keyed := Options{Rows: rowbuild.Options{Key: []string{"id"}}}
	debezium := Options{Envelope: Debezium, Rows: keyed.Rows}
	const decimals = `{"schema":{"fields":[{"field":"after","type":"struct","fields":[{"field":"d","type":"array","items":` +
		`{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"20000"}}}]}]},` +
		`"payload":{"op":"c","after":{"id":1,"d":[%s"AQ=="]}}}`

	for name, c := range map[string]struct {
		options Options
		message Message
	}{
		"broken lines":             {message: text(repeat("x\n", 200_000))},
		"lines that never close":   {message: text(repeat("{\"a\":\n", 2000))},
		"an array of no events":    {message: text("[" + repeat("1,", 200_000) + "1]")},
		"empty events":             {message: text(repeat("{}", 300_000))},
		"a long list":              {message: text(`{"a":[` + repeat("1,", 500_000) + "1]}")},
		"an object of many keys":   {message: text(wideObject(5000))},
		"rescued values":           {message: text(`{"a":1}` + repeat(`{"a":"x","a":"x","a":"x"}`, 20_000))},
		"rescues under a long key": {message: text(`{"` + repeat("k", 100_000) + `":` + wideObject(1000) + "}")},
		"a long string":            {message: text(`{"s":"` + repeat("x", 300_000) + `"}`)},
		"a packed body":            {message: gzipped(t, repeat(" ", 4*room))},
		"sparse rows":              {message: text(wideObject(1000) + repeat("{}", 30_000))},
		"many widenings":           {message: text(wideObject(200) + repeat(`{"k0":1}`, 5000) + joined(200, `{"k%d":0.5}`, ""))},
		"an Avro list":             {message: deflatedContainer(t, `{"type":"array","items":"int"}`, make([]int32, 300_000))},
		"an Avro block":            {message: deflatedContainer(t, `"string"`, repeat("x", 4*room))},
		"keyed rows":               {keyed, text(joined(10_000, `{"id":%d}`, ""))},
		"partitioned rows":         {Options{Rows: rowbuild.Options{Partitioned: true}}, text(repeat("{}", 30_000))},
		"source columns":           {Options{Transforms: transform.Options{SourceColumns: true}}, text(repeat("{}", 60_000))},
		"Debezium's decimals":      {debezium, text(fmt.Sprintf(decimals, repeat(`"AQ==",`, 2000)))},
	} {
		t.Run(name, func(t *testing.T) {
			d := newTestDecoder(t, c.options)
			c.message.Room = room
			allocated := allocatedBy(func() { require.ErrorIs(t, d.Decode(&c.message), ErrNoRoom) })
			require.Less(t, allocated, uint64(16*room))
			require.Zero(t, d.Weight())
		})
	}
}

func TestALongListWeighsByItsColumnsWhicheverComesFirst(t *testing.T) {
	d := newTestDecoder(t, Options{})
	long := text(`{"l":[{"k0":1}` + strings.Repeat(`,{}`, 50_000) + "]}")
	require.NoError(t, d.Decode(&long))
	wide := text(`{"l":[` + wideObject(1000) + "]}")
	wide.Room = 8 << 20
	require.ErrorIs(t, d.Decode(&wide), ErrNoRoom)
	d.Seal()
	require.NoError(t, d.Decode(&wide))
	long.Room = wide.Room
	require.ErrorIs(t, d.Decode(&long), ErrNoRoom)
}

// randomEvents add columns, widen them, have values rescued and are rejected.
func randomEvents(random *rand.Rand) string {
	values := []string{`1`, `2`, `0.5`, `9007199254740993`, `"x"`, `[1,2]`, `[0.5]`, `{"a":1}`, `{"a":0.5,"b":1}`, `[{"a":1}]`, `null`}
	var events strings.Builder
	for range 1 + random.IntN(4) {
		value := values[random.IntN(len(values))]
		fmt.Fprintf(&events, "{\"id\":%d,\"c%d\":%s}\n", random.IntN(5), random.IntN(4), value)
		if random.IntN(8) == 0 {
			events.WriteString("oops\n")
		}
	}
	return events.String()
}

// sealAsText seals a batch, and prints all that it holds.
func sealAsText(t *testing.T, d *Decoder) string {
	weight := d.Weight()
	batch := d.Seal()
	rows := batch.Rows
	var out strings.Builder
	fmt.Fprintln(&out, weight, batch.Rejects, batch.RejectBytes, rows.LastID, rows.Widened, rows.Events, rows.Rescued, rows.Misfits)
	fmt.Fprintf(&out, "%d\n", rows.Ops)
	for path := range rows.Schema.All() {
		field := path.Last()
		fmt.Fprintln(&out, field.Name, field.ID, field.Was, field.Kind)
	}
	for r := range rows.Rows.All() {
		fmt.Fprintln(&out, rowtest.JSON(rows.Schema, r))
	}
	require.Zero(t, d.Weight())
	return out.String()
}

func TestAMessageWithNoRoomLeavesNoTrace(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var options Options
		if seed%2 == 0 {
			options.Rows.Key = []string{"id"}
		}
		spared := newTestDecoder(t, options)
		troubled := newTestDecoder(t, options)
		for range 3 {
			for range 4 {
				heavy := text(randomEvents(random) + `{"id":1,"long":"` + strings.Repeat("x", 20_000) + `"}`)
				heavy.Room = 64 << 10
				require.ErrorIs(t, troubled.Decode(&heavy), ErrNoRoom)

				light := text(randomEvents(random))
				require.NoError(t, spared.Decode(&light))
				require.NoError(t, troubled.Decode(&light))
			}
			require.Equal(t, sealAsText(t, spared), sealAsText(t, troubled), "seed %d", seed)
		}
	}
}

func TestAnArrayThatIsTooLongForTheTapeIsReadAsAnyOther(t *testing.T) {
	elements := strings.Repeat(`{"a":null,"b":null,"c":null,"d":null,"e":null,"f":null,"g":null,"h":1}, `, 1000) + `7, [{"h":2}], {"i":3} `
	for _, body := range []string{"[" + elements + "]\n{\"h\":4}", "[" + elements + ",]\n{\"h\":4}", "[" + elements + "] x"} {
		want, wantRows := decodeAll(t, Options{}, text(body))
		inPieces := text(body)
		inPieces.Room = 400 << 10
		got, gotRows := decodeAll(t, Options{}, inPieces)
		require.Equal(t, wantRows, gotRows)
		require.Equal(t, want.Rejects, got.Rejects)
	}
}

func TestALargeEventLeavesNoBuffersBehind(t *testing.T) {
	inUse := func() int64 {
		runtime.GC()
		runtime.GC() // the second empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	d := newTestDecoder(t, Options{})
	m := text(`{"a":[` + strings.Repeat("1,", 200_000) + "1]}")
	before := inUse()
	require.NoError(t, d.Decode(&m))
	require.Less(t, inUse()-before, d.Size()+512<<10)
	runtime.KeepAlive(m)
}

func TestKeysPastTheLimitOfNamesAreRescued(t *testing.T) {
	key := strings.Repeat("k", 400_000)
	batch, _ := decodeAll(t, Options{}, text(`{"`+key+`":{"a":1,"b":2,"c":3}}`))
	require.EqualValues(t, 2, batch.Rows.Rescued)
}

func TestADebeziumSchemaIsHeldToItsLimits(t *testing.T) {
	event := func(name string, fields int) Message {
		return text(`{"payload":null,"schema":{"fields":[{"field":"` + name + `","fields":[` + strings.Repeat("{},", fields) + `{}]}]}}`)
	}
	options := Options{Envelope: Debezium, Rows: rowbuild.Options{Key: []string{"id"}}}
	batch, _ := decodeAll(t, options, event("after", 2000), event("after", 200_000), event(strings.Repeat("k", 5000), 2000))
	require.Len(t, batch.Rejects, 2)
	for _, reject := range batch.Rejects {
		require.Contains(t, reject.Reason, "past the limit")
	}
}

func TestTheRejectsOfAMessageCountItsHeadersOnce(t *testing.T) {
	const headerBytes = 50_000
	header := map[string][]string{"Trace": {strings.Repeat("x", headerBytes)}}
	d := newTestDecoder(t, Options{})
	for sequence := range uint64(3) {
		require.NoError(t, d.Decode(&Message{Sequence: sequence, Header: header, Body: []byte("x\ny\nz")}))
	}
	require.InDelta(t, 3*headerBytes, d.Size(), headerBytes/10)
}

// The limits in docs/input.md are for a room of 256 MiB. A thousandth of that holds a thousandth of the events.
func TestARoomHoldsTheSmallEventsThatTheDocsName(t *testing.T) {
	decode := func(rows rowbuild.Options, count int) error {
		message := gzipped(t, joined(count, `{"id":%d}`, "\n"))
		message.Room = 256 << 20 / 1000
		return newTestDecoder(t, Options{Rows: rows}).Decode(&message)
	}
	keyed := rowbuild.Options{Key: []string{"id"}}
	require.NoError(t, decode(keyed, 900))
	require.ErrorIs(t, decode(keyed, 1050), ErrNoRoom)
	require.NoError(t, decode(rowbuild.Options{Partitioned: true}, 4000))
}

func TestWorkOnWhatEventsShareCountsForEachOfThem(t *testing.T) {
	const room = 8 << 20
	long := strings.Repeat("x", 60_000)

	hashing := shaping(transform.Settings{Unnest: "l", Set: named(t, "h", "parent.long"), Hash: []transform.Path{"h"}})
	wrapper := text(`{"long":"` + long + `","l":[{}` + strings.Repeat(",{}", 3000) + "]}")
	wrapper.Room = room
	require.ErrorIs(t, newTestDecoder(t, hashing).Decode(&wrapper), ErrNoRoom)

	refusing := shaping(transform.Settings{Require: named(t, "never", "false")})
	routing := shaping(transform.Settings{RouteBy: compiled(t, "'a.b'")})
	routing.Routing = Routing{MostTables: 1, OptionsOf: func(events.Table) (Options, error) { return refusing, nil }}
	withHeader := Message{Header: map[string][]string{"Long": {long}}, Body: []byte(strings.Repeat("{}", 3000)), Room: room}
	require.ErrorIs(t, newTestDecoder(t, routing).Decode(&withHeader), ErrNoRoom)
}

func TestAnEvaluationPastItsLimitRejectsOnlyItsOwnEvent(t *testing.T) {
	options := shaping(transform.Settings{Set: named(t, "r", `event.s.replace("a", event.s)`)})
	m := text(`{"s":"a"} {"s":"` + strings.Repeat("a", 100_000) + `"}`)
	m.Room = 64 << 20
	batch, rows := decodeAll(t, options, m)
	require.Len(t, rows, 1)
	require.Contains(t, batch.Rejects[0].Reason, "more than its limit")
}
