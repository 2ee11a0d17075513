package bus_test

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestAReaderKeepsToMaxRequestBatch(t *testing.T) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir(),
		JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 4},
	})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(s.WaitForShutdown)
	t.Cleanup(s.Shutdown)
	require.True(t, s.ReadyForConnections(time.Minute))
	b := bustest.Connect(t, s.ClientURL())
	publish(t, b, slices.Repeat([]string{events.KindCommit.Subject("a.b")}, 10)...)

	read := 0
	reader := b.Stream(events.EventStream).Reader(0, events.KindCommit.All())
	require.NoError(t, reader.Drain(t.Context(), func(bus.Delivered) { read++ }))
	require.Equal(t, 10, read)
}
