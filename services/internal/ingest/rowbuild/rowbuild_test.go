package rowbuild

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// table builds rows as a writer would, and keeps each row as JSON.
type table struct {
	t       testing.TB
	options Options
	builder *Builder
	batch   Batch
	rows    []string
	rejects []string
}

func newTable(t testing.TB, options Options) *table {
	options.CanWiden = func(int) (bool, error) { return true, nil }
	tb := &table{t: t, options: options, batch: Batch{Schema: schema.Empty()}}
	tb.restart()
	return tb
}

// restart starts from the stored form of the schema.
func (tb *table) restart() {
	data, err := json.Marshal(schema.Stored{Root: tb.batch.Schema})
	require.NoError(tb.t, err)
	var stored schema.Stored
	require.NoError(tb.t, json.Unmarshal(data, &stored))
	tb.builder, err = New(stored.Root, tb.batch.LastID, tb.options)
	require.NoError(tb.t, err)
}

func parsed(t testing.TB, text string) tape.Value {
	onTape := new(tape.Tape)
	_, err := onTape.Parse([]byte(text), 0)
	require.NoError(t, err)
	return onTape.Value(0)
}

func (tb *table) add(event tape.Value) *table {
	reason, err := tb.builder.Add(&Change{Row: event})
	require.NoError(tb.t, err)
	if reason != "" {
		tb.rejects = append(tb.rejects, reason)
	}
	return tb
}

func (tb *table) send(bodies ...string) *table {
	for _, body := range bodies {
		tb.add(parsed(tb.t, body))
	}
	return tb
}

func (tb *table) commit() *table {
	tb.batch = tb.builder.Seal()
	for r := range tb.batch.Rows.All() {
		tb.rows = append(tb.rows, rowtest.JSON(tb.batch.Schema, r))
	}
	return tb
}

func (tb *table) types() string {
	var columns []string
	for path := range tb.batch.Schema.All() {
		if path.Last().Kind.IsPrimitive() {
			columns = append(columns, path.Name()+" "+path.Last().String())
		}
	}
	return strings.Join(columns, ", ")
}

func TestValues(t *testing.T) {
	const rescued = ""
	for pin, values := range map[string]map[string]string{
		"long": {"10.0": "10", "1e3": "1000", "-0": "0", `"-4"`: "-4", `"4.0"`: rescued, `" 4"`: rescued,
			"9223372036854775808": rescued, "true": rescued, "0.5": rescued},
		"int": {"2147483647": "2147483647", "2147483648": rescued},
		"double": {"9007199254740992": "9007199254740992", "9007199254740993": rescued, "1e400": rescued, "1e-400": rescued,
			"-0.0": "-0", `"1.5"`: "1.5", `"1.10"`: rescued, `"NaN"`: `"NaN"`, "0e-400": "0"},
		"float":   {"0.1": "0.1", "16777217": rescued, "1e39": rescued},
		"boolean": {`"true"`: "true", `"TRUE"`: rescued, "1": rescued},
		"decimal(5,2)": {"1.5": `"1.50"`, `"-0.01"`: `"-0.01"`, "999.990": `"999.99"`, "1000": rescued, "12e-3": rescued,
			"0.12e1": `"1.20"`, "1e999999999999": rescued, "0e99": `"0.00"`},
		"epoch-s": {"1.5": `"1970-01-01T00:00:01.5Z"`, `"2026-03-01T10:00:00Z"`: `"2026-03-01T10:00:00Z"`,
			"1772359200000": rescued, `"60"`: `"1970-01-01T00:01:00Z"`},
		"epoch-ns": {"-1": `"1969-12-31T23:59:59.999999Z"`, "1772359200123456789": `"2026-03-01T10:00:00.123456Z"`},
		"timestamptz": {
			`"2026-03-01t10:00:00-0130"`: `"2026-03-01T11:30:00Z"`, `"2026-03-01T10:00:00"`: rescued, `"2026-03-01"`: rescued,
			`"2026-03-01T24:00:00Z"`: rescued,
			`"2026-06-30T23:59:60Z"`: rescued, `"0001-01-01T00:00:00+01:00"`: rescued, `"1900-02-29T00:00:00Z"`: rescued, "5": rescued,
		},
		"date":             {`"2000-02-29"`: `"2000-02-29"`, `"2026-3-1"`: rescued},
		"time":             {`"10:00:00.5"`: `"10:00:00.5"`, `"10:00:00Z"`: rescued},
		"fixed[2]":         {`"AAE="`: `"AAE="`, `"AA=="`: rescued},
		"json":             {`"a"`: `"\"a\""`, `[]`: `"[]"`},
		"string":           {`"\ud83d\ude00\u0000"`: `"😀\u0000"`, `"\ud83d"`: rescued, "1.0": `"1.0"`},
		"map<string,json>": {`{"a":"x","b":null}`: `{"a":"\"x\"","b":null}`, `{"a":1,"a":2}`: rescued, `{}`: `{}`, `[]`: rescued},
	} {
		parsed, err := schema.ParsePin(pin)
		require.NoError(t, err)
		for value, want := range values {
			tb := newTable(t, Options{Pins: map[string]schema.Pin{"v": parsed}}).send(`{"v":` + value + `}`).commit()
			tb.restart()
			tb.send(`{"v":` + value + `}`).commit()
			if want = `{"v":` + want + `}`; want == `{"v":}` {
				want = fmt.Sprintf(`{"_rescued":%q}`, `{"v":`+value+`}`)
			}
			require.Equal(t, []string{want, want}, tb.rows, "%s as %s", value, pin)
		}
	}
}

func TestShapes(t *testing.T) {
	for name, c := range map[string]struct {
		events      []string
		types, rows string
	}{
		"whole and fractional in one list": {[]string{`{"v":[[1],[2,0.5]]}`}, "v double", `{"v":[[1],[2,0.5]]}`},
		"a rescued list widens nothing": {[]string{`{"v":[1]}`, `{"v":[0.5,"x"]}`}, "v long, _rescued string",
			`{"v":[1]} {"_rescued":"{\"v\":[0.5,\"x\"]}"}`},
		"a rescued list adds no column": {
			[]string{`{"v":[{"a":1}]}`, `{"v":[{"b":1},{"b":2},{"a":"x"}]}`, `{"v":[{"b":"y"}]}`}, "v.a long, v.b string, _rescued string",
			`{"v":[{"a":1}]} {"_rescued":"{\"v\":[{\"b\":1},{\"b\":2},{\"a\":\"x\"}]}"} {"v":[{"b":"y"}]}`,
		},
		"a struct with nothing to hold": {[]string{`{"o":{"":1}}`}, "_rescued string", `{"_rescued":"{\"o.\":1}"}`},
		"a key three times":             {[]string{`{"a":1,"a":2,"a":null}`}, "_rescued string", `{"_rescued":"{\"a\":1,\"a_1\":2}"}`},
		"columns after _rescued": {[]string{`{"":1}`, `{"a":1,"":2}`}, "_rescued string, a long",
			`{"_rescued":"{\"\":1}"} {"_rescued":"{\"\":2}","a":1}`},
		"the exact key wins": {[]string{`{"id":1}`, `{"ID":2,"id":3}`, `{"ID":4}`, `{"Id":5}`}, "id long, ID_1 long",
			`{"id":1} {"id":3,"ID_1":2} {"ID_1":4} {"id":5}`},
		"nested after dotted": {[]string{`{"a.b":1}`, `{"a":{"b":2}}`}, "a.b long, a.b_1 long", `{"a.b":1} {"a":{"b_1":2}}`},
		"an escaped key":      {[]string{`{"a":1}`, `{"\u0061":2}`}, "a long", `{"a":1} {"a":2}`},
		"no columns":          {[]string{`{}`, `{"a":[null]}`}, "_rescued string", `{} {}`},
	} {
		tb := newTable(t, Options{}).send(c.events...).commit()
		require.Equal(t, c.types, tb.types(), name)
		require.Equal(t, c.rows, strings.Join(tb.rows, " "), name)
	}
}

func TestMismatchModes(t *testing.T) {
	tb := newTable(t, Options{OnMismatch: "reject"}).send(`{"n":1,"q":1}`, `{"n":1.5,"new":1,"q":"x"}`, `{"n":2}`).commit()
	require.Equal(t, "n long, q long", tb.types(), "a rejected event leaves no trace")
	require.Equal(t, []string{`{"n":1,"q":1}`, `{"n":2}`}, tb.rows)
	require.Equal(t, `"q" cannot take "x": the column is long`, tb.rejects[0])

	_, err := newTable(t, Options{OnMismatch: "fail"}).send(`{"q":1}`).builder.Add(&Change{Row: parsed(t, `{"q":"x"}`)})
	require.ErrorContains(t, err, `"q" cannot take "x"`)

	tb = newTable(t, Options{Fixed: []string{"p"}}).send(`{"p":1}`, `{"p":0.5}`).commit()
	require.Equal(t, "p long, _rescued string", tb.types(), "a partition's column keeps its type")
}

func TestLimits(t *testing.T) {
	var keys []string
	for i := range schema.MaxColumns + 2 {
		keys = append(keys, fmt.Sprintf(`"k%d":1`, i))
	}
	tb := newTable(t, Options{}).send("{" + strings.Join(keys, ",") + "}").commit()
	require.Len(t, tb.batch.Schema.Children, schema.MaxColumns+1)
	require.Contains(t, tb.rows[0], `"_rescued":"{\"k2000\":1,\"k2001\":1}"`)

	tb = newTable(t, Options{}).send(strings.Repeat(`{"a":`, 18) + "1" + strings.Repeat("}", 18)).commit()
	require.Equal(t, strings.Repeat(`{"a":`, 16)+`"{\"a\":{\"a\":1}}"`+strings.Repeat("}", 16), tb.rows[0])
}

func randomJSON(r *rand.Rand, depth int, object bool) string {
	var parts []string
	switch kind := r.IntN(9); {
	case object || kind == 0 && depth > 0:
		for range r.IntN(5) {
			parts = append(parts, fmt.Sprintf("%q:%s", []string{"a", "b", "c", "A", "a.b", "", "_rescued", "element"}[r.IntN(8)],
				randomJSON(r, depth-1, false)))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case kind == 1 && depth > 0:
		for range r.IntN(3) {
			parts = append(parts, randomJSON(r, depth-1, false))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case kind == 2 && depth > 0:
		return randomJSON(r, depth, true)
	}
	return []string{"null", "1", "2", "3", "0.5", "true", `"4"`, `"4.5"`, `"x"`, `"2026-03-01"`}[r.IntN(10)]
}

func TestTheSameRowsHoweverTheyFallIntoCommits(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 0))
		options := Options{OnMismatch: []string{"rescue", "reject"}[seed%2]}
		whole, pieces := newTable(t, options), newTable(t, options)
		for range 12 {
			event := randomJSON(r, 3, true)
			whole.send(event)
			if pieces.send(event); r.IntN(2) == 0 {
				if pieces.commit(); r.IntN(2) == 0 {
					pieces.restart()
				}
			}
		}
		whole.commit()
		pieces.commit()
		require.Len(t, pieces.rows, len(whole.rows))
		for i := range whole.rows {
			require.JSONEq(t, whole.rows[i], pieces.rows[i], "seed %d", seed)
		}
		seen := map[int]bool{0: true}
		for path := range pieces.batch.Schema.All() {
			require.False(t, seen[path.Last().ID], "seed %d", seed)
			seen[path.Last().ID] = true
		}
	}
}
