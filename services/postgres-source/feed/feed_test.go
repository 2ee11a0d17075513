package feed

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
	"github.com/lakemill/lakemill/services/postgres-source/replication"
)

var twoColumns = layout.Table{Columns: []layout.Column{{Number: 1, Name: "id"}, {Number: 2, Name: "body"}}, Key: []int{1}}

// row takes "null" and "toast" for those kinds of value.
func row(texts ...string) (values []replication.Value) {
	kinds := map[string]uint8{"null": pglogrepl.TupleDataTypeNull, "toast": pglogrepl.TupleDataTypeToast}
	for _, text := range texts {
		value := replication.Value{Kind: kinds[text]}
		if value.Kind == 0 {
			value = replication.Value{Kind: pglogrepl.TupleDataTypeText, Text: []byte(text)}
		}
		values = append(values, value)
	}
	return values
}

func TestAChangeBecomesLines(t *testing.T) {
	const update = pglogrepl.MessageTypeUpdate
	for want, change := range map[string]replication.Change{
		"I1\ta\\tb\\\\N\n":     {Kind: pglogrepl.MessageTypeInsert, New: row("1", "a\tb\\N")},
		"D1\t\\N\n":            {Kind: pglogrepl.MessageTypeDelete, Old: row("1", "whole")},
		"U1\t\\U\n":            {Kind: update, New: row("1", "toast")},
		"U1\twhole\n":          {Kind: update, Old: row("1", "whole"), New: row("1", "toast")},
		"Ulong\tb\n":           {Kind: update, Old: row("long", "null"), New: row("toast", "b")},
		"K1\t\\N\nU2\t\\U\n":   {Kind: update, Old: row("1", "null"), New: row("2", "toast")},
		"K1\t\\N\nU2\twhole\n": {Kind: update, Old: row("1", "whole"), New: row("2", "toast")},
		"T\n":                  {Kind: pglogrepl.MessageTypeTruncate},
	} {
		assert.Equal(t, want, string(appendChange(nil, &change, []int{0})))
	}
}

func TestARowPastTheLimitLosesItsLongestValues(t *testing.T) {
	half := strings.Repeat("x", segment.LongestRow/2)
	want := fmt.Sprintf("1\t%s\t\\X%d\n", half, len(half)+1)
	assert.True(t, "I"+want == string(appendRow(nil, segment.Insert, row("1", half, half+"x"))))

	var lines string
	rows := NewCopy(pgmirror.Point{Load: 1}, twoColumns, func(cut *Cut) error {
		lines += string(cut.Lines)
		return nil
	})
	_, err := rows.Write([]byte("1\t" + half + "\t" + half + "x\n"))
	require.NoError(t, err)
	assert.True(t, want == lines)
}

// The log is read again from random points, and segments are cut at random times.
func TestEachChangeIsSentOnceAndInOrder(t *testing.T) {
	const transactions = 40
	sizeOf := func(commit int) int { return commit%4 + 1 }
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		state := pgmirror.State{Load: 1, Shape: twoColumns.Shape()}
		var got []string
		f := New(pgmirror.Point{Load: 1}, twoColumns, func(cut *Cut) {
			require.Equal(t, state.Position, cut.From)
			require.True(t, cut.Continues(state))
			state = cut.After(state)
			var at pgmirror.Position
			for line := range strings.Lines(string(cut.Lines)) {
				if _, err := fmt.Sscanf(line, "@%d\t%d", (*uint64)(&at.LSN), &at.Changes); err == nil {
					require.LessOrEqual(t, cut.Needs, at.LSN)
					continue
				}
				at.Changes++
				require.Equal(t, fmt.Sprintf("I%d\t%d\n", at.LSN/10, at.Changes), line)
				got = append(got, line)
			}
		})

	reading:
		for commit := 1; commit <= transactions; commit++ {
			for n := 1; n <= sizeOf(commit); n++ {
				if f.Count(pgmirror.LSN(10 * commit)) {
					f.Add(&replication.Change{Kind: pglogrepl.MessageTypeInsert, New: row(fmt.Sprint(commit), fmt.Sprint(n))})
				}
				switch random.IntN(25) {
				case 0:
					f.CutAll()
				case 1, 2:
					f.CutWhole()
				case 3:
					f.Rewind()
					commit = max(commit-1-random.IntN(3), 0)
					continue reading
				}
			}
			f.Commit()
		}
		f.CutWhole()

		var want []string
		for commit := 1; commit <= transactions; commit++ {
			for n := 1; n <= sizeOf(commit); n++ {
				want = append(want, fmt.Sprintf("I%d\t%d\n", commit, n))
			}
		}
		require.Equal(t, want, got, "seed %d", seed)
		require.Zero(t, f.Needs())
	}
}
