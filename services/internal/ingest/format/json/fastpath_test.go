package json

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// mostlyFitting makes events whose keys tend to keep their types, in any order and spacing.
func mostlyFitting(r *rand.Rand, depth int) string {
	values := map[string][]string{
		"n": {"1", "-0", "9007199254740992", "2147483648"}, "a key of more than two words": {"1"}, "of two words": {"2"},
		"f": {"0.5", "3", "1e3", "-0.0", "0.30000000000000004"}, "b": {"true", "false"},
		"s": {`""`, `"é\n"`, `"a longer text than eight"`}, "t": {`"2026-03-01T10:00:00Z"`, `"2026-03-01 10:00:00.5+01:00"`},
		"l": {"[]", "[1,null, 2]", "[ ]"}, "e": {"[]", "{}", "null"}, "E": {"null", "[]"}, "": {"null"},
	}
	odd := []string{"null", "[]", "{}", "1.5", "9007199254740993", "1e999", `"\ud800"`, `"2026-03-01"`, "[0.5]", "nul", "01",
		"\"\xff\"", "[1,]", "tru"}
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

func TestTheFastPathGivesWhatTheRowBuilderDoesOnAnyNumberOfCores(t *testing.T) {
	var all, byFastPath, inParallel int
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		options := rowbuild.Options{OnMismatch: []string{"rescue", "reject"}[seed%2]}
		if seed%5 == 0 {
			options.Pins = map[string]schema.Pin{"e": {Type: schema.Type{Kind: schema.String}, JSON: true},
				"n": {Type: schema.Type{Kind: schema.Int}}}
		}
		full, quick, parallel := newTable(t, options), newTable(t, options), newTable(t, options)
		full.slow = true
		for round := range 20 {
			var bodies [][]byte
			for range 4 {
				body := mostlyFitting(r, int(seed%3))
				if r.IntN(3) == 0 {
					body += []string{"\n", "", " ", "\n", "x", ","}[r.IntN(6)] + mostlyFitting(r, 0)
				}
				if r.IntN(8) == 0 {
					body = "[" + mostlyFitting(r, 0) + []string{",", ", ", " "}[r.IntN(3)] + body + "]"
				}
				if r.IntN(30) == 0 {
					body = body[:r.IntN(len(body))]
				}
				bodies = append(bodies, []byte(body))
			}
			early := parallel.reader.ReadParallel(bodies, 3, format.Shortcut{Rows: parallel.builder})
			for i, body := range bodies {
				full.send(string(body))
				all++
				quick.send(string(body))
				if quick.reader.failures == 0 {
					byFastPath++
				}
				if early.ByMessage[i] != nil && early.Version == parallel.builder.Version() {
					parallel.builder.AddRows(early.ByMessage[i])
					inParallel++
				} else {
					parallel.send(string(body))
				}
			}
			early.Release()
			for _, tb := range []*table{full, quick, parallel} {
				tb.commit()
				if tb != full {
					require.Equal(t, full.batch.Events, tb.batch.Events, "seed %d", seed)
					require.Equal(t, slices.Collect(full.batch.Rows.All()), slices.Collect(tb.batch.Rows.All()), "seed %d: %s",
						seed, bodies)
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
	require.Greater(t, byFastPath, all/3)
	require.Greater(t, inParallel, all/6)
}

// shaped makes events of one shape, so that a plan knows every step of the next one.
func shaped(r *rand.Rand, comma, colon string, wide int) string {
	digits := func(most int) string {
		return strconv.FormatUint(r.Uint64()>>r.IntN(64), 10)[:1] + strings.Repeat(strconv.Itoa(r.IntN(10)), r.IntN(most))
	}
	clock := fmt.Sprintf(`"2026-03-0%dT%02d:%02d:%02d`, 1+r.IntN(20)/19, r.IntN(24), r.IntN(60), r.IntN(60))
	if r.IntN(4) > 0 {
		clock += "." + digits(11)
	}
	members := [][2]string{
		{"s", `"` + strings.Repeat("x", r.IntN(1<<r.IntN(9))) + []string{"", "", "", "é", `\"`}[r.IntN(5)] + `"`},
		{"n", strconv.FormatInt(r.Int64N(1<<53)>>r.IntN(54)-3, 10)}, {"never", "null"},
		{"f", "-"[:r.IntN(2)] + strconv.Itoa(r.IntN(20)) + "." + digits(22)},
		{"b", strconv.FormatBool(r.IntN(2) == 0)}, {"zoned", clock + []string{"Z", "Z", "Z", "+01:00"}[r.IntN(4)] + `"`},
		{"local", clock + `"`},
		{"a key that fills 3 words", "[" + strings.Repeat("1.5"+comma, r.IntN(3)) + "2.5]"},
		{"a key that is longer than a literal's words", `{"in"` + colon + "[[1]]}"},
	}
	for i := range wide {
		members = append(members, [2]string{fmt.Sprint("w", i), "1"})
	}
	var texts []string
	for _, m := range members {
		if r.IntN(40) > 0 {
			texts = append(texts, `"`+m[0]+`"`+colon+m[1])
		}
	}
	if r.IntN(10) == 0 {
		slices.Reverse(texts)
	}
	return "{" + strings.Join(texts, comma) + "}"
}

func TestTheFastPathIsNotMisledByAShapeThatItKnows(t *testing.T) {
	var sound, byFastPath int
	for seed := range uint64(48) {
		r := rand.New(rand.NewPCG(seed, 2))
		comma, colon, wide := []string{",", ", ", ",\n  "}[seed%3], []string{":", ": "}[seed%2], int(seed%8/7*140)
		full, quick := newTable(t, rowbuild.Options{OnMismatch: "rescue"}), newTable(t, rowbuild.Options{OnMismatch: "rescue"})
		full.slow = true
		for round := range 600 - 3*wide {
			body := []byte(shaped(r, comma, colon, wide))
			damaged := round > 10 && r.IntN(3) == 0
			if damaged {
				const marks = "\"\\{}[],:.-+eE0199 \n\x00\x80ntTZ"
				at := r.IntN(len(body))
				body = slices.Replace(body, at, at+r.IntN(2), []byte{marks[r.IntN(len(marks))]}[:min(1, r.IntN(4))]...)
			}
			for _, tb := range []*table{full, quick} {
				tb.reader.passes = 0
				// The added column comes before the event's, or after them.
				if seed%8 == 3 || seed%8 == 7 && round > 5 {
					tb.added = strconv.Itoa(round * round)
				}
				tb.send(string(body) + "\n" + `{"b":true}` + "\n" + string(body))
			}
			if !damaged {
				sound++
				byFastPath += 1 - min(1, quick.reader.failures)
			}
		}
		require.Equal(t, full.rejects, quick.rejects, "seed %d", seed)
		require.Equal(t, full.commit().types(), quick.commit().types(), "seed %d", seed)
		require.Equal(t, full.rows, quick.rows, "seed %d", seed)
		require.Equal(t, full.batch.Events, quick.batch.Events, "seed %d", seed)
	}
	require.Greater(t, byFastPath, sound*9/10)
}
