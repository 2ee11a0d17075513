package tablewriter

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// bareAttempt has the decode and encode stages, and neither bus nor store.
func bareAttempt(t testing.TB, format datafile.Format, cores int) (*attempt, *input) {
	w := &writer{memory: newMemory(512 << 20), encoders: make(chan struct{}, cores)}
	a := &attempt{
		table: &table{writer: w}, settings: &settings.Table{LandingFormat: format, CommitInterval: time.Hour},
		began: &catalog.Metadata{}, due: time.NewTimer(time.Hour), sealed: make(chan *batch), ended: notify.NewSignal(),
	}
	var err error
	a.decoder, err = decode.New(schema.Empty(), 0, decode.Options{Rows: rowbuild.Options{CanWiden: func(int) (bool, error) { return false, nil }}})
	require.NoError(t, err)
	return a, &input{Start: &checkpoint.Start{Info: &jetstream.StreamInfo{}}}
}

func add(t *testing.T, a *attempt, in *input, events int) {
	m := &nats.Msg{Data: []byte(strings.Repeat(fmt.Sprintf(`{"id":%d}`, in.position), events))}
	require.NoError(t, a.fill(t.Context(), in, []source.Message{{Msg: m, Sequence: in.position + 1}}, 0))
}

func TestBatchesKeepTheirOrderOnSeveralCores(t *testing.T) {
	a, in := bareAttempt(t, datafile.Parquet, 4)
	sizes, encoded := []int{50_000, 1, 20_000, 2, 3, 30_000, 4}, make(chan *batch, 7)
	go a.encodeAll(t.Context(), func(err error) { t.Error(err) }, encoded)
	for _, size := range sizes {
		add(t, a, in, size)
		require.NoError(t, a.seal(t.Context()))
	}
	close(a.sealed)
	var got []int
	for b := range encoded {
		got = append(got, int(b.files[0].summary.Rows))
		a.end(b)
	}
	require.Equal(t, sizes, got)
	require.Zero(t, a.memory.budget.Used())
}

func TestATableWhoseCommitHangsLeavesMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Parquet's compressors are pooled, and one from outside the bubble cannot be used in it.
		a, in := bareAttempt(t, datafile.Avro, 8)
		a.memory, a.sealed = newMemory(12<<20), make(chan *batch, 8)
		for len(a.sealed) < cap(a.sealed) {
			add(t, a, in, 1000)
		}
		close(a.sealed)
		encoded := make(chan *batch)
		go a.encodeAll(t.Context(), func(err error) { t.Error(err) }, encoded)
		synctest.Wait()
		require.GreaterOrEqual(t, len(a.sealed), cap(a.sealed)-2, "each is a quarter of the budget")
		for b := range encoded {
			a.end(b)
		}
	})
}

func TestABatchGrowsWhileTheCommitBeforeItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, in := bareAttempt(t, datafile.Avro, 1)
		a.sealed = make(chan *batch, 3)
		sealed := func(after time.Duration) int {
			time.Sleep(after)
			require.NoError(t, a.sealIfDue(t.Context()))
			return len(a.sealed)
		}
		add(t, a, in, 1)
		require.Equal(t, 0, sealed(time.Minute))
		require.Equal(t, 1, sealed(time.Hour))
		for range 2 {
			add(t, a, in, 1)
			require.Equal(t, 1, sealed(time.Hour))
		}
		a.end(<-a.sealed)
		require.Len(t, a.ended, 1)
		require.Equal(t, 1, sealed(0))
		require.EqualValues(t, 2, (<-a.sealed).rows.Events)
	})
}
