// Package bustest gives tests a bus of their own.
package bustest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// Server starts a server on loopback that ends with the test, and returns its URL.
func Server(t testing.TB) string {
	server, err := bus.StartEmbedded(bus.EmbeddedOptions{Dir: t.TempDir(), Sync: time.Minute}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server.URL()
}

// Connect returns a connection on which the streams exist.
func Connect(t testing.TB, url string) *bus.Bus {
	conn, err := nats.Connect(url)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	b, err := bus.New(conn, bus.Limits{}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	require.NoError(t, b.EnsureStreams(t.Context()))
	return b
}
