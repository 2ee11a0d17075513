package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func TestTheOptimizerIsKilledAtRandom(t *testing.T) {
	t.Parallel()
	j, random := newJob(t), rand.New(rand.NewPCG(3, 4))
	j.start("config-resolver", j.config("hoodie.table.type=MERGE_ON_READ", "self-optimizing.rewrite-all-avro=true", "self-optimizing.min-plan-interval=50",
		"lakemill.commit.interval=100ms", "lakemill.partition-by=group", "lakemill.snapshot.max-count=10", "hoodie.client.heartbeat.interval_in_ms=1000"))
	j.start("table-writer")
	p := j.publishSteadily("a.b", 1)
	for range 5 {
		optimizer := j.start("avro-optimizer")
		time.Sleep(time.Duration(20+random.IntN(200)) * time.Millisecond)
		optimizer.kill()
	}
	sent := p.end()
	j.flush("a.b")
	// These two hear no event, and must find the table by themselves.
	j.start("avro-optimizer")
	j.start("avro-optimizer")
	eventually(t, "the last Avro file to go", func() bool { return j.describe("a.b").Formats["avro"].Files == 0 })

	committed, rewrites := 0, 0
	for _, c := range j.requireAnnounced("a.b") {
		if committed += int(c.AddedRows); c.Operation == "replace" {
			require.Equal(t, events.OriginUpkeep, c.Origin)
			rewrites++
		}
		require.NoError(t, checkIDs(read[object](j, "scan", "a.b", "--snapshot", c.SnapshotID), committed), "snapshot %d", c.SequenceNumber)
	}
	require.Equal(t, sent, committed)
	require.Positive(t, rewrites)

	eventually(t, "the killed rewrites' files to go", func() bool {
		j.run("optimize", "a.b")
		return len(j.filesUnder("_lakemill/writes/a/b")) == 0
	})
	j.requireAnnounced("a.b")
	added := announced[events.FileAdded](j, events.KindFileAdded, "a.b")
	for _, path := range j.filesUnder("a/b/data") {
		require.True(t, slices.ContainsFunc(added, func(f events.FileAdded) bool { return f.Path == "file://"+path }), path)
	}
}

func TestATableKeepsItselfInShapeWithNoOptimizer(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config("self-optimizing.min-plan-interval=0", "lakemill.snapshot.max-count=4"))
	writer := j.start("table-writer")
	for id := range 12 {
		j.commit("a.b", numbered(id, id+1)...)
	}
	eventually(t, "the fragments to merge", func() bool { return len(j.describe("a.b").FileList) == 1 })
	eventually(t, "archiving", func() bool { return len(j.metadata("a.b")["snapshots"].([]any)) <= 4 })
	log := j.requireAnnounced("a.b")
	require.Len(t, log, 13)
	require.NoError(t, checkIDs(ask[object](j, "scan", "a.b", "--added", log[0].SnapshotID), 1))
	require.Empty(t, ask[object](j, "scan", "a.b", "--added", log[12].SnapshotID))

	j.run("config", "set", "snapshot.keep.duration=0", "lakemill.clean.grace=0")
	eventually(t, "cleaning", func() bool { return len(j.filesUnder("a/b/data")) == 1 })
	j.fails(1, []string{"scan", "a.b", "--added", log[0].SnapshotID}, "snapshot.keep.duration")
	require.Equal(t, log, read[events.Commit](j, "log", "a.b"))

	// The messages are still on the stream, so only the position keeps them from landing again.
	writer.kill()
	j.start("table-writer")
	j.commit("a.b", numbered(12, 13)...)
	j.requireIDs("a.b", 13)
}

func TestAsyncArchivingAndCleaningWaitForTheOptimizer(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config("hoodie.archive.async=true", "hoodie.clean.async=true", "hoodie.clustering.async.enabled=true",
		"snapshot.keep.duration=0", "lakemill.clean.grace=0", "self-optimizing.min-plan-interval=0", "self-optimizing.minor.trigger.file-count=2", "lakemill.snapshot.max-count=2"))
	j.start("table-writer")
	for id := range 5 {
		j.commit("a.b", numbered(id, id+1)...)
	}
	require.Len(t, j.metadata("a.b")["snapshots"], 5)
	j.start("avro-optimizer")
	eventually(t, "all upkeep", func() bool { return len(j.filesUnder("a/b/data")) == 1 })
	j.requireIDs("a.b", 5)
}

func TestOptimizeCommand(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	const target = 100_000
	j.up("hoodie.table.type=MERGE_ON_READ", "self-optimizing.enabled=false", fmt.Sprint("self-optimizing.target-size=", target),
		"hoodie.clustering.plan.strategy.sort.columns=_hoodie_record_key,customer.id", "lakemill.commit.interval=1h")
	orders := generated(12_000)
	for part := range slices.Chunk(orders, 4000) {
		j.tryWith(strings.Join(part, "\n"), "publish", "a.b", "--wait")
	}
	plan := ask[struct{ Path, Why string }](j, "optimize", "a.b", "--dry-run")
	require.Len(t, plan, 3)
	require.Contains(t, plan[0].Why, "the lasting format is parquet")
	require.Equal(t, 3, j.describe("a.b").Formats["avro"].Files)

	require.Contains(t, j.run("optimize", "a.b"), "rewrote 3 files")
	large := j.describe("a.b").FileList
	require.Greater(t, len(large), 2)
	for _, file := range large[:len(large)-1] {
		require.InEpsilon(t, target, file.Bytes, 0.25)
	}
	rows := read[struct{ Customer struct{ ID int } }](j, "scan", "a.b")
	require.Len(t, rows, len(orders))
	require.True(t, slices.IsSortedFunc(rows, func(a, b struct{ Customer struct{ ID int } }) int { return a.Customer.ID - b.Customer.ID }))
	require.Contains(t, j.run("optimize", "a.b"), "nothing to rewrite")

	j.commit("a.b", `{"order_id":1,"new":true}`)
	j.run("optimize", "a.b")
	require.Subset(t, j.describe("a.b").FileList, large[:len(large)-1], "the large files stay")

	j.run("config", "set", "lakemill.partition-by=channel")
	j.run("optimize", "a.b", "--full")
	require.Equal(t, 4, j.describe("a.b").Partitions)
	requireRows(t, parseLines[object](t, strings.Join(append(orders, `{"order_id":1,"new":true}`), "\n")), read[object](j, "scan", "a.b"), false)
	j.run("verify", "a.b")
	j.fails(1, []string{"optimize", "a.c"}, "no such table")
}

func TestADamagedFileIsReported(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("hoodie.table.type=MERGE_ON_READ", "lakemill.partition-by=group", "hoodie.streamer.table.b.criticalTable=true")
	j.commit("a.b", numbered(0, 300)...)
	damaged := j.describe("a.b").FileList[0].Path
	data, err := os.ReadFile(strings.TrimPrefix(damaged, "file://"))
	require.NoError(t, err)
	sound := slices.Clone(data)
	data[len(data)-100]++
	require.NoError(t, os.WriteFile(strings.TrimPrefix(damaged, "file://"), data, 0o600))
	j.fails(1, []string{"verify", "a.b"}, damaged, "1 problem")

	j.run("config", "set", "self-optimizing.rewrite-all-avro=true")
	eventually(t, "the report", func() bool { return strings.Contains(j.awaitState("a.b", "ok").Upkeep, damaged) })
	failure := announced[events.Failure](j, events.KindFailure, "a.b")[0]
	require.Equal(t, events.OriginUpkeep, failure.Origin)
	require.Contains(t, failure.Error, damaged)
	require.Equal(t, 2, j.describe("a.b").Formats["parquet"].Files)
	j.fails(1, []string{"optimize", "a.b"}, damaged)
	require.True(t, up.running(), "upkeep's failure does not count")

	require.NoError(t, os.WriteFile(strings.TrimPrefix(damaged, "file://"), sound, 0o600))
	j.run("optimize", "a.b")
	eventually(t, "the report to go", func() bool { return j.awaitState("a.b", "ok").Upkeep == "" })
	j.requireIDs("a.b", 300)
}
