package e2e

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// busySettings keep every kind of commit coming.
func busySettings(more ...string) []string {
	return append([]string{
		"lakemill.commit.interval=10ms", "lakemill.ingest.keep=0", "self-optimizing.min-plan-interval=100",
		"self-optimizing.minor.trigger.file-count=4", "lakemill.snapshot.max-count=8",
	}, more...)
}

// crashSuite runs the tests that hold for every way of committing. choose gives a job its catalog.
func crashSuite(t *testing.T, choose func(*job)) {
	for name, test := range map[string]func(*testing.T, *job, func(*job)){
		"killed again and again": killedAgainAndAgain, "a failure at each step": failureAtEachStep, "a second writer": secondWriter,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, newJob(t), choose) })
	}
}

func TestCrashesWithTheWarehouseAsCatalog(t *testing.T) { t.Parallel(); crashSuite(t, func(*job) {}) }

func TestCrashesWithAnOutsideCatalog(t *testing.T) {
	t.Parallel()
	crashSuite(t, func(j *job) { j.useSecondLakemill() })
}

func killedAgainAndAgain(t *testing.T, j *job, choose func(*job)) {
	random := rand.New(rand.NewPCG(1, 2))
	choose(j)
	up := j.up(busySettings("table.a.avro.lakemill.write.format=avro", "table.a.avro.lakemill.partition-by=group")...)
	publishers := map[string]*publisher{"a.parquet": j.publishSteadily("a.parquet", 5), "a.avro": j.publishSteadily("a.avro", 1)}
	for range 10 {
		j.awaitCommits("a.parquet", 1)
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		up.kill()
		up = j.launch("up")
	}
	for table, p := range publishers {
		sent := p.end()
		j.flush(table)
		j.requireIDs(table, sent)
		added := 0
		for _, c := range j.requireAnnounced(table) {
			added += int(c.AddedRows)
		}
		require.Equal(t, sent, added)
		j.run("verify", table)
	}
	up.stop()
}

// step is a request that a commit makes of the store.
type step struct{ name, method, part string }

func commitSteps(outside bool) []step {
	steps := []step{
		{"marker", http.MethodPut, "marker.json"}, {"data", http.MethodPut, "/data/"}, {"rejects", http.MethodPut, "rejects.json"},
		{"manifest", http.MethodPut, "-added"}, {"list", http.MethodPut, "-list"}, {"end", http.MethodDelete, "marker.json"},
	}
	if outside {
		return append(steps, step{"commit", http.MethodPost, "/namespaces/"})
	}
	return append(steps, step{"version", http.MethodPut, ".metadata.json"}, step{"confirm", http.MethodHead, "v1.metadata.json"}, step{"hint", http.MethodPut, "version-hint"})
}

func failureAtEachStep(t *testing.T, j *job, choose func(*job)) {
	g := j.fakeS3()
	choose(j)
	// With upkeep off, every request about a table is its writer's.
	settings := []string{"lakemill.commit.interval=1h", "hoodie.table.services.enabled=false"}
	var up atomic.Pointer[process]
	up.Store(j.up(settings...))
	for _, s := range commitSteps(j.catalog != nil) {
		for _, failure := range []string{"refused", "lost", "killed-before", "killed-after"} {
			table := strings.ReplaceAll(failure, "-", "_") + "." + s.name
			j.commit(table, numbered(0, 5)...)
			if s.name == "marker" {
				// The first commit's marker would serve the next too.
				j.run("config", "set", "table."+table+".lakemill.commit.interval=2h")
			}
			// The S3 client tries three times by itself, so a failure must outlast that.
			var hits atomic.Int32
			g := g
			if s.method == http.MethodPost {
				g = j.catalog
			}
			g.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
				path := strings.Replace(r.URL.Path, "/tables/", "/", 1)
				if r.Method != s.method || !strings.Contains(path, s.part) || !strings.Contains(path, strings.Replace(table, ".", "/", 1)) {
					pass(w)
					return
				}
				switch hit := hits.Add(1); {
				case failure == "refused" && hit <= 4:
					refuse(w, http.StatusServiceUnavailable, "SlowDown")
				case failure == "lost" && hit <= 4:
					loseReply(pass)
				case failure == "killed-before" && hit == 1:
					up.Load().kill()
				case failure == "killed-after" && hit == 1:
					pass(httptest.NewRecorder())
					up.Load().kill()
				default:
					pass(w)
				}
			})
			j.send(table, append(numbered(5, 10), "not json")...)
			if s.name == "end" {
				// New settings end the series of commits, and so its marker.
				j.flush(table)
				j.try("config", "set", "table."+table+".lakemill.commit.interval=2h")
			}
			if strings.HasPrefix(failure, "killed") {
				require.NoError(t, j.conn.Publish(events.FlushSubject(events.Table(table)), nil))
				up.Load().wait()
				up.Store(j.start("up"))
			}
			j.flush(table)
			eventually(t, "the failure at "+table, func() bool { return hits.Load() > 0 })
			j.commit(table, numbered(10, 12)...)
			j.requireIDs(table, 12)
			// In an outside catalog, fencing a failed write takes an empty commit.
			commits := slices.DeleteFunc(j.requireAnnounced(table), func(c events.Commit) bool { return j.catalog != nil && c.Source == nil })
			require.Len(t, commits, 3, table)
			require.EqualValues(t, 1, commits[1].Rejected, table)
		}
	}
}

func TestReconnectInTheMiddleOfABatch(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	w := newWire(t, j.url)
	j.start("config-resolver", j.config("lakemill.commit.interval=1h"))
	j.send("a.b", numbered(0, 20_000)...)
	w.cutAfter.Store(300_000)
	j.start("table-writer", "--nats", w.url)
	eventually(t, "the first cut", func() bool { return w.cuts.Load() == 1 })
	w.cutAfter.Store(500_000)
	j.flush("a.b")
	require.EqualValues(t, 2, w.cuts.Load())
	j.requireIDs("a.b", 20_000)
	j.requireAnnounced("a.b")
}

func TestTheBusRestartsDuringIngest(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(busySettings()...)
	p := j.publishSteadily("a.b", 3)
	for range 2 {
		j.awaitCommits("a.b", 3)
		j.stopBus()
		j.startBus()
		j.awaitConnection()
	}
	sent := p.end()
	j.flush("a.b")
	j.requireIDs("a.b", sent)
	j.requireAnnounced("a.b")
}

// A writer that is frozen in the middle of its commit loses its table to a second one, and then wakes.
func secondWriter(t *testing.T, j *job, choose func(*job)) {
	g := j.fakeS3()
	choose(j)
	j.start("config-resolver", j.config(busySettings()...))
	first := j.start("table-writer")
	p := j.publishSteadily("a.b", 2)
	j.awaitCommits("a.b", 3)

	var frozen atomic.Bool
	g.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "writer0") && strings.Contains(r.URL.Path, "-list") && frozen.CompareAndSwap(false, true) {
			first.signal(syscall.SIGSTOP)
		}
		pass(w)
	})
	eventually(t, "the freeze", frozen.Load)
	second := j.start("table-writer")
	j.awaitCommits("a.b", 5)
	first.signal(syscall.SIGCONT)
	j.awaitCommits("a.b", 10)
	second.stop()
	j.awaitCommits("a.b", 3)

	sent := p.end()
	j.flush("a.b")
	j.requireIDs("a.b", sent)
	j.requireAnnounced("a.b")
	j.run("verify", "a.b")
}

func TestTheBusIsWipedAndTheWarehouseStays(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h", "table.a.b.lakemill.write.format=avro")
	j.commit("a.b", numbered(0, 10)...)
	j.commit("a.b", numbered(10, 20)...)
	j.wipeBus()
	eventually(t, "new streams", func() bool { _, err := j.js.Stream(j.ctx(), events.EventStream); return err == nil })
	// The new stream's sequences are below the stored position.
	j.commit("a.b", numbered(20, 25)...)
	j.requireIDs("a.b", 25)
	after := announced[events.Commit](j, events.KindCommit, "a.b")
	require.EqualValues(t, 3, after[len(after)-1].SequenceNumber)
}

func TestTheStreamComesBackWithoutItsTail(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("lakemill.commit.interval=1h")
	j.commit("a.b", numbered(0, 10)...)
	j.stopBus()
	backup := j.options.StoreDir + ".backup"
	require.NoError(t, os.CopyFS(backup, os.DirFS(j.options.StoreDir)))
	j.startBus()
	j.awaitConnection()
	j.commit("a.b", numbered(10, 20)...)

	// The writer is away while other messages take the lost ones' sequences.
	up.stop()
	j.stopBus()
	require.NoError(t, errors.Join(os.RemoveAll(j.options.StoreDir), os.Rename(backup, j.options.StoreDir)))
	j.startBus()
	j.awaitConnection()
	j.send("a.b", numbered(20, 35)...)
	up = j.start("up")
	j.flush("a.b")
	j.requireIDs("a.b", 35)
	j.requireAnnounced("a.b")
	up.says("lost messages that it had acknowledged")
}
