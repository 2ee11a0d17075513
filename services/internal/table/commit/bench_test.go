package commit_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// readingOutbox reads a commit's files, as an announcement does.
type readingOutbox struct{}

func (readingOutbox) Publish(ctx context.Context, table *catalog.Table) error {
	_, err := table.AddedFiles(ctx, table.Current())
	return err
}

func (readingOutbox) PublishedThrough(table *catalog.Table) int64 { return table.LastSequence }

func userTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano())
}

// BenchmarkRun commits the description of one file of 26 columns. The table has 100 snapshots at first, and keeps
// them all, so compare runs with the same -benchtime, such as 100x. It leaves out the kernel's time for the files.
func BenchmarkRun(b *testing.B) {
	table := committest.Open(b, storetest.Dir(b))
	table.Frequent = true
	columns := committest.Columns()
	summary := datafile.Summary{Rows: 200, Bytes: 9000, Columns: map[int]datafile.Column{}}
	for id := 2; id <= 26; id++ {
		columns = committest.With(columns, id, fmt.Sprint("column_", id), schema.String)
		summary.Columns[id] = datafile.Column{Lower: fmt.Append(nil, "10.0.0.", id), Upper: fmt.Append(nil, "www.example", id)}
	}

	table.Newest()
	run := func() {
		shape := commit.Shape{Columns: columns, Before: schema.Empty(), LastColumnID: 26, Spec: table.Spec}
		change := &commit.Change{Kind: commit.Batch, Operation: commit.Append, Shape: shape}
		describe := func(_ context.Context, base *catalog.Table) error {
			file, err := catalog.NewFile(base.URL(change.Write.DataKey(datafile.Parquet)), datafile.Parquet, table.Spec, nil, summary)
			change.Add = []catalog.File{file}
			return err
		}
		_, err := table.Run(b.Context(), commit.Transaction{
			Policy: table.Policy, Outbox: readingOutbox{}, Change: change, Base: table.Head(), Owner: table.Owner, WriteFiles: describe,
		})
		require.NoError(b, err)
	}
	for range 100 {
		run()
	}

	b.ReportAllocs()
	before := userTime(b)
	for b.Loop() {
		run()
	}
	b.ReportMetric((userTime(b)-before).Seconds()*1000/float64(b.N), "user-ms/op")
}
