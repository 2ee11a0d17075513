//go:build interop

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// cluster is every service as a process of its own, on three NATS nodes and MinIO behind a gate.
type cluster struct {
	*job
	// direct reaches MinIO without the gate.
	direct   *job
	gate     *gate
	nodes    []*process
	services []*process
}

func newCluster(t *testing.T, settings ...string) *cluster {
	c := &cluster{job: bareJob(t)}
	var urls, routes []string
	for range 3 {
		urls, routes = append(urls, "nats://127.0.0.1:"+freePort(t)), append(routes, "nats://127.0.0.1:"+freePort(t))
	}
	for i := range 3 {
		c.nodes = append(c.nodes, spawn(t, exec.Command(tool(t, "bin/nats-server"), "-js", "-n", fmt.Sprint("n", i), "-sd", filepath.Join(c.dir, fmt.Sprint("bus", i)),
			"-a", "127.0.0.1", "-p", strings.TrimPrefix(urls[i], "nats://127.0.0.1:"), "--cluster_name", "test", "--cluster", routes[i], "--routes", strings.Join(routes, ","))))
	}
	c.connect(strings.Join(urls, ","))
	store := newMinIO(t)
	c.direct = c.with(t)
	c.direct.useS3(store.url())
	target, err := url.Parse(store.url())
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	c.gate = c.gateTo(proxy)
	c.env = append(c.env, "LAKEMILL_STREAM_REPLICAS=3")
	c.services = []*process{c.start("config-resolver", c.config(settings...))}
	for _, name := range []string{"table-writer", "table-writer", "avro-optimizer", "hook-runner", "failure-monitor"} {
		c.services = append(c.services, c.start(name))
	}
	return c
}

func (c *cluster) again(p *process) *process {
	cmd := exec.Command(p.cmd.Path, p.cmd.Args[1:]...)
	cmd.Dir, cmd.Env = p.cmd.Dir, p.cmd.Env
	return spawn(c.t, cmd)
}

// disturbStore delays, drops and cuts one reply in twenty.
func (c *cluster) disturbStore(seed uint64) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 1))
	c.gate.set(func(w http.ResponseWriter, _ *http.Request, pass func(http.ResponseWriter)) {
		mu.Lock()
		fate := random.IntN(80)
		mu.Unlock()
		switch fate {
		case 0:
			time.Sleep(300 * time.Millisecond)
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			loseReply(pass)
		case 3:
			whole := httptest.NewRecorder()
			pass(whole)
			maps.Copy(w.Header(), whole.Header())
			w.WriteHeader(whole.Code)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		pass(w)
	})
}

// strike does one harm, and puts it right again.
func (c *cluster) strike(kind string, random *rand.Rand) {
	switch kind {
	case "kill":
		i := random.IntN(len(c.services))
		c.services[i].kill()
		c.services[i] = c.again(c.services[i])
	case "node":
		i := random.IntN(len(c.nodes))
		c.nodes[i].kill()
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		c.nodes[i] = c.again(c.nodes[i])
		// JetStream promises nothing once two of three nodes are behind.
		eventually(c.t, "the node to catch up", func() bool {
			return !slices.ContainsFunc([]string{events.IngestStream, events.EventStream}, func(name string) bool {
				ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
				defer cancel()
				stream, err := c.js.Stream(ctx, name)
				return err != nil || len(stream.CachedInfo().Cluster.Replicas) != 2 ||
					slices.ContainsFunc(stream.CachedInfo().Cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current || p.Offline })
			})
		})
	case "freeze":
		writer := c.services[1+random.IntN(2)]
		writer.signal(syscall.SIGSTOP)
		time.Sleep(11 * time.Second)
		writer.signal(syscall.SIGCONT)
	}
}

// checkTable holds promises 1 and 3 to 5 for one table. heard are the events that a subscriber got.
func (c *cluster) checkTable(py pyiceberg, table string, sent int, heard []events.Commit) error {
	if err := checkIDs(py.scan(c.direct, table, "").Rows, sent); err != nil {
		return err
	}
	log, previous, rows := read[events.Commit](c.direct, "log", table), int64(0), 0
	heard = slices.CompactFunc(heard, func(a, b events.Commit) bool { return a.SnapshotID == b.SnapshotID })
	for i, commit := range heard {
		switch rows += int(commit.AddedRows); {
		case commit.PreviousSequenceNumber != previous || commit.SnapshotID != log[i].SnapshotID:
			return fmt.Errorf("the event of commit %d follows that of %d", commit.SequenceNumber, previous)
		case commit.AddedFiles > 0 && commit.CommitInfo.Tags["qbeast.preCommitHook.h.passed"] != "true":
			return fmt.Errorf("commit %d has no tags", commit.SequenceNumber)
		}
		// An event's metadata must show whole commits only. PyIceberg reads no Avro.
		if previous = commit.SequenceNumber; table != "a.avro" && i%max(len(heard)/4, 1) == 0 {
			if found := len(py.ask(c.t, object{"metadata": commit.MetadataLocation}).Rows); found != rows {
				return fmt.Errorf("commit %d has %d rows, and its events add up to %d", commit.SequenceNumber, found, rows)
			}
		}
	}
	if rows != sent {
		return fmt.Errorf("the events add up to %d rows of %d", rows, sent)
	}
	return nil
}

// listen returns the commit events that a subscriber has got so far.
func (c *cluster) listen() func(table string) []events.Commit {
	subscription, err := c.client.Subscribe(c.ctx(), client.Filter{Kinds: []events.Kind{events.KindCommit}})
	require.NoError(c.t, err)
	c.t.Cleanup(subscription.Close)
	var mu sync.Mutex
	heard := map[events.Table][]events.Commit{}
	go func(ctx context.Context) {
		for ctx.Err() == nil {
			if event, err := subscription.Next(ctx); err == nil {
				commit, _ := event.Commit()
				mu.Lock()
				heard[commit.Table] = append(heard[commit.Table], commit)
				mu.Unlock()
			}
		}
	}(c.t.Context())
	return func(table string) []events.Commit {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(heard[events.Table(table)])
	}
}

// SOAK sets for how long the faults go on, and SEED their order.
func TestInteropChaos(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "0s"))
	require.NoError(t, err)
	seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("SEED"), "1"), 10, 64)
	c := newCluster(t, "lakemill.commit.interval=300ms", "lakemill.ingest.keep=2s", "self-optimizing.min-plan-interval=1000", "lakemill.snapshot.max-count=20",
		"qbeast.preCommitHook.h=check", "qbeast.preCommitHook.h.expr=addedFiles > 0", "table.a.avro.hoodie.table.type=MERGE_ON_READ",
		"self-optimizing.rewrite-all-avro=true", "table.a.shards.lakemill.shards=2", "table.a.shards.hoodie.write.concurrency.mode=optimistic_concurrency_control")
	heard, py := c.listen(), newPyIceberg(c.direct)
	publishers := map[string]*publisher{"a.plain": c.publishSteadily("a.plain", 1), "a.avro": c.publishSteadily("a.avro", 1), "a.shards": c.publishSteadily("a.shards", 1, ".0", ".1")}
	c.disturbStore(seed)

	random, struck := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
	for began := time.Now(); len(struck) == 0 || time.Since(began) < length; {
		round := []string{"kill", "kill", "kill", "kill", "kill", "kill", "node", "node", "freeze"}
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, kind := range round {
			time.Sleep(time.Duration(300+random.IntN(1500)) * time.Millisecond)
			c.strike(kind, random)
			struck[kind]++
		}
	}
	c.gate.set(nil)
	for i, service := range c.services {
		// A start can end on an error of the store, and a supervisor would start it again.
		if !service.running() {
			require.Equal(t, 1, service.wait(), service.stderr.String())
			c.services[i] = c.again(service)
		}
	}
	sent, total, commits := map[string]int{}, 0, 0
	for table, p := range publishers {
		sent[table] = p.end()
	}
	for table := range publishers {
		eventually(t, "a flush of "+table, func() bool { return c.client.Flush(c.ctx(), table) == nil })
		eventually(t, "upkeep, and the subscriber", func() bool {
			return c.direct.describe(table).Formats["avro"].Files == 0 && len(heard(table)) >= len(read[object](c.direct, "log", table))
		})
		require.NoError(t, c.checkTable(py, table, sent[table], heard(table)), "%s, seed %d", table, seed)
		total, commits = total+sent[table], commits+len(heard(table))
	}
	t.Logf("%d events and %d commits through %v", total, commits, struck)
}

// A writer is built without its checkpoint check. It is frozen with a batch in hand, which a second
// writer then commits too, and the checker must see that.
func TestInteropTheCheckerCanFail(t *testing.T) {
	j, _ := realJob(t)
	path, err := filepath.Abs("../services/internal/table/commit/check.go")
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	const call = "err := checkMove(state, move, c.Checkpoints); err != nil"
	require.Contains(t, string(source), call)
	overlay, err := json.Marshal(object{"Replace": object{path: j.file("check.go", strings.Replace(string(source), call, call+" && false", 1))}})
	require.NoError(t, err)
	broken := filepath.Join(j.dir, "broken")
	built, err := exec.Command("go", "build", "-overlay", j.file("overlay.json", string(overlay)), "-o", broken, "../services/lakemill").CombinedOutput()
	require.NoError(t, err, string(built))

	// Eager cleaning would fence the frozen writer by its marker, and so stop it without that check.
	j.start("config-resolver", j.config("lakemill.commit.interval=1h", "hoodie.cleaner.policy.failed.writes=LAZY"))
	port := freePort(t)
	cmd := j.command("table-writer", "--warehouse", j.warehouse, "--http-port", port)
	cmd.Path = broken
	first := replica{spawn(t, cmd), port}
	first.says("msg=ready")
	j.commit("a.b", numbered(0, 1)...)
	j.send("a.b", numbered(1, 2)...)
	eventually(t, "the batch to be in hand", func() bool { return !strings.Contains(first.metrics(), "lakemill_buffered_bytes 0\n") })
	first.signal(syscall.SIGSTOP)
	j.start("table-writer")
	j.flush("a.b")
	first.signal(syscall.SIGCONT)
	first.stop()
	checker := &cluster{job: j, direct: j}
	require.ErrorContains(t, checker.checkTable(newPyIceberg(j), "a.b", 2, nil), "id 1 is in the table 2 times")
}
