//go:build interop

package postgressource

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

const (
	longWait  = 60 * time.Second
	shortWait = 20 * time.Millisecond
)

// rig is a real PostgreSQL and a real bus around postgres-source, with stand-ins for the other services.
type rig struct {
	*pgtest.Server
	t       *testing.T
	bus     *bus.Bus
	files   store.Store
	writer  *writer
	options Options
	// stop ends the replica that start has started.
	stop func()
}

func newRig(t *testing.T, statements ...string) *rig {
	t.Parallel()
	r := &rig{Server: pgtest.Start(t), t: t, bus: bustest.Connect(t, bustest.Server(t)), files: storetest.Dir(t)}
	r.writer = startWriter(t, r.bus)
	r.options.URL = r.URL()
	r.Exec(statements...)

	resolver, err := r.bus.Register(t.Context(), service.ConfigResolver, "0.0.0", "Takes every change.")
	require.NoError(t, err)
	t.Cleanup(resolver.Stop)
	change := func(context.Context, string, config.Change) (config.Outcome, error) { return config.Outcome{}, nil }
	require.NoError(t, bus.Serve(resolver, bus.Endpoint{Name: "change", Subject: config.ChangeSubject}, change))
	return r
}

func (r *rig) start() {
	s, err := New(r.options)
	require.NoError(r.t, err)
	ready := make(chan struct{})
	env := service.Env{
		Bus: r.bus, Store: r.files, Catalog: r.writer, Metrics: prometheus.NewRegistry(),
		Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)), Ready: sync.OnceFunc(func() { close(ready) }),
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r.t, s.Start(ctx, "0.0.0", env)) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(r.stop)
	<-ready
}

// flush returns once a mirror has all that is committed. It waits out any problem.
func (r *rig) flush(table events.Table) {
	r.t.Helper()
	request := pgsource.SyncRequest{Table: table}
	var reply pgsource.SyncReply
	var err error
	for deadline := time.Now().Add(longWait); time.Now().Before(deadline); time.Sleep(shortWait) {
		reply, err = bus.Ask[pgsource.SyncReply](r.t.Context(), r.bus, service.PostgresSource, pgsource.SyncSubject, request)
		request.Through = reply.Through
		if reply.Sent != nil && r.writer.state(table).Reaches(*reply.Sent) {
			return
		}
	}
	r.t.Fatalf("%s is not flushed: %+v, %v, %+v", table, reply.Problem, err, r.report())
}

// requireMirrored flushes the mirror of a table of the schema public, and compares the two.
func (r *rig) requireMirrored(table string) {
	r.t.Helper()
	r.requireRows(events.Table("public."+table), "SELECT * FROM "+table)
}

func (r *rig) requireRows(table events.Table, query string) {
	r.t.Helper()
	r.flush(table)
	conn := r.Connect()
	defer conn.Close(r.t.Context())
	_, err := conn.Exec(r.t.Context(), "SET TimeZone = UTC; SET IntervalStyle = iso_8601; SET DateStyle = ISO")
	require.NoError(r.t, err)
	var text strings.Builder
	_, err = conn.PgConn().CopyTo(r.t.Context(), &text, "COPY ("+query+") TO STDOUT (HEADER)")
	require.NoError(r.t, err)
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
	slices.Sort(lines[1:])
	require.Equal(r.t, lines, r.writer.text(table))
}

func (r *rig) report() pgsource.Report {
	report, err := bus.Ask[pgsource.Report](r.t.Context(), r.bus, service.PostgresSource, pgsource.ReportSubject, struct{}{})
	assert.NoError(r.t, err)
	return report
}

// awaitTable waits until the report on a table, by its name in PostgreSQL, has a phase and a text among its warnings.
func (r *rig) awaitTable(source string, phase pgsource.Phase, text string) (found pgsource.TableReport) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		tables := r.report().Tables
		at := slices.IndexFunc(tables, func(table pgsource.TableReport) bool { return table.Source == source })
		require.GreaterOrEqual(t, at, 0, "%+v", tables)
		found = tables[at]
		require.Equal(t, phase, found.Phase, "%+v", found)
		if text != "" {
			require.NotEmpty(t, found.Warnings)
			require.Contains(t, found.Warnings[0].Text, text)
		}
	}, longWait, shortWait)
	return found
}

func (r *rig) awaitProblem(text string) (problem *pgsource.Problem) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		problem = r.report().Problem
		require.NotNil(t, problem)
		require.Contains(t, problem.Text, text)
	}, longWait, shortWait)
	return problem
}

// runHint runs the statements of a hint, as a user who pastes them would.
func (r *rig) runHint(hint string) {
	r.t.Helper()
	statements := strings.SplitAfter(strings.TrimPrefix(hint, "as a superuser: "), ";")
	r.Exec(statements[:len(statements)-1]...)
}
