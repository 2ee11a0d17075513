package tablewriter

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
	"github.com/lakemill/lakemill/services/table-writer/supervisor"
)

// quick allows two tables, and sees a stall soon.
var quick = supervisor.Limits{
	MaxTables:      2,
	ReviewInterval: 50 * time.Millisecond,
	WatchInterval:  50 * time.Millisecond,
	StallAfter:     func(interval time.Duration) time.Duration { return 100*interval + 200*time.Millisecond },
}

// startWriter runs a writer in the named group, beside a stand-in for config-resolver.
func startWriter(t *testing.T, url, group string, files store.Store, memory int64, words string) prometheus.Gatherer {
	metrics := prometheus.NewRegistry()
	ready := make(chan struct{})
	values := settingstest.Resolve(t, words).Values
	env := service.Env{
		Bus: bustest.Connect(t, url), Store: files, Catalog: file.New(files), Locks: &lock.Providers{},
		Log: slog.New(slog.DiscardHandler), Metrics: metrics,
		Scratch: t.TempDir(), Memory: memory, Ready: func() { close(ready) },
	}
	s := service.Service{Name: "test", Run: func(ctx context.Context, env service.Env) error {
		resolve := func(context.Context, string, config.Query) (config.Effective, error) {
			return config.Effective{Digest: "fixed", Values: values}, nil
		}
		assert.NoError(t, bus.Serve(env.Endpoints, bus.Endpoint{Name: "get", Subject: config.GetSubject}, resolve))
		return run(ctx, env, group, quick)
	}}
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, s.Start(t.Context(), "0.0.0", env)) })
	t.Cleanup(running.Wait)
	<-ready
	return metrics
}

func newClient(t *testing.T, url string) *client.Client {
	c, err := client.New(bustest.Connect(t, url).Conn)
	require.NoError(t, err)
	return c
}

func publishIDs(t *testing.T, c *client.Client, table string, first, end int) {
	var bodies [][]byte
	for id := first; id < end; id++ {
		bodies = append(bodies, fmt.Appendf(nil, `{"id":%d,"pad":"%0200d"}`, id, id))
	}
	require.NoError(t, c.Publish(t.Context(), table, bodies...))
}

func requireIDs(t *testing.T, files store.Store, end int) {
	ids := committest.Open(t, files).IDs()
	require.Len(t, ids, end)
	for i, id := range ids {
		require.EqualValues(t, i, id)
	}
}

// Writers in different groups know nothing of each other's leases, so both write the table.
func TestTwoWritersWithNoLease(t *testing.T) {
	url := bustest.Server(t)
	files := storetest.Dir(t)
	var tried [2]atomic.Int32
	for i := range tried {
		startWriter(t, url, fmt.Sprint("group", i), storetest.Faulty{Store: files, Around: func(op, _ string, do func() error) error {
			if op == "create" {
				tried[i].Add(1)
			}
			return do()
		}}, 64<<20, "lakemill.commit.interval=2ms hoodie.write.concurrency.mode=optimistic_concurrency_control")
	}
	c := newClient(t, url)
	sent := 0
	for ; tried[0].Load() < 10 || tried[1].Load() < 10; sent += 3 {
		publishIDs(t, c, "a.b", sent, sent+3)
	}
	require.NoError(t, c.Flush(t.Context(), "a.b"))
	requireIDs(t, files, sent)
}

func TestAStuckTableHoldsUpNoOther(t *testing.T) {
	url := bustest.Server(t)
	files := storetest.Dir(t)
	stuck := make(chan struct{})
	var blocking atomic.Bool
	startWriter(t, url, "group", storetest.Faulty{Store: files, Around: func(_, key string, do func() error) error {
		if strings.HasPrefix(key, "a/b/data/") && blocking.Load() {
			<-stuck
		}
		return do()
	}}, 64<<20, "lakemill.commit.interval=5ms")
	c := newClient(t, url)
	for _, table := range []string{"a.b", "a.quiet"} {
		publishIDs(t, c, table, 0, 1)
		require.NoError(t, c.Flush(t.Context(), table))
	}
	// More than the whole budget waits for the table whose store hangs.
	blocking.Store(true)
	const backlog = 120_000
	publishIDs(t, c, "a.b", 1, backlog)
	publishIDs(t, c, "a.quiet", 1, 2)
	require.NoError(t, c.Flush(t.Context(), "a.quiet"))
	close(stuck)
	require.NoError(t, c.Flush(t.Context(), "a.b"))
	requireIDs(t, files, backlog)
}

func TestALongRewriteHoldsUpNeitherIngestNorFlush(t *testing.T) {
	url := bustest.Server(t)
	files := storetest.Dir(t)
	rewriting := make(chan struct{}, 100)
	startWriter(t, url, "group", storetest.Faulty{Store: files, Around: func(op, key string, do func() error) error {
		if op == "put" && strings.Contains(key, "data/upkeep") {
			rewriting <- struct{}{}
			<-t.Context().Done()
		}
		return do()
	}}, 64<<20, "lakemill.write.format=avro self-optimizing.rewrite-all-avro=true")
	c := newClient(t, url)
	for id := range 3 {
		publishIDs(t, c, "a.b", id, id+1)
		require.NoError(t, c.Flush(t.Context(), "a.b"))
		if id == 0 {
			<-rewriting
		}
	}
	requireIDs(t, files, 3)
}

func TestAPanicFailsOnlyItsTable(t *testing.T) {
	url := bustest.Server(t)
	startWriter(t, url, "group", storetest.Faulty{Store: storetest.Dir(t), Around: func(op, key string, do func() error) error {
		if op == "put" && strings.HasPrefix(key, "a/bad/data") {
			panic("a bug")
		}
		return do()
	}}, 64<<20, "")
	c := newClient(t, url)
	failures, err := c.Subscribe(t.Context(), client.Filter{Kinds: []events.Kind{events.KindFailure}})
	require.NoError(t, err)
	defer failures.Close()
	publishIDs(t, c, "a.bad", 0, 1)
	publishIDs(t, c, "a.b", 0, 1)
	require.ErrorIs(t, c.Flush(t.Context(), "a.bad"), client.ErrTableFailed)
	require.NoError(t, c.Flush(t.Context(), "a.b"))
	failure, err := failures.Next(t.Context())
	require.NoError(t, err)
	require.Contains(t, string(failure.Body), "panic: a bug")
}

func TestTheLimitOfTables(t *testing.T) {
	url := bustest.Server(t)
	files := storetest.Dir(t)
	metrics := startWriter(t, url, "group", files, 64<<20, "lakemill.commit.interval=1ms")
	c := newClient(t, url)
	heard, err := c.Subscribe(t.Context(), client.Filter{Table: "a.three", Kinds: []events.Kind{events.KindFailure, events.KindCommit}})
	require.NoError(t, err)
	defer heard.Close()
	for _, table := range []string{"a.one", "a.two"} {
		publishIDs(t, c, table, 0, 1)
		require.NoError(t, c.Flush(t.Context(), table))
	}
	publishIDs(t, c, "a.three", 0, 1)
	require.ErrorContains(t, c.Flush(t.Context(), "a.three"), "limit of 2 tables")
	event, err := heard.Next(t.Context())
	require.NoError(t, err)
	require.Contains(t, string(event.Body), "limit of 2 tables")
	require.EqualValues(t, 2, stateMetric(t, metrics, "a.three"))

	warehouse := file.New(files)
	dropper := commit.Committer{Store: files, Catalog: warehouse, Table: "a.one"}
	require.NoError(t, dropper.Drop(t.Context(), warehouse, nil, true))
	for event.Kind != events.KindCommit {
		event, err = heard.Next(t.Context())
		require.NoError(t, err)
	}
}

// stateMetric is a table's lakemill_table_state, or -1.
func stateMetric(t *testing.T, metrics prometheus.Gatherer, table string) float64 {
	families, err := metrics.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if family.GetName() == "lakemill_table_state" && label.GetValue() == table {
					return metric.GetGauge().GetValue()
				}
			}
		}
	}
	return -1
}

func TestTheWatchdogNamesTheStageThatHangs(t *testing.T) {
	for stage, hangsAt := range map[string]string{
		pipeline.StageOpen:   "a/b/metadata/",
		pipeline.StageUpload: "a/b/data/",
		pipeline.StageCommit: "a/b/metadata/v1",
	} {
		t.Run(stage, func(t *testing.T) {
			url := bustest.Server(t)
			files := storetest.Dir(t)
			released := make(chan struct{})
			hanging := storetest.Faulty{Store: files, Around: func(op, key string, do func() error) error {
				if strings.HasPrefix(key, hangsAt) && (stage == pipeline.StageOpen || op == "put" || op == "create") {
					select {
					case <-released:
					case <-t.Context().Done():
					}
				}
				return do()
			}}
			metrics := startWriter(t, url, "group", hanging, 64<<20, "lakemill.commit.interval=1ms lakemill.retry.timeout=1ms")
			c := newClient(t, url)
			failures, err := c.Subscribe(t.Context(), client.Filter{Kinds: []events.Kind{events.KindFailure}})
			require.NoError(t, err)
			defer failures.Close()
			publishIDs(t, c, "a.b", 0, 1)
			for failure := (events.Failure{}); failure.Stage != stage; {
				event, err := failures.Next(t.Context())
				require.NoError(t, err)
				require.NoError(t, json.Unmarshal(event.Body, &failure))
				require.False(t, failure.Final)
			}
			require.EqualValues(t, 1, stateMetric(t, metrics, "a.b"))
			close(released)
			require.NoError(t, c.Flush(t.Context(), "a.b"))
			require.Eventually(t, func() bool { return stateMetric(t, metrics, "a.b") == 0 }, time.Minute, 10*time.Millisecond)
		})
	}
}
