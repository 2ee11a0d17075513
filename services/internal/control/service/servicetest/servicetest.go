// Package servicetest runs one service by itself for a test, with a bus, a warehouse and settings of its own.
package servicetest

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

// Start runs a service until the test ends, and returns its surroundings once it is ready. Every table has the
// settings that the KEY=VALUE words give. The service's HTTP routes are served on no port.
func Start(t *testing.T, s service.Service, words string) service.Env {
	b := bustest.Connect(t, bustest.Server(t))
	serveSettings(t, b, words)
	locks, err := lock.Open(t.Context(), b)
	require.NoError(t, err)
	t.Cleanup(locks.Close)

	files := storetest.Dir(t)
	ready := make(chan struct{})
	env := service.Env{
		Bus:     b,
		Store:   files,
		Catalog: file.New(files),
		HTTP:    service.HTTP{Routes: http.NewServeMux(), URL: "http://127.0.0.1"},
		Locks:   locks,
		Log:     slog.New(slog.DiscardHandler),
		Metrics: prometheus.NewRegistry(),
		Scratch: t.TempDir(),
		Ready:   sync.OnceFunc(func() { close(ready) }),
	}

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		assert.NoError(t, s.Start(t.Context(), "0.0.0", env))
	}()
	t.Cleanup(func() { <-stopped })
	select {
	case <-ready:
	case <-stopped:
		t.Fatal("the service stopped before it was ready")
	}
	return env
}

// serveSettings stands in for config-resolver.
func serveSettings(t *testing.T, b *bus.Bus, words string) {
	effective := config.Effective{Revision: 1, Digest: "fixed", Values: settingstest.Resolve(t, words).Shown()}
	endpoints, err := b.Register(t.Context(), service.ConfigResolver, "0.0.0", "Gives fixed settings.")
	require.NoError(t, err)
	t.Cleanup(endpoints.Stop)
	get := func(context.Context, string, config.Query) (config.Effective, error) { return effective, nil }
	require.NoError(t, bus.Serve(endpoints, bus.Endpoint{Name: "get", Subject: config.GetSubject}, get))
}
