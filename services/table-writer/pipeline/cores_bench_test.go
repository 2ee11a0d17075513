package pipeline

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
)

// packedMessages have 1,000 events each, of FILE or generated.
func packedMessages(b *testing.B, count int) (messages []source.Message) {
	var text []byte
	if path := os.Getenv("FILE"); path != "" {
		var err error
		text, err = os.ReadFile(path)
		require.NoError(b, err)
		if in, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
			text, err = io.ReadAll(in)
			require.NoError(b, err)
		}
	}
	for i := 0; os.Getenv("FILE") == "" && i < 100_000; i++ {
		const format = `{"id":%d,"user":"user-%d","price":%d.25,"paid":true,"at":"2026-03-01T10:%02d:00Z","tags":["a","b"]}` + "\n"
		text = fmt.Appendf(text, format, i, i*7919%5000, i%900, i%60)
	}
	lines := slices.Collect(bytes.Lines(append(bytes.TrimSpace(text), '\n')))
	lines = slices.Repeat(lines, 1000/len(lines)+1)
	for i := range count {
		m := &nats.Msg{Data: bytes.Join(lines[i%(len(lines)/1000)*1000:][:1000], nil)}
		messages = append(messages, source.Message{Msg: m, Sequence: uint64(i + 1)})
	}
	return messages
}

// throughStages runs the decode and encode stages, and drops the files.
func throughStages(b *testing.B, format datafile.Format, messages []source.Message, cores int) {
	stages := newBareStages(b, bareOptions{format: format, cores: cores})
	encoded := stages.encode(b.Context(), b, 0)
	rows := 0
	var dropping sync.WaitGroup
	dropping.Go(func() {
		for each := range encoded {
			rows += int(each.files[0].summary.Rows)
			stages.inFlight.end(each)
		}
	})

	in := ingestInput()
	// A full subscription holds about this many.
	perTake := max(2, 3*source.Backlog/len(messages[0].Data))
	for taken := range slices.Chunk(messages, perTake) {
		require.NoError(b, stages.decoding.add(b.Context(), in, taken, source.Backlog))
	}
	require.NoError(b, stages.decoding.seal(b.Context()))
	close(stages.sealed)
	dropping.Wait()
	require.Equal(b, 1000*len(messages), rows)
}

// BenchmarkCores also runs two tables that share nothing, which shows what the second core has to give.
func BenchmarkCores(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	messages := slices.Repeat(packedMessages(b, 100), 20)
	rounds, _ := strconv.Atoi(cmp.Or(os.Getenv("ROUNDS"), "5"))
	for _, format := range []datafile.Format{datafile.Avro, datafile.Parquet} {
		rate := func(cores, tables int) float64 {
			runtime.GOMAXPROCS(cores)
			began := time.Now()
			var running sync.WaitGroup
			for range tables {
				running.Go(func() { throughStages(b, format, messages[:len(messages)/tables], cores/tables) })
			}
			running.Wait()
			return 1000 * float64(len(messages)) / time.Since(began).Seconds()
		}
		var one, two, apart []float64
		for i := range rounds {
			one = append(one, rate(1, 1))
			two = append(two, rate(2, 1)/one[i])
			apart = append(apart, rate(2, 2)/one[i])
		}
		median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
		fmt.Printf("%-8s %8.0f events/s on one core, %.2f times that on two; two tables on two: %.2f times\n",
			format, median(one), median(two), median(apart))
	}
}
