package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

// The count lasts longer than a minute, which is the longest pause of the loops that ask only the bus.
func TestAJobAtRestLeavesTheStoreAlone(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	m := newMeter(j.fakeS3())
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "OWN", Subjects: []string{"own.>"}, MaxAge: time.Hour})
	require.NoError(t, err)
	j.serveHook("after", func(context.Context, hook.Request) (map[string]string, error) { return map[string]string{}, nil })
	j.up("self-optimizing.min-plan-interval=100", "self-optimizing.minor.trigger.interval=400",
		"hoodie.client.heartbeat.interval_in_ms=500", "table.a.hooked.qbeast.postCommitHook.p=after",
		"table.a.avro.hoodie.table.type=MERGE_ON_READ", "table.a.avro.self-optimizing.rewrite-all-avro=true",
		"table.a.own.lakemill.source.stream=OWN", "table.a.sharded.lakemill.shards=2", "table.a.sharded."+optimistic)
	j.sendTo("own.x", numbered(0, 3)...)
	tables := []string{"a.hooked", "a.avro", "a.own", "a.sharded"}
	for _, table := range tables {
		j.commit(table, numbered(3, 6)...)
	}
	eventually(t, "the job to come to rest", func() bool {
		m.take()
		time.Sleep(3 * time.Second)
		return len(m.take()) == 0
	})

	time.Sleep(65 * time.Second)
	requests := m.take()
	const pipelines = 5
	allowed := map[string]int{
		// Each pipeline looks for commits that nobody announced. Its first look may find another service's commit.
		"HEAD .metadata.json": 4 * pipelines, "GET version-hint.text": pipelines, "GET .metadata.json": pipelines,
		"LIST _lakemill/writes/a/sharded/": 1,
		// The writer looks for a halt, failure-monitor stores its cursor once, which the writer reads, and a table its scan.
		"LIST _lakemill/job/": 4, "PUT _lakemill/job/": 1, "GET _lakemill/job/": 1, "PUT _lakemill/scanned/": 1,
		// The writer also looks for a pause that no request has told it of.
		"LIST _lakemill/paused/": 3,
	}
	for _, r := range requests {
		kinds := slices.Collect(maps.Keys(allowed))
		at := slices.IndexFunc(kinds, r.is)
		require.GreaterOrEqual(t, at, 0, "%s is among %s", r, requests)
		allowed[kinds[at]]--
		require.GreaterOrEqual(t, allowed[kinds[at]], 0, "%s is too often among %s", r, requests)
	}
}

// trips lets the requests for a table through in groups, each once it is complete. So a commit gets through only if it
// makes the requests of each group side by side.
type trips struct {
	mu sync.Mutex
	// waiting has the groups to come, each as parts of its requests' descriptions.
	waiting  [][]string
	complete chan struct{}
	// others are the requests that were in no group.
	others []string
}

func expectTrips(t *testing.T, g *gate, table string, groups ...[]string) *trips {
	trip := &trips{complete: make(chan struct{})}
	for _, group := range groups {
		trip.waiting = append(trip.waiting, slices.Clone(group))
	}
	g.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if own := about(table, []storeRequest{describeRequest(r)}); len(own) > 0 {
			select {
			case <-trip.arrive(own[0]):
			case <-t.Context().Done():
			}
		}
		pass(w)
	})
	return trip
}

// arrive returns a channel that is closed when the request may go on. One that is not expected never may.
func (trip *trips) arrive(r storeRequest) <-chan struct{} {
	trip.mu.Lock()
	defer trip.mu.Unlock()
	at := -1
	if len(trip.waiting) > 0 {
		at = slices.IndexFunc(trip.waiting[0], r.is)
	}
	if at < 0 {
		trip.others = append(trip.others, r.String())
		return nil
	}
	complete := trip.complete
	trip.waiting[0] = slices.Delete(trip.waiting[0], at, at+1)
	if len(trip.waiting[0]) == 0 {
		trip.waiting = trip.waiting[1:]
		trip.complete = make(chan struct{})
		close(complete)
	}
	return complete
}

func (trip *trips) left() (waiting [][]string, others []string) {
	trip.mu.Lock()
	defer trip.mu.Unlock()
	return slices.Clone(trip.waiting), slices.Clone(trip.others)
}

func TestTheRequestsBeforeACommitsEvent(t *testing.T) {
	t.Parallel()
	version, confirm := []string{"PUT v3.metadata.json"}, []string{"HEAD v2.metadata.json"}
	partitions := slices.Repeat([]string{"PUT /data/"}, 50)
	for table, groups := range map[string][][]string{
		"a.append":      {{"PUT /data/", "PUT -added", "PUT -list"}, version, confirm},
		"a.partitioned": {append(partitions, "PUT -added", "PUT -list"), version, confirm},
		"a.update":      {{"PUT /data/", "PUT /data/", "HEAD v3.metadata.json"}, {"PUT -added", "PUT -added", "PUT -list"}, version, confirm},
	} {
		t.Run(table, func(t *testing.T) {
			j := newJob(t)
			g := j.fakeS3()
			j.up("lakemill.commit.interval=1h", "hoodie.table.services.enabled=false", "table.a.partitioned.lakemill.partition-by=id",
				"table.a.update.hoodie.table.type=MERGE_ON_READ", "table.a.update.hoodie.datasource.write.recordkey.field=id",
				"table.a.update.hoodie.write.lock.provider=InProcessLockProvider")
			j.commit(table, numbered(0, 50)...)
			j.commit(table, numbered(0, 50)...)

			trip := expectTrips(t, g, table, groups...)
			defer func() { t.Log(trip.left()) }()
			j.send(table, numbered(0, 50)...)
			require.NoError(t, j.conn.Publish(events.FlushSubject(events.Table(table)), nil))
			eventually(t, "the event", func() bool { return len(announced[events.Commit](j, events.KindCommit, table)) == 3 })
			waiting, _ := trip.left()
			require.Empty(t, waiting)
		})
	}
}

func TestCommitsThatFollowEachOtherShareAMarkerAndAHint(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	g := j.fakeS3()
	m := newMeter(g)
	up := j.up("lakemill.commit.interval=10ms", "self-optimizing.enabled=false")
	publishing := j.publishSteadily("a.b", 1)
	j.awaitCommits("a.b", 40)
	sent := publishing.end()
	j.flush("a.b")
	up.stop()

	count := map[string]int{}
	requests := about("a.b", m.take())
	for _, r := range requests {
		for _, part := range []string{"marker.json", "version-hint", ".metadata.json"} {
			if strings.Contains(r.key, part) {
				count[r.method+" "+part]++
			}
		}
	}
	commits := count["PUT .metadata.json"]
	seconds := int(requests[len(requests)-1].ended.Sub(requests[0].began).Seconds())
	require.LessOrEqual(t, count["PUT marker.json"], 1+seconds/60)
	require.Equal(t, 1, count["DELETE marker.json"])
	require.LessOrEqual(t, count["PUT version-hint"], 3+seconds)
	// A hint that is late follows a load. Opening the table and its first maintenance take a few more, and so do the merges of manifests.
	ofHints := 3 * count["PUT version-hint"]
	require.LessOrEqual(t, len(requests)-ofHints, 5*commits+commits/10+25, requests)
	j.requireIDs("a.b", sent)
}

func TestTheHintIsCurrentAfterAFlushAndSoonAfterAnyCommit(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=10ms", "self-optimizing.enabled=false")
	isCurrent := func() bool {
		hint, err := os.ReadFile(j.warehouse + "/a/b/metadata/version-hint.text")
		require.NoError(t, err)
		return string(hint) == fmt.Sprint(len(announced[events.Commit](j, events.KindCommit, "a.b")))
	}
	for id := range 3 {
		j.commit("a.b", numbered(id, id+1)...)
		require.True(t, isCurrent())
	}
	j.send("a.b", numbered(3, 4)...)
	eventually(t, "the commit", func() bool { return len(announced[events.Commit](j, events.KindCommit, "a.b")) == 4 })
	eventually(t, "the hint", isCurrent)
}

// The store answers for none of the idle tables at first, so their first turn does not end.
func TestAfterARestartTablesWithWorkComeFirstAndTheRestFollow(t *testing.T) {
	t.Parallel()
	const tables = 80
	j := newJob(t)
	g := j.fakeS3()
	up := j.up("lakemill.commit.interval=50ms")
	for i := range tables {
		j.send(fmt.Sprint("idle.t", i), numbered(0, 1)...)
	}
	for i := range tables {
		j.flush(fmt.Sprint("idle.t", i))
	}
	j.commit("z.busy", numbered(0, 1)...)
	up.stop()
	j.send("z.busy", numbered(1, 2)...)

	var opened sync.Map
	var openedCount atomic.Int32
	release := make(chan struct{})
	g.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if key := describeRequest(r).key; strings.HasPrefix(key, "idle/t") && strings.HasSuffix(key, "/metadata/v") {
			if _, again := opened.LoadOrStore(key, true); !again {
				openedCount.Add(1)
			}
			<-release
		}
		pass(w)
	})
	releaseOnce := sync.OnceFunc(func() { close(release) })
	defer releaseOnce()
	j.start("up")
	eventually(t, "the busy table's commit", func() bool { return len(announced[events.Commit](j, events.KindCommit, "z.busy")) == 2 })
	require.Less(t, int(openedCount.Load()), tables)
	releaseOnce()
	eventually(t, "every table to be opened", func() bool { return openedCount.Load() == tables })
}

func TestTwoJobsDoNotFenceEachOtherInTurn(t *testing.T) {
	t.Parallel()
	first, second := newJob(t), newJob(t)
	second.warehouse = first.warehouse
	const commits = 12
	for id := range commits {
		j := []*job{first, second}[id%2]
		if id < 2 {
			j.up("self-optimizing.enabled=false")
		}
		j.commit("a.b", numbered(id, id+1)...)
	}
	first.requireIDs("a.b", commits)
	// The second job's start may fence the first job once.
	require.NoFileExists(t, fmt.Sprintf("%s/a/b/metadata/v%d.metadata.json", first.warehouse, commits+2))
}
