package bus_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// inAccount connects to a new server, as the one user of an account. It returns the bus and its log.
func inAccount(t *testing.T, limits, permissions string) (*bus.Bus, *strings.Builder) {
	dir := t.TempDir()
	path := filepath.Join(dir, "nats.conf")
	config := fmt.Sprintf(`
		listen: "127.0.0.1:-1"
		jetstream { store_dir: %q }
		accounts { A { jetstream { %s }, users: [{user: a, password: a, permissions { %s }}] } }
	`, dir, limits, permissions)
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	options, err := server.ProcessConfigFile(path)
	require.NoError(t, err)
	options.NoSigs = true
	running, err := server.NewServer(options)
	require.NoError(t, err)
	running.Start()
	t.Cleanup(running.Shutdown)
	require.True(t, running.ReadyForConnections(time.Minute))

	conn, err := nats.Connect(running.ClientURL(), nats.UserInfo("a", "a"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	log := &strings.Builder{}
	b, err := bus.New(conn, bus.Limits{}, slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	return b, log
}

func TestTheProbeLeavesAnAccountsLastStreamToNamedSubscriptions(t *testing.T) {
	for limit, want := range map[int]error{4: bus.ErrNoProbe, 5: nil} {
		b, log := inAccount(t, fmt.Sprint("max_streams: ", limit), "")
		require.NoError(t, b.EnsureStreams(t.Context()))
		_, err := b.JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: events.SubscriptionBucket})
		require.NoError(t, err)

		require.NoError(t, b.EnsureStreams(t.Context()))
		require.ErrorIs(t, b.Check(t.Context()), want)
		require.Equal(t, want != nil, strings.Contains(log.String(), "max_streams"), log.String())
	}
}

func TestAUserWhoMayNotProbeIsToldSoWithoutATimeout(t *testing.T) {
	b, log := inAccount(t, "max_streams: -1", `publish { deny: ["lakemill.probe", "$JS.API.STREAM.*.LAKEMILL_PROBE"] }`)
	require.NoError(t, b.EnsureStreams(t.Context()))
	require.Contains(t, log.String(), "permissions.conf")
	require.NotContains(t, log.String(), context.DeadlineExceeded.Error())

	err := b.Check(t.Context())
	require.ErrorIs(t, err, bus.ErrNoProbe)
	require.ErrorContains(t, err, "may not publish")
}
