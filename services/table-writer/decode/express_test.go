package decode

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/table-writer/tape"
)

// mostlyFitting makes events whose keys tend to keep their types, in any order and spacing.
func mostlyFitting(r *rand.Rand, depth int) string {
	values := map[string][]string{
		"n": {"1", "-0", "9007199254740992", "2147483648"}, "a key of more than two words": {"1"}, "of two words": {"2"}, "f": {"0.5", "3", "1e3", "-0.0", "0.30000000000000004"}, "b": {"true", "false"},
		"s": {`""`, `"é\n"`, `"a longer text than eight"`}, "t": {`"2026-03-01T10:00:00Z"`, `"2026-03-01 10:00:00.5+01:00"`},
		"l": {"[]", "[1,null, 2]", "[ ]"}, "e": {"[]", "{}", "null"}, "E": {"null", "[]"}, "": {"null"},
	}
	odd := []string{"null", "[]", "{}", "1.5", "9007199254740993", "1e999", `"\ud800"`, `"2026-03-01"`, "[0.5]", "nul", "01", "\"\xff\"", "[1,]", "tru"}
	var members []string
	for _, i := range r.Perm(13)[:r.IntN(8)] {
		key := []string{"n", "f", "b", "s", "t", "l", "e", "E", "", "o", "os", "a key of more than two words", "of two words"}[i]
		value := "null"
		switch {
		case r.IntN(60) == 0:
			value = odd[r.IntN(len(odd))]
		case values[key] != nil:
			value = values[key][r.IntN(len(values[key]))]
		case depth > 0 && key == "o":
			value = mostlyFitting(r, depth-1)
		case depth > 0:
			value = "[" + mostlyFitting(r, depth-1) + ",null]"
		}
		if r.IntN(60) == 0 {
			key = []string{"n", "N", "e", `\u006e`, "_rescued", "of two wordz", "a key of more than two wordz"}[r.IntN(7)]
		}
		members = append(members, `"`+key+`"`+[]string{":", ":", ": ", " :"}[r.IntN(4)]+value)
	}
	return "{" + strings.Join(members, []string{",", " , "}[r.IntN(2)]) + "}"
}

func TestExpressAndAheadGiveWhatTheFullDecoderDoes(t *testing.T) {
	var all, byExpress, byAhead int
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		options := Options{OnMismatch: []string{"rescue", "reject"}[seed%2]}
		if seed%5 == 0 {
			options.Pins = map[string]schema.Pin{"e": {Type: schema.Type{Kind: schema.String}, JSON: true}, "n": {Type: schema.Type{Kind: schema.Int}}}
		}
		full, quick, parallel := newTable(t, options), newTable(t, options), newTable(t, options)
		for round := range 20 {
			var bodies [][]byte
			for range 4 {
				body := mostlyFitting(r, int(seed%3))
				if r.IntN(3) == 0 {
					body += []string{"\n", "", " ", "\n", "x", ","}[r.IntN(6)] + mostlyFitting(r, 0)
				}
				if r.IntN(30) == 0 {
					body = body[:r.IntN(len(body))]
				}
				bodies = append(bodies, []byte(body))
			}
			ahead := parallel.decoder.Ahead(bodies, 3)
			for i, body := range bodies {
				full.decoder.passes = math.MaxInt
				full.send(string(body))
				if all++; quick.send(string(body)).decoder.failures == 0 {
					byExpress++
				}
				if parallel.decoder.TakeAhead(ahead, i) {
					byAhead++
				} else {
					parallel.send(string(body))
				}
			}
			ahead.Release()
			for _, tb := range []*table{full, quick, parallel} {
				if tb.commit(); tb != full {
					require.Equal(t, full.batch.Events, tb.batch.Events, "seed %d", seed)
					require.Equal(t, slices.Collect(full.batch.Rows.All()), slices.Collect(tb.batch.Rows.All()), "seed %d: %s", seed, bodies)
					require.Equal(t, full.types(), tb.types(), "seed %d", seed)
				}
				if fields := tb.batch.Schema.Children; round == 10 && seed%7 == 0 && len(fields) > 0 {
					fields[0].Required = true
					tb.restart()
				}
			}
		}
		require.Equal(t, full.rejects, quick.rejects)
		require.Equal(t, full.rejects, parallel.rejects)
	}
	require.Greater(t, byExpress, all/3)
	require.Greater(t, byAhead, all/5)
}

func TestShortFloatsAgreeWithStrconv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		text := []string{"", "-"}[r.IntN(2)] + strconv.FormatUint(r.Uint64()>>r.IntN(65), 10) + "." +
			strings.Repeat("0", r.IntN(12)) + strconv.FormatUint(r.Uint64()>>r.IntN(65), 10)
		want, _ := strconv.ParseFloat(text, 64)
		if got, ok := parseFloat([]byte(text), tape.Real, 64); !ok || math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("%s gives %v", text, got)
		}
	}
}
