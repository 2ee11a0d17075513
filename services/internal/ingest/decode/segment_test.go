package decode

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// linesOfShape reads segments into a new table. A type may end in " array" or " range", and the first column is the key.
func linesOfShape(t testing.TB, options Options, types ...string) (*Decoder, *Lines) {
	shape := pgmirror.Shape{Key: []int{1}}
	for i, name := range types {
		primitive, form, _ := strings.Cut(name, " ")
		column := pgmirror.Column{Number: i + 1, Name: fmt.Sprint("c", i+1), Type: primitive, Form: pgmirror.Form(form)}
		shape.Columns = append(shape.Columns, column)
	}
	shaping := NewShaping(options.Transforms, nil, pgmirror.Shape{}, shape)
	columns, lastID := pgmirror.Columns{Root: schema.Empty(), Wanted: shaping.Wanted}.Extended(shape)
	d, lines, err := NewLines(columns, lastID, options, shaping, shape)
	require.NoError(t, err)
	return d, lines
}

func takeChanges(t *testing.T, d *Decoder, lines *Lines, text string) (Batch, []string) {
	_, err := lines.Changes(&Message{}, &Cursor{Lines: []byte("@1\t0\n" + text)}, pgmirror.Position{}, math.MaxInt64)
	require.NoError(t, err)
	batch := d.Seal()
	var rows []string
	for r := range batch.Rows.Rows.All() {
		printed, _ := row.AppendJSON(nil, batch.Rows.Schema, r, 0)
		rows = append(rows, string(printed))
	}
	return batch, rows
}

func TestASegmentGivesTheSameRowsOverTheTape(t *testing.T) {
	texts := map[string][]string{
		"boolean": {"t", "f"}, "float": {"0.1", "NaN"}, "double": {"-0", "Infinity"}, "decimal(5,2)": {"1.50", "NaN"},
		"date": {"0044-03-15 BC", "infinity"}, "time": {"10:00:00.5", "24:00:00"}, "timestamp": {"10000-01-01 00:00:00", "-infinity"},
		"timestamptz": {"2026-01-01 00:00:00+00"}, "uuid": {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}, "binary": {`\\x00ff`},
		"string": {`a\tb`, `\\N`, "2026-01-01", "\xff"}, "long array": {"{1,NULL}", "{}", "{{1}}"}, "date range": {"empty", "[2026-01-01,)"},
	}
	types := append([]string{"long"}, slices.Sorted(maps.Keys(texts))...)
	dice := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for id := range 300 {
		text.WriteString([]string{"I", "I", "U", "D"}[dice.IntN(4)] + fmt.Sprint(id))
		for _, name := range types[1:] {
			choices := append([]string{`\N`, `\U`, `\X99`}, texts[name]...)
			if dice.IntN(8) > 0 {
				choices = texts[name][:1]
			}
			text.WriteString("\t" + choices[dice.IntN(len(choices))])
		}
		text.WriteString("\n")
	}

	d, lines := linesOfShape(t, Options{}, types...)
	direct, directRows := takeChanges(t, d, lines, text.String())
	passesAll, err := expression.Compile("true", expression.Bool)
	require.NoError(t, err)
	d, lines = linesOfShape(t, Options{Transforms: transform.Options{Settings: transform.Settings{Filter: passesAll}}}, types...)
	taped, tapedRows := takeChanges(t, d, lines, text.String())

	require.Len(t, directRows, 300)
	require.Positive(t, direct.Rows.Rescued)
	require.Equal(t, directRows, tapedRows)
	require.Equal(t, direct.Rows.Ops, taped.Rows.Ops)
	require.Equal(t, direct.Rows.Unchanged, taped.Rows.Unchanged)
	require.Equal(t, direct.Rows.Schema, taped.Rows.Schema)
}

func TestAValueThatWasLeftOutIsNotedWithItsSize(t *testing.T) {
	d, lines := linesOfShape(t, Options{}, "long", "string")
	_, rows := takeChanges(t, d, lines, "I1\t\\X40000000\n")
	require.Equal(t, []string{`{"c1":1,"_rescued":"{\"c2\":{\"_unavailable\":\"its row had no room for its 40000000 bytes\"}}"}`}, rows)
}

func TestAnUpdateThatIsRejectedRemovesTheOldRow(t *testing.T) {
	d, lines := linesOfShape(t, Options{Rows: rowbuild.Options{OnMismatch: "reject"}}, "date", "date")
	batch, rows := takeChanges(t, d, lines, "U2026-01-01\tinfinity\nK2026-01-02\t\\N\nUinfinity\t\\N\n")
	require.Equal(t, []string{`{"c1":"2026-01-01"}`, `{"c1":"2026-01-02"}`}, rows)
	require.Equal(t, []rowbuild.Op{rowbuild.DeleteNow, rowbuild.DeleteNow}, batch.Rows.Ops)
	require.Len(t, batch.Rejects, 2)
}

func TestALineThatIsNoRowIsRejectedWithoutItsText(t *testing.T) {
	d, lines := linesOfShape(t, Options{}, "long", "string")
	batch, rows := takeChanges(t, d, lines, "I1\nI2\ta\tb\n?3\ta\n@x\nI\\N\ta\nI4\ta")
	require.Equal(t, []string{`{"c1":4,"c2":"a"}`}, rows)
	require.Len(t, batch.Rejects, 5)
	require.Empty(t, batch.Rejects[1].Body)
	require.Contains(t, batch.Rejects[4].Reason, "record key")
}

// BenchmarkCopy reads rows like those of pgbench_accounts.
func BenchmarkCopy(b *testing.B) {
	const rows = 10_000
	var text bytes.Buffer
	for id := range rows {
		fmt.Fprintf(&text, "%d\t1\t0\t%84s\n", 1_000_000+id, "")
	}
	d, lines := linesOfShape(b, Options{}, "int", "int", "int", "string")
	for b.Loop() {
		require.NoError(b, lines.Copy(&Message{}, text.Bytes()))
		d.Seal().Rows.Rows.Release()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
}
