package bus_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

// drawnStream fills a stream with messages on s.0 to s.19, and removes some. It returns the subject of each sequence, or "".
func drawnStream(t *testing.T, b *bus.Bus, random *rand.Rand, mostConsumers int) []string {
	stream, err := b.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s.*"}, MaxConsumers: mostConsumers})
	require.NoError(t, err)
	held := []string{""}
	for sequence := uint64(1); sequence <= 400; sequence++ {
		subject := fmt.Sprint("s.", min(random.IntN(20), random.IntN(20)))
		_, err := b.JS.Publish(t.Context(), subject, nil)
		require.NoError(t, err)
		if random.IntN(20) == 0 {
			require.NoError(t, stream.DeleteMsg(t.Context(), sequence))
			subject = ""
		}
		held = append(held, subject)
	}
	return held
}

func TestSurplusIsWhatTheStreamHoldsBeyondTheReadersCount(t *testing.T) {
	for _, condition := range []string{"quiet", "busy", "no consumer left"} {
		t.Run(condition, func(t *testing.T) {
			b, random := bustest.Connect(t, bustest.Server(t)), rand.New(rand.NewPCG(1, 2))
			held := drawnStream(t, b, random, 1)
			switch condition {
			case "busy":
				var publishing sync.WaitGroup
				t.Cleanup(publishing.Wait)
				publishing.Go(func() {
					for t.Context().Err() == nil {
						_, _ = b.JS.Publish(t.Context(), "s.0", nil)
					}
				})
			case "no consumer left":
				_, err := b.JS.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "someone-else"})
				require.NoError(t, err)
			}
			for range 12 {
				r := bus.Range{After: random.Uint64N(100), Through: 100 + random.Uint64N(300)}
				for i := range []int{1, 3, 12}[random.IntN(3)] {
					r.Filters = append(r.Filters, fmt.Sprint("s.", i))
				}
				var count uint64
				for _, subject := range held[r.After+1 : r.Through+1] {
					if slices.Contains(r.Filters, subject) {
						count++
					}
				}
				for _, given := range []uint64{0, count - min(count, 1), count, count + 5} {
					surplus, err := b.Stream("S").Surplus(t.Context(), r, given)
					require.NoError(t, err)
					require.Equal(t, count-min(count, given), surplus, "%+v, given %d", r, given)
				}
			}
		})
	}
}
