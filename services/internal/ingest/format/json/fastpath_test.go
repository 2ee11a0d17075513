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

// mostlyKeyed makes the events of mostlyFitting with the members that a keyed table reads, of which a few are wrong.
func mostlyKeyed(r *rand.Rand, depth int) string {
	// The first value of each is the usual one.
	choices := [][]string{
		{`"id":7`, "", `"id":null`, `"id":"7"`, `"id":"x"`, `"id":0.5`, `"id":[7]`, `"ID":7`, `"id":7,"id":null`, `"id":9007199254740993`},
		{`"in":{"id":"a"}`, "", `"in":null`, `"in":{}`, `"in":{"id":null}`, `"in":{"id":"b","_hoodie_is_deleted":false}`},
		{`"at":0.5`, "", `"at":null`, `"at":"NaN"`, `"at":NaN`, `"at":"Infinity"`, `"at":1e999`, `"at":3`},
		{`"region":"eu"`, "", `"region":null`},
	}
	marks := []string{"false", "false", "false", "null", "true", "true", `"true"`, `"false"`, "0", "[]", "falsey",
		`false,"_hoodie_is_deleted":true`, `true,"_hoodie_is_deleted":false`}
	var members []string
	for _, values := range choices {
		if r.IntN(12) == 0 {
			members = append(members, values[r.IntN(len(values))])
		} else {
			members = append(members, values[0])
		}
	}
	if r.IntN(2) == 0 {
		key := []string{`_hoodie_is_deleted`, `_hoodie_is_deleted`, `\u005fhoodie_is_deleted`, `_Hoodie_is_deleted`}[r.IntN(4)]
		members = append(members, `"`+key+`":`+marks[r.IntN(len(marks))])
	}
	others := mostlyFitting(r, depth)
	members = append(members, others[1:len(others)-1])
	members = slices.DeleteFunc(members, func(member string) bool { return member == "" })
	r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + strings.Join(members, ",") + "}"
}

// someBodies makes messages of one event, of lines and of arrays, of which a few are broken.
func someBodies(r *rand.Rand, event func(r *rand.Rand, depth int) string, depth int) [][]byte {
	var bodies [][]byte
	for range 4 {
		body := event(r, depth)
		if r.IntN(3) == 0 {
			body += []string{"\n", "", " ", "\n", "x", ","}[r.IntN(6)] + event(r, 0)
		}
		if r.IntN(8) == 0 {
			body = "[" + event(r, 0) + []string{",", ", ", " "}[r.IntN(3)] + body + "]"
		}
		if r.IntN(30) == 0 {
			body = body[:r.IntN(len(body))]
		}
		bodies = append(bodies, []byte(body))
	}
	return bodies
}

// sendParallel sends the bodies as the decoder does when it has free cores. It returns how many rows those made.
func (tb *table) sendParallel(bodies [][]byte) (made int) {
	shortcut, _ := tb.Shortcut()
	early := tb.reader.ReadParallel(bodies, 3, shortcut)
	defer early.Release()
	for i, body := range bodies {
		if early.ByMessage[i] == nil || early.Version != tb.builder.Version() {
			tb.send(string(body))
			continue
		}
		before := tb.builder.Events()
		tb.builder.AddRows(early.ByMessage[i])
		made += int(tb.builder.Events() - before)
	}
	return made
}

func TestTheFastPathGivesWhatTheRowBuilderDoesOnAnyNumberOfCores(t *testing.T) {
	for name, keys := range map[string]rowbuild.Options{
		"no key":       {},
		"a key":        {Key: []string{"id"}},
		"an ordering":  {Key: []string{"id"}, Ordering: []string{"at"}},
		"a nested key": {Key: []string{"in.id", "id"}, Ordering: []string{"at"}, Scope: []string{"region"}, Partitioned: true},
	} {
		t.Run(name, func(t *testing.T) { compareThePaths(t, keys) })
	}
}

func compareThePaths(t *testing.T, keys rowbuild.Options) {
	event := mostlyFitting
	seeds := uint64(150)
	if keys.Key != nil {
		event = mostlyKeyed
		seeds = 60
	}
	var upserts, byFastPath, inParallel int
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		options := keys
		options.Fixed = slices.Concat(keys.Key, keys.Ordering)
		options.OnMismatch = []string{"rescue", "reject"}[seed%2]
		if seed%5 == 0 {
			options.Pins = map[string]schema.Pin{"e": {Type: schema.Type{Kind: schema.String}, JSON: true},
				"n": {Type: schema.Type{Kind: schema.Int}}}
		}
		full, quick, parallel := newTable(t, options), newTable(t, options), newTable(t, options)
		full.slow = true
		for round := range 20 {
			bodies := someBodies(r, event, int(seed%3))
			for _, body := range bodies {
				full.send(string(body))
				quick.send(string(body))
			}
			inParallel += parallel.sendParallel(bodies)

			weight := full.builder.Weight()
			full.commit()
			for _, tb := range []*table{quick, parallel} {
				require.Equal(t, weight, tb.builder.Weight(), "seed %d: %s", seed, bodies)
				tb.commit()
				require.Equal(t, full.batch.Events, tb.batch.Events, "seed %d", seed)
				require.Equal(t, slices.Collect(full.batch.Rows.All()), slices.Collect(tb.batch.Rows.All()), "seed %d: %s", seed, bodies)
				require.Equal(t, full.batch.Ops, tb.batch.Ops, "seed %d: %s", seed, bodies)
				require.Equal(t, full.types(), tb.types(), "seed %d", seed)
			}
			for _, tb := range []*table{full, quick, parallel} {
				if fields := tb.batch.Schema.Children; round == 10 && seed%7 == 0 && len(fields) > 0 {
					fields[0].Required = true
					tb.restart()
				}
			}
		}
		require.Equal(t, full.rejects, quick.rejects)
		require.Equal(t, full.rejects, parallel.rejects)
		upserts += full.taped
		byFastPath += full.taped - quick.taped
	}
	require.Greater(t, byFastPath, upserts/3)
	require.Greater(t, inParallel, upserts/6)
}

func TestAKeyedTableLeavesOnTheTapeWhatTheEnvelopeOrTheKeyRefuses(t *testing.T) {
	// The table has a column of the mark's name, from before it had a key.
	unkeyed := newTable(t, rowbuild.Options{}).send(`{"id":1,"share":0.5,"tags":[1],"_hoodie_is_deleted":true}`).commit()
	keyedBy := func(key string) *table {
		tb := newTable(t, rowbuild.Options{Key: []string{key}})
		tb.batch = unkeyed.batch
		tb.restart()
		return tb
	}

	tb := keyedBy("id").send(`{"id":1}{"id":2,"_hoodie_is_deleted":false}{"id":3,"share":0.5,"_hoodie_is_deleted":true}`)
	tb.send(`{"id":4,"\u005fhoodie_is_deleted":true}`).commit()
	require.Equal(t, []string{`{"id":1}`, `{"id":2}`, `{"id":3}`, `{"id":4}`}, tb.rows)
	require.Equal(t, []rowbuild.Op{rowbuild.Upsert, rowbuild.Upsert, rowbuild.Delete, rowbuild.Delete}, tb.batch.Ops)
	require.Equal(t, 1, tb.taped, "only the first upsert looks for the key's column")

	for _, key := range []string{"share", "tags"} {
		tb := keyedBy(key).send(strings.Repeat(`{"share":0.5,"tags":[1]}`, 3)).commit()
		require.Len(t, tb.rejects, 3, key)
	}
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
