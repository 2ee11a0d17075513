package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// bareStages are a decode stage and an encode stage with neither bus nor store.
type bareStages struct {
	memory   *Memory
	inFlight *inFlight
	decoding *decodeStage
	encoding *encodeStage
	sealed   chan *batch
}

// bareOptions may be left zero.
type bareOptions struct {
	format datafile.Format
	cores  int
	memory int64
	// buffer lets so many batches be sealed that no stage takes.
	buffer     int
	onMismatch string
}

func newBareStages(t testing.TB, options bareOptions) *bareStages {
	// Avro is the default because Parquet's compressors are pooled, and one from outside a synctest bubble cannot be used in it.
	s := &settings.Table{LandingFormat: cmp.Or(options.format, datafile.Avro), CommitInterval: time.Hour, OnMismatch: options.onMismatch}
	planner := &planner{settings: s, opened: &catalog.Metadata{}, columns: schema.Empty()}
	decoding := s.Decoding()
	decoding.Rows.CanWiden = func(int) (bool, error) { return false, nil }
	decoder, err := newDecoder("a.b", decoding, planner)
	require.NoError(t, err)

	cores := NewCores(max(options.cores, 1))
	b := &bareStages{memory: NewMemory(cmp.Or(options.memory, 512<<20)), sealed: make(chan *batch, options.buffer)}
	b.inFlight = newInFlight(&b.memory.Budget, false)
	b.decoding = newDecodeStage(decoder, planner, b.memory, b.inFlight, b.sealed)
	b.decoding.cores = cores
	b.encoding = &encodeStage{settings: s, cores: cores, memory: b.memory, inFlight: b.inFlight}
	return b
}

// add decodes the input's next message, which has so many events.
func (b *bareStages) add(t *testing.T, in *input, count int) {
	body := strings.Repeat(fmt.Sprintf(`{"id":%d}`, in.position), count)
	require.NoError(t, b.decoding.add(t.Context(), in, []source.Message{message(in.position+1, body)}, 0))
}

// encode runs the encode stage in the background.
func (b *bareStages) encode(ctx context.Context, t testing.TB, buffer int) <-chan *batch {
	encoded := make(chan *batch, buffer)
	go b.encoding.run(ctx, func(err error) { t.Error(err) }, b.sealed, encoded)
	return encoded
}

func inputOf(stream string) *input {
	return &input{start: &checkpoint.Start{Input: checkpoint.Input{Stream: stream}, Info: &jetstream.StreamInfo{}}}
}

func ingestInput() *input { return inputOf(events.IngestStream) }

func message(sequence uint64, body string) source.Message {
	return source.Message{Msg: &nats.Msg{Data: []byte(body)}, Sequence: sequence}
}

// fakeSubscription delivers what a test gives it.
type fakeSubscription struct {
	behind atomic.Bool
	ready  notify.Signal

	mu      sync.Mutex
	waiting []source.Message
	last    uint64
	err     error
}

// deliver queues a message for each body, and wakes the source stage.
func (f *fakeSubscription) deliver(bodies ...string) {
	f.queue(bodies...)
	f.ready.Raise()
}

func (f *fakeSubscription) queue(bodies ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, body := range bodies {
		f.last++
		f.waiting = append(f.waiting, message(f.last, body))
	}
}

func (f *fakeSubscription) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
	f.ready.Raise()
}

func (f *fakeSubscription) Behind() bool { return f.behind.Load() }

func (f *fakeSubscription) Take([]source.Message) ([]source.Message, int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	messages := f.waiting
	f.waiting = nil
	return messages, 0, f.err
}

func (f *fakeSubscription) Scanned() checkpoint.Point { return checkpoint.Point{} }

func (f *fakeSubscription) Close() {}
