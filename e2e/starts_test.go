package e2e

// Where a table starts on a stream, and when that stream's dropping messages is a gap.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

const (
	gapWords     = "dropped messages before they were read"
	neverByTime  = "lakemill.commit.interval=1h"
	readsOrders  = "table.a.b.lakemill.source.stream=ORDERS"
	withSubjects = "table.a.b.lakemill.source.subjects="
	fromNew      = "table.a.b.lakemill.source.start=new"
	// Debezium's events with no key fail a table before it reads anything.
	broken = "table.a.b.lakemill.source.format=debezium"
	mended = "table.a.b.lakemill.source.format=json"
)

// ordersStream makes the stream ORDERS, which takes orders.> and has the limits of config.
func (j *job) ordersStream(config jetstream.StreamConfig) jetstream.Stream {
	config.Name, config.Subjects = "ORDERS", []string{"orders.>"}
	stream, err := j.js.CreateStream(j.ctx(), config)
	require.NoError(j.t, err)
	return stream
}

func unwanted(count int) []string { return slices.Repeat([]string{`{"unwanted":true}`}, count) }

func (j *job) requireNoFailure(table string) {
	j.t.Helper()
	require.Empty(j.t, announced[events.Failure](j, events.KindFailure, table))
}

func TestAFurtherSubjectLeavesTheOthersWhereTheyAre(t *testing.T) {
	t.Parallel()
	for _, subjects := range []string{"orders.eu,orders.us", "orders.*"} {
		t.Run(subjects, func(t *testing.T) {
			j := newJob(t)
			j.ordersStream(jetstream.StreamConfig{})
			j.up(neverByTime, readsOrders, withSubjects+"orders.eu")
			j.sendTo("orders.eu", numbered(0, 5)...)
			j.flush("a.b")
			j.sendTo("orders.eu", numbered(5, 10)...)
			j.sendTo("orders.us", unwanted(3)...)
			j.run("config", "set", withSubjects+subjects, fromNew)
			j.sendTo("orders.us", numbered(10, 12)...)
			j.flush("a.b")
			j.requireIDs("a.b", 12)
			require.Equal(t, auditReport{Table: "a.b", Messages: 12}, j.audit("a.b", 0))
		})
	}
}

func TestAStartThatComesTooLateSaysSo(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{})
	j.start("config-resolver")
	const notice = "where a.b started on the stream ORDERS is decided"
	first := j.fails(0, []string{"config", "set", readsOrders, fromNew})
	require.NotContains(t, first.stdout+first.stderr, notice)
	j.fails(0, []string{"config", "set", "table.a.b.lakemill.source.start=all"}, notice)
}

func TestNewMeansTheMomentOfTheSetting(t *testing.T) {
	t.Parallel()
	for name, hinder := range map[string]func(j *job) (mend func()){
		"the table has failed": func(j *job) func() {
			j.up(broken, readsOrders, fromNew)
			j.awaitState("a.b", "failed")
			return func() { j.run("config", "set", mended) }
		},
		"no writer runs": func(j *job) func() {
			j.start("config-resolver")
			j.run("config", "set", readsOrders, fromNew)
			return func() { j.start("table-writer") }
		},
		"no writer runs for a route": func(j *job) func() {
			j.start("config-resolver", j.config("lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{x} -> a.{x}", "lakemill.source.start=new"))
			return func() { j.start("table-writer") }
		},
		"the stream is made later": func(j *job) func() {
			require.NoError(j.t, j.js.DeleteStream(j.ctx(), "ORDERS"))
			j.up(readsOrders, fromNew).stop()
			j.ordersStream(jetstream.StreamConfig{})
			return func() { j.start("up") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.ordersStream(jetstream.StreamConfig{})
			j.sendTo("orders.b", unwanted(3)...)
			mend := hinder(j)
			j.sendTo("orders.b", numbered(0, 5)...)
			mend()
			j.flush("a.b")
			j.requireIDs("a.b", 5)
		})
	}
}

func TestAGapBeforeASubjectsFirstCommit(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(j *job){
		"of the table": func(j *job) { j.up(broken, readsOrders) },
		"of a further subject": func(j *job) {
			j.up(readsOrders, withSubjects+"orders.eu")
			j.sendTo("orders.eu", `{}`)
			j.flush("a.b")
			j.run("config", "set", broken, withSubjects+"orders.eu,orders.b")
		},
		"of a routed table": func(j *job) {
			j.up(broken, "lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{x} -> a.{x}")
			j.sendTo("orders.b", `{}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.ordersStream(jetstream.StreamConfig{MaxMsgs: 10})
			begin(j)
			j.awaitState("a.b", "failed")
			j.sendTo("orders.b", numbered(0, 30)...)
			j.run("config", "set", mended)
			eventually(t, "the gap", func() bool { return strings.Contains(j.try("flush", "a.b").stderr, gapWords) })
			require.Contains(t, j.run("accept-gap", "a.b"), "at most 2")
			j.flush("a.b")
		})
	}
}

func TestABurstThatOvertakesAFilteredTableIsAGap(t *testing.T) {
	t.Parallel()
	// The second stream keeps enough to be read with the filter, and is purged instead.
	for _, most := range []int64{50, -1} {
		t.Run(fmt.Sprint("max_msgs=", most), func(t *testing.T) {
			j := newJob(t)
			orders := j.ordersStream(jetstream.StreamConfig{MaxMsgs: most})
			up := j.up("lakemill.commit.interval=20ms", readsOrders, withSubjects+"orders.eu")
			j.sendTo("orders.eu", numbered(0, 1)...)
			j.flush("a.b")
			up.freeze()
			j.sendTo("orders.eu", numbered(1, 10_000)...)
			require.NoError(t, orders.Purge(j.ctx(), jetstream.WithPurgeKeep(50)))
			up.thaw()
			require.Contains(t, j.awaitState("a.b", "failed").Error, gapWords)
			// The failure is no accident of timing: it stands after a restart, since no commit has moved past the gap.
			up.kill()
			j.start("up")
			j.fails(1, []string{"flush", "a.b"}, gapWords)
		})
	}
}

func TestATableStartsOnAStreamThatKeepsDropping(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{MaxMsgs: 1000})
	j.sendTo("orders.eu", unwanted(1500)...)
	began := time.Now()
	j.start("config-resolver", j.config(readsOrders))
	j.sendTo("orders.eu", numbered(0, 1000)...)
	j.start("table-writer")
	// On a very slow machine the writer comes after the grace, and the gap is rightly reported.
	if j.try("flush", "a.b").status != 0 && time.Since(began) > 10*time.Second {
		j.run("accept-gap", "a.b")
	}
	j.flush("a.b")
	j.requireIDs("a.b", 1000)
}

func TestASubjectWithCapitalsThatWasCommittedAndTrimmedIsNoGap(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// A short max_age makes tables store their scans often.
	orders := j.ordersStream(jetstream.StreamConfig{MaxAge: 20 * time.Second})
	up := j.up("lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{x} -> a.{x}")
	j.sendTo("orders.B", numbered(0, 5)...)
	j.flush("a.b")
	for round := 1; round <= 2; round++ {
		// The table has nothing in what comes next, and stores that. Then all of it goes.
		j.sendTo("orders.other", `{}`)
		j.flush("a.other")
		eventually(t, "the table's scan", func() bool {
			record, _ := os.ReadFile(filepath.Join(j.warehouse, "_lakemill/scanned/a/b/ORDERS.json"))
			return strings.Contains(string(record), fmt.Sprint(`"through":`, 6*round))
		})
		up.stop()
		require.NoError(t, orders.Purge(j.ctx()))
		up = j.start("up")
		j.flush("a.b")
		j.sendTo("orders.B", numbered(5*round, 5*round+5)...)
		j.flush("a.b")
	}
	j.requireIDs("a.b", 15)

	// A table that first appears now has lost nothing in what was trimmed before.
	j.sendTo("orders.late", numbered(0, 1)...)
	j.flush("a.late")
	j.requireNoFailure("a.b")
	j.requireNoFailure("a.late")
}

func TestRoutedMessagesThatNoWriterSawAreReported(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{MaxMsgs: 10})
	up := j.up("lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{x} -> a.{x}")
	j.sendTo("orders.first", `{}`)
	j.awaitState("a.first", "ok")
	j.flush("a.first")
	up.stop()
	j.sendTo("orders.vanished", `{}`)
	j.sendTo("orders.b", numbered(0, 30)...)
	j.start("up")
	require.Contains(t, j.awaitState("a.b", "failed").Error, gapWords)
	j.awaitWarning("before their subjects were listed")
}

func TestAPurgedMessageDoesNotProveAPosition(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up(neverByTime)
	j.commit("a.b", numbered(0, 1)...)
	j.stopBus()
	backup := j.options.StoreDir + ".backup"
	require.NoError(t, os.CopyFS(backup, os.DirFS(j.options.StoreDir)))
	j.startBus()
	j.awaitConnection()
	j.commit("a.b", numbered(1, 20)...)
	up.stop()
	j.stopBus()
	require.NoError(t, errors.Join(os.RemoveAll(j.options.StoreDir), os.Rename(backup, j.options.StoreDir)))
	j.startBus()
	j.awaitConnection()

	// The table's position is sequence 20, which now belongs to another table, and is purged with that one's messages.
	j.send("a.b", numbered(20, 25)...)
	j.send("a.other", numbered(0, 30)...)
	j.start("up", j.config("lakemill.commit.interval=20ms", broken, "lakemill.ingest.keep=0"))
	j.flush("a.other")
	eventually(t, "the other table's messages to be purged", func() bool { return j.ingestSubjects()["lakemill.ingest.a.other"] == 0 })
	j.run("config", "set", mended)
	j.flush("a.b")
	j.requireIDs("a.b", 25)
}

func TestAFilteredMirrorHasNoGap(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{})
	mirror, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "EU", Mirror: &jetstream.StreamSource{Name: "ORDERS", FilterSubject: "orders.eu"}})
	require.NoError(t, err)
	j.up("table.a.b.lakemill.source.stream=EU")
	j.flush("a.b")
	for round := range 2 {
		j.sendTo("orders.us", unwanted(20)...)
		j.sendTo("orders.eu", numbered(5*round, 5*round+5)...)
		eventually(t, "the mirror", func() bool {
			info, err := mirror.Info(j.ctx())
			return err == nil && info.State.Msgs == uint64(5*round+5)
		})
		j.flush("a.b")
	}
	j.requireIDs("a.b", 10)
	j.requireNoFailure("a.b")
}

func TestADeleteMarkerIsNoEvent(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	orders := j.ordersStream(jetstream.StreamConfig{AllowMsgTTL: true, SubjectDeleteMarkerTTL: time.Hour, MaxAge: 3 * time.Second})
	j.up("lakemill.commit.interval=20ms", readsOrders)
	j.flush("a.b")
	j.sendTo("orders.eu", numbered(0, 1)...)
	eventually(t, "the marker", func() bool {
		last, err := orders.GetLastMsgForSubject(j.ctx(), "orders.eu")
		return err == nil && last.Header.Get(jetstream.MarkerReasonHeader) != ""
	})
	j.sendTo("orders.us", numbered(1, 2)...)
	j.flush("a.b")
	j.requireIDs("a.b", 2)
	require.Empty(t, j.rejectReasons("a.b"))
}

func TestTheWayOutForAWorkQueueLeavesItsMessages(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	queue, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "JOBS", Subjects: []string{"orders.>"}, Retention: jetstream.WorkQueuePolicy})
	require.NoError(t, err)
	j.sendTo("orders.eu", `{"waiting":true}`)
	j.up("table.a.b.lakemill.source.stream=JOBS")
	refusal := j.fails(1, []string{"flush", "a.b"}, "give JOBS's subjects to a new stream with limits retention", "JOBS takes as its source")
	require.NotContains(t, refusal.stderr, "--source JOBS")

	config := queue.CachedInfo().Config
	config.Subjects, config.Sources = nil, []*jetstream.StreamSource{{Name: "ORDERS"}}
	_, err = j.js.UpdateStream(j.ctx(), config)
	require.NoError(t, err)
	j.ordersStream(jetstream.StreamConfig{})
	j.run("config", "set", readsOrders)
	j.sendTo("orders.eu", numbered(0, 3)...)
	j.flush("a.b")
	j.requireIDs("a.b", 3)
	eventually(t, "the queue to have every message for its workers", func() bool {
		info, err := queue.Info(j.ctx())
		return err == nil && info.State.Msgs == 4
	})
}

func TestRoutedTablesShareConsumers(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{MaxConsumers: 3})
	j.up("lakemill.commit.interval=50ms", "lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{x} -> a.{x}",
		"table.a.all.lakemill.source.stream=ORDERS")
	const tables = 12
	for round := range 2 {
		for table := range tables {
			j.sendTo(fmt.Sprint("orders.t", table), numbered(40*round, 40*round+40)...)
			j.flush(fmt.Sprint("a.t", table))
		}
	}
	for table := range tables {
		j.requireIDs(fmt.Sprint("a.t", table), 80)
	}
	j.flush("a.all")
	require.Equal(t, 80*tables, j.describe("a.all").Rows)
}
