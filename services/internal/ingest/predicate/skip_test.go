package predicate

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
)

// sample is a column with some of its values as JSON, constants that lie on and between those, and its partition terms.
type sample struct {
	name, pin                 string
	values, constants, splits string
}

var samples = []sample{
	{"n", "long", `-11 -10 0 9 10 4294967296`, `-11 -10 0 5 9.5 1e1 4294967296.0 18446744073709551615u`, `n bucket(3,n) truncate(10,n)`},
	{"i", "int", `-1 0 7`, `-1 0 7 4294967296`, `i bucket(2,i)`},
	{"x", "double", `-0.0 0.0 -1.5 2.0 "Infinity"`, `0 -0.0 -1.5 2 3.25`, ``},
	{
		"s", "string", `"" "a" "ab" "漢字" "aaaaaaaaaaaaaaaaab" "aaaaaaaaaaaaaaaaac"`,
		`"" "a" "aa" "漢" "漢字" "aaaaaaaaaaaaaaaa" "aaaaaaaaaaaaaaaaac"`, `s truncate(1,s) bucket(2,s)`,
	},
	{"d", "decimal(9,2)", `-2.56 -0.01 0 1.28`, `-2.56 -0.01 0 0.005 1.28 1e9`, `d bucket(2,d) truncate(100,d)`},
	{
		"at", "timestamptz", `"1969-12-31T23:59:59Z" "1970-01-01T00:00:00Z" "2026-03-01T10:00:00Z" "2026-03-01T11:30:00Z"`,
		`timestamp("1969-12-31T23:59:59Z") timestamp("1970-01-01T00:00:00Z") timestamp("2026-03-01T11:00:00Z")`,
		`day(at) hour(at) month(at) year(at)`,
	},
	{"day", "date", `"1969-12-31" "2026-03-01"`, `timestamp("1969-12-31") timestamp("2026-03-01T01:00:00Z")`, `day month(day)`},
	{"ok", "boolean", `true false`, `true false`, `ok`},
}

type dice struct{ *rand.Rand }

func (d dice) word(words string) string {
	all := strings.Fields(words)
	return all[d.IntN(len(all))]
}

func (d dice) event() string {
	var fields []string
	for _, s := range samples {
		fields = append(fields, fmt.Sprintf("%q:%s", s.name, d.word(s.values+" null")))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func (d dice) condition(depth int) string {
	s := samples[d.IntN(len(samples))]
	switch d.IntN(4 + 3*min(depth, 1)) {
	case 0:
		return "has(row." + s.name + ")"
	case 1:
		return fmt.Sprintf("row.%s in [%s, %s]", s.name, d.word(s.constants), d.word(s.constants))
	case 2:
		return fmt.Sprintf("row.%s %s %s", s.name, d.word("== != < <= > >="), d.word(s.constants))
	case 3:
		return fmt.Sprintf("%s %s row.%s", d.word(s.constants), d.word("== != < <= > >="), s.name)
	case 4:
		return "!(" + d.condition(depth-1) + ")"
	}
	return fmt.Sprintf("(%s) %s (%s)", d.condition(depth-1), d.word("&& ||"), d.condition(depth-1))
}

// fileOf describes a file of rows that share a partition.
func fileOf(t *testing.T, root *schema.Field, spec partition.Spec, values partition.Values, rows [][]byte) catalog.File {
	w, err := datafile.NewWriter(datafile.Avro, io.Discard, root)
	require.NoError(t, err)
	for _, r := range rows {
		require.NoError(t, w.Write(r))
	}
	summary, err := w.Close()
	require.NoError(t, err)
	file, err := catalog.Content{Kind: iceberg.EntryContentData}.NewFile("file", datafile.Avro, spec, values, summary)
	require.NoError(t, err)
	return file
}

// TestRowsAndFilesAgreeWithCEL holds the comparisons that are made on rows equal to those of package expression, and
// requires that a file with a match is never skipped, by its statistics or by its partition alone.
func TestRowsAndFilesAgreeWithCEL(t *testing.T) {
	var pins, splits []string
	for _, s := range samples {
		pins = append(pins, s.name+"="+s.pin)
		splits = append(splits, s.splits)
	}
	skipped := map[string]int{}
	takenWhole := map[string]int{}
	for seed := range uint64(100) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var events []string
		for range 40 {
			events = append(events, d.event())
		}
		root, rows := rowsOf(t, pins, events...)
		terms, err := partition.Parse(d.word(strings.Join(splits, " ")))
		require.NoError(t, err)
		spec, err := partition.Bind(terms, root, nil)
		require.NoError(t, err)
		table := &catalog.Metadata{}
		table.Specs = []partition.Spec{spec}
		splitter, err := partition.NewSplitter(spec, root)
		require.NoError(t, err)

		// A file has the first few rows that share the first one's partition.
		key := string(splitter.Key(rows[0]))
		values := splitter.Values()
		var inFile [][]byte
		for _, r := range rows[:1+d.IntN(12)] {
			if string(splitter.Key(r)) == key {
				inFile = append(inFile, r)
			}
		}
		full := fileOf(t, root, spec, values, inFile)
		bare, err := catalog.Content{Kind: iceberg.EntryContentData}.NewFile("file", datafile.Avro, spec, values, datafile.Summary{Rows: 1, Bytes: 1})
		require.NoError(t, err)

		for range 40 {
			text := d.condition(2)
			p, err := Parse(text, root)
			require.NoError(t, err, text)
			anyMatches := requireSameAsCEL(t, text, p, root, inFile)
			for by, file := range map[string]catalog.File{"statistics": full, "partition": bare} {
				if !p.MayMatch(table, file) {
					require.False(t, anyMatches, "seed %d: %s skips a file by its %s, under %v", seed, text, by, terms)
					skipped[by]++
				}
				if p.MustMatch(table, file) {
					for _, r := range inFile {
						matches, err := p.Matcher(root).Matches(r)
						require.NoError(t, err)
						require.True(t, matches, "seed %d: %s takes a whole file by its %s, under %v", seed, text, by, terms)
					}
					takenWhole[by]++
				}
			}
		}
	}
	require.Greater(t, skipped["statistics"], 1000)
	require.Greater(t, skipped["partition"], 50)
	require.Greater(t, takenWhole["statistics"], 500)
	require.Greater(t, takenWhole["partition"], 20)
}

func TestTheNullCountOfANestedFieldMayLeaveOutNullStructs(t *testing.T) {
	root, _ := rowsOf(t, nil, `{"user":{"id":1}}`)
	none := *iceberg.UnpartitionedSpec
	builder, err := iceberg.NewDataFileBuilder(none, iceberg.EntryContentData, "file", iceberg.ParquetFile, nil, nil, nil, 2, 1)
	require.NoError(t, err)
	file := catalog.File{DataFile: builder.NullValueCounts(map[int]int64{root.Find("user.id").Last().ID: 0}).Build()}
	p, err := Parse(`!has(row.user.id)`, root)
	require.NoError(t, err)
	require.True(t, p.MayMatch(&catalog.Metadata{}, file))
}

func requireSameAsCEL(t *testing.T, text string, p *Predicate, root *schema.Field, rows [][]byte) (anyMatches bool) {
	condition, err := expression.CompileCondition(text)
	require.NoError(t, err)
	whole := (&Predicate{root: &node{other: condition.Expression}}).Matcher(root)
	matcher := p.Matcher(root)
	for _, r := range rows {
		want, err := whole.Matches(r)
		require.NoError(t, err, text)
		got, err := matcher.Matches(r)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
		anyMatches = anyMatches || got
	}
	return anyMatches
}
