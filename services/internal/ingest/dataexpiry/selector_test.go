package dataexpiry

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/removal"
)

func TestEachTypeOfFieldExpiresAtTheCutoff(t *testing.T) {
	cutoff := time.Date(2024, 3, 10, 12, 0, 0, 0, time.UTC)
	const day = 19792
	seconds := int(cutoff.Unix())
	for _, c := range []struct {
		kind    schema.Kind
		pattern string
		seconds bool
		// The cutoff is at or after expired, and before kept. byBounds is set if a file of expired values need not be read.
		expired, kept any
		byBounds      bool
	}{
		{kind: schema.TimestampTz, expired: seconds * 1e6, kept: seconds*1e6 + 1, byBounds: true},
		{kind: schema.Date, expired: day, kept: day + 1, byBounds: true},
		{kind: schema.Long, expired: seconds * 1e3, kept: seconds*1e3 + 1, byBounds: true},
		{kind: schema.Long, seconds: true, expired: seconds, kept: seconds + 1, byBounds: true},
		{kind: schema.String, pattern: "yyyy-MM-dd", expired: "2024-03-10", kept: "2024-03-11", byBounds: true},
		{kind: schema.String, pattern: "yyyy-MM-dd HH:mm:ss", expired: "2024-03-10 11:49:59", kept: "2024-03-10 12:00:01", byBounds: true},
		{kind: schema.String, pattern: "dd/MM/yyyy", expired: "31/01/2024", kept: "01/04/2024"},
		{kind: schema.String, pattern: "yyyy-MM-dd HHXX", expired: "2024-03-10 14+0200", kept: "2024-03-10 11-0200"},
	} {
		table := committest.Open(t, storetest.Dir(t))
		root := committest.With(committest.Columns(), 2, "at", c.kind)
		files := [][][]byte{
			{committest.Row(1, c.expired)},
			{committest.Row(2, c.expired), committest.Row(3, c.kept)},
			{committest.Row(4, c.expired), committest.Row(5)},
			{committest.Row(6)},
		}
		for _, rows := range files {
			require.NoError(t, table.Finish(table.StageRows(root, rows...)))
		}
		options := Options{Field: "at", Seconds: c.seconds}
		options.Pattern, _ = ParsePattern(c.pattern)

		// The table is one partition.
		for level, want := range map[Level]string{Partition: "[]", File: "[1 1]", Row: "[1 1 1]"} {
			options.Level = level
			var selector *Selector
			job := removal.Job{Committer: table.Committer}
			job.Select = func(ctx context.Context, head *catalog.Table) (_ removal.Selector, err error) {
				selector, err = NewSelector(ctx, head, options, cutoff)
				return selector, err
			}
			touched, err := job.Preview(t.Context(), table.Newest())
			require.NoError(t, err)
			var rows []int64
			for _, file := range touched {
				rows = append(rows, file.Rows)
			}
			require.Equal(t, want, fmt.Sprint(rows), "%+v at the level %s", c, level)
			if level != Partition {
				require.Equal(t, c.byBounds, selector.Judge(table.Files()[0]) == removal.EveryRow, "%+v", c)
			}
		}
	}
}

func TestTextThatIsNoTimeStays(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	root := committest.With(committest.Columns(), 2, "at", schema.String)
	require.NoError(t, table.Finish(table.StageRows(root, committest.Row(1, ""), committest.Row(2, "2020-01-01"))))
	pattern, err := ParsePattern("yyyy-MM-dd")
	require.NoError(t, err)
	selector, err := NewSelector(t.Context(), table.Newest(), Options{Field: "at", Level: File, Pattern: pattern}, time.Now())
	require.NoError(t, err)

	require.Equal(t, removal.Unsure, selector.Judge(table.Files()[0]))
	picked, err := selector.Picker(root)(committest.Row(1, ""))
	require.NoError(t, err)
	require.False(t, picked)
	require.True(t, selector.SawMisfit)
}

func TestMaintenanceDoesNotMoveTheCutoff(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	written := table.Newest().Current().Time()
	for range 5 {
		change := table.StageRewrite(committest.Columns(), committest.Row(1))
		change.Kind = commit.Removal
		require.NoError(t, table.Finish(change))
	}
	cutoff, err := Options{Retention: time.Hour}.Cutoff(t.Context(), table.Newest(), time.Now().AddDate(1, 0, 0))
	require.NoError(t, err)
	require.Equal(t, written.Add(-time.Hour), cutoff)
}

// expiring returns how many rows each file would lose, and the selector that says so.
func expiring(t *testing.T, table *committest.Table, options Options) (rows []int64, selector *Selector) {
	options.Field = "at"
	job := removal.Job{Committer: table.Committer}
	job.Select = func(ctx context.Context, head *catalog.Table) (_ removal.Selector, err error) {
		selector, err = NewSelector(ctx, head, options, time.Date(2024, 3, 10, 12, 0, 0, 0, time.UTC))
		return selector, err
	}
	touched, err := job.Preview(t.Context(), table.Newest())
	require.NoError(t, err)
	for _, file := range touched {
		rows = append(rows, file.Rows)
	}
	return rows, selector
}

const (
	expiredMillis = 1_600_000_000_000
	youngMillis   = 1_800_000_000_000
)

func TestAFileFromBeforeTheFieldHoldsNoPartitionBack(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	root := committest.With(committest.Columns(), 2, "at", schema.Long)
	require.NoError(t, table.Finish(table.StageRows(root, committest.Row(2, expiredMillis))))

	rows, selector := expiring(t, table, Options{Level: Partition})
	require.Equal(t, []int64{1}, rows)
	require.Equal(t, removal.NoRow, selector.Judge(table.Files()[0]), "it need not be read at each look")
}

func TestAnEnginesFileWithNoBoundsIsRead(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	root := committest.With(committest.Columns(), 2, "at", schema.Long)
	require.NoError(t, table.Finish(table.StageRows(root, committest.Row(1, expiredMillis))))
	table.Impose(table.Insert(datafile.Parquet, root, committest.Row(2, expiredMillis), committest.Row(3, expiredMillis), committest.Row(4)))
	rows, _ := expiring(t, table, Options{Level: Partition})
	require.Equal(t, []int64{1, 2}, rows)

	table.Impose(table.Insert(datafile.Parquet, root, committest.Row(5, expiredMillis), committest.Row(6, youngMillis)))
	for level, want := range map[Level][]int64{Partition: nil, File: {1, 2}, Row: {1, 2, 1}} {
		rows, _ := expiring(t, table, Options{Level: level})
		require.Equal(t, want, rows, level)
	}
}

func TestSecondsThatAreReadAsMillisecondsStay(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	root := committest.With(committest.Columns(), 2, "at", schema.Long)
	require.NoError(t, table.Finish(table.StageRows(root, committest.Row(1, youngMillis/1000))))
	require.NoError(t, table.Finish(table.StageRows(root, committest.Row(2, youngMillis/1000), committest.Row(3, expiredMillis))))
	for _, level := range []Level{Partition, File, Row} {
		rows, selector := expiring(t, table, Options{Level: level})
		require.Equal(t, []int64{1}, rows, level)
		require.True(t, selector.SawSeconds)
	}
}

func TestAZeroDateStays(t *testing.T) {
	for text, values := range map[string][2]string{
		"yyyy-MM-dd":          {"0000-00-00", "2020-01-01"},
		"yyyy-MM-dd HH:mm:ss": {"0000-00-00 00:00:00", "2020-01-01 00:00:00"},
	} {
		table := committest.Open(t, storetest.Dir(t))
		root := committest.With(committest.Columns(), 2, "at", schema.String)
		require.NoError(t, table.Finish(table.StageRows(root, committest.Row(1, values[0]), committest.Row(2, values[1]))))
		pattern, err := ParsePattern(text)
		require.NoError(t, err)
		rows, selector := expiring(t, table, Options{Level: File, Pattern: pattern})
		require.Equal(t, []int64{1}, rows, text)
		require.True(t, selector.SawMisfit)
	}
}
