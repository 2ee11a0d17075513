package e2e

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// misfit fails a table under lakemill.on-mismatch=fail. Its ids are 0 and 1.
func (j *job) misfit(table string) { j.send(table, `{"id":0,"n":1}`, `{"id":1,"n":"x"}`) }

func failing(more ...string) []string {
	return append([]string{"lakemill.on-mismatch=fail", "lakemill.commit.interval=20ms"}, more...)
}

func TestOneBrokenTableStopsNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up(failing("hoodie.streamer.table.odrers.criticalTable=true")...)
	up.says(`critical table \"odrers\" matches no table`)
	obstacle := j.file("warehouse/a/blocked")
	j.send("a.blocked", numbered(0, 3)...)
	j.misfit("a.odd")
	j.commit("a.good", append(numbered(0, 3), "not json")...)

	j.fails(1, []string{"flush", "a.blocked"}, "not a directory", "move away")
	j.fails(1, []string{"flush", "a.odd"}, "message 5", `"n" cannot take "x"`, "lakemill.on-mismatch")
	require.Equal(t, 3, *j.awaitState("a.blocked", "failed").Lag)
	require.Contains(t, j.awaitState("a.odd", "failed").Hint, "lakemill.on-mismatch")
	require.Equal(t, 1, j.awaitState("a.good", "ok").Rejects)
	require.Contains(t, j.run("status"), "What to do: move away")
	require.Contains(t, j.status().Warnings[0], "odrers")
	failures := announced[events.Failure](j, events.KindFailure, "a.odd")
	require.Len(t, failures, 1, "no flood")
	require.Equal(t, [3]any{"decode", true, 1}, [3]any{failures[0].Stage, failures[0].Final, failures[0].Attempt})

	j.run("config", "set", "table.a.odd.lakemill.on-mismatch=rescue")
	j.awaitState("a.odd", "ok")
	j.requireIDs("a.odd", 2)
	require.NoError(t, os.Remove(obstacle))
	j.flush("a.blocked")
	require.Zero(t, *j.awaitState("a.blocked", "ok").Lag)
	j.requireIDs("a.blocked", 3)
	up.stop()
}

func TestACriticalTableHaltsTheJob(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config(failing("hoodie.streamer.table.a.vital.criticalTable=true")...))
	monitor := j.start("failure-monitor")
	workers := []*process{j.start("table-writer"), j.start("table-writer"), j.start("avro-optimizer")}
	p := j.publishSteadily("a.other", 1)
	j.awaitCommits("a.other", 2)
	j.misfit("a.vital")
	for _, worker := range workers {
		require.Equal(t, 3, worker.wait())
		require.Contains(t, lastLine(worker.stderr.String()), "the critical table a.vital failed")
	}
	halt := parseLines[events.Job](t, string(j.stored(events.HaltedSubject)[0].Data))[0]
	require.Equal(t, []events.Table{"a.vital"}, halt.Tables)
	require.Equal(t, halt.Reason, j.status().Reason)
	require.Equal(t, []string{"table-writer", "avro-optimizer"}, j.status().Missing[:2])
	j.fails(3, []string{"flush", "a.other"}, "a.vital")

	// What starts now is paused, and publishing and settings go on.
	commits := len(read[object](j, "log", "a.other"))
	port := freePort(t)
	writer := j.start("table-writer", "--http-port", port)
	writer.says("paused")
	status, _ := httpGet(t, "http://127.0.0.1:"+port+"/readyz")
	require.Equal(t, http.StatusOK, status)
	j.fails(3, []string{"flush", "a.other"}, "a.vital")
	j.run("config", "set", "lakemill.on-mismatch=rescue")
	require.Len(t, read[object](j, "log", "a.other"), commits)

	old := j.stored(events.KindFailure.Subject("a.vital"))[0]
	require.Contains(t, j.run("resume"), "Resumed")
	// A late copy of the old failure, and a monitor that reads everything again, halt nothing.
	j.sendTo(old.Subject, string(old.Data))
	monitor.kill()
	j.start("failure-monitor")
	sent := p.end()
	j.flush("a.other")
	j.flush("a.vital")
	j.requireIDs("a.other", sent)
	j.requireIDs("a.vital", 2)
	j.awaitState("a.vital", "ok")
	require.False(t, j.status().Halted)
	require.Len(t, j.stored(events.ResumedSubject), 1)
	require.Contains(t, j.run("resume"), "not halted")
	writer.stop()
}

func TestTheLimitAndAMonitorThatWasDown(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config(failing("hoodie.streamer.failed_table_limit_enabled=true", "hoodie.streamer.failed_table_limit=1")...))
	writer := j.start("table-writer")
	j.misfit("a.t1")
	j.fails(1, []string{"flush", "a.t1"})
	j.run("config", "set", "table.a.t1.lakemill.on-mismatch=rescue")
	j.flush("a.t1")
	j.misfit("a.t2")
	j.fails(1, []string{"flush", "a.t2"})

	first := j.start("failure-monitor")
	j.start("failure-monitor")
	j.awaitState("a.t2", "failed")
	require.False(t, j.status().Halted, "t1 and t2 were never failed at the same time")
	first.kill()
	j.misfit("a.t3")
	require.Equal(t, 3, writer.wait())
	require.Contains(t, lastLine(writer.stderr.String()), "limit of 1 (a.t2, a.t3)")
	require.Len(t, j.stored(events.HaltedSubject), 1)

	// The halt is in the warehouse, where a writer finds it though the bus has lost the event.
	j.wipeBus()
	j.start("table-writer").says("paused")
	require.Equal(t, 3, spawn(t, j.command("status", "--nats=", "--warehouse", j.warehouse)).wait())
}

func TestUpExitsOnAHaltAndStaysUpAfterIt(t *testing.T) {
	t.Parallel()
	j, port := bareJob(t), freePort(t)
	start := func() *process {
		return j.start("up", "--nats=", "--nats-port", port, j.config(failing("hoodie.streamer.failed_table_limit_enabled=true")...))
	}
	up := start()
	j.connect("nats://127.0.0.1:" + port)
	j.misfit("a.b")
	require.Equal(t, 3, up.wait())
	require.Contains(t, lastLine(up.stderr.String()), "limit of 0 (a.b)")

	up = start()
	up.says("paused")
	j.fails(3, []string{"status"}, "lakemill resume")
	// With the cause still there, the job halts again.
	j.try("resume")
	require.Equal(t, 3, up.wait())

	up = start()
	j.run("config", "set", "lakemill.on-mismatch=rescue")
	j.run("resume")
	j.run("flush", "a.b")
	j.requireIDs("a.b", 2)
	up.stop()
}

func TestAnOutageOfTheStore(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	var down atomic.Bool
	j.fakeS3().set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if down.Load() {
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		} else if strings.Contains(r.URL.Path, "/a/denied/data/") {
			refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			pass(w)
		}
	})
	j.start("config-resolver", j.config("lakemill.commit.interval=20ms", "hoodie.streamer.table.b.criticalTable=true", "table.a.late.lakemill.retry.timeout=0"))
	j.start("failure-monitor")
	writer := j.start("table-writer")
	j.commit("a.b", numbered(0, 2)...)
	j.send("a.denied", `{}`)
	require.Contains(t, j.awaitState("a.denied", "failed").Hint, "let these keys")

	down.Store(true)
	j.send("a.b", numbered(2, 4)...)
	j.awaitState("a.b", "retrying")
	down.Store(false)
	j.awaitState("a.b", "ok")
	require.True(t, writer.running(), "a short outage halts nothing")

	j.run("config", "set", "lakemill.retry.timeout=200ms")
	down.Store(true)
	j.send("a.b", numbered(4, 6)...)
	require.Equal(t, 3, writer.wait(), "the halt is announced though it cannot be stored")
	down.Store(false)
	eventually(t, "the halt to be stored", func() bool { return j.try("status", "--nats=", "--warehouse", j.warehouse).status == 3 })

	j.start("table-writer")
	j.run("resume")
	j.flush("a.b")
	j.requireIDs("a.b", 6)
}

func TestARunningWriterFindsAHaltThatItMissed(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// The second bus shares only the warehouse.
	deaf := newJob(t)
	deaf.warehouse = j.warehouse
	writer := deaf.start("table-writer")
	j.up(failing("hoodie.streamer.failed_table_limit_enabled=true")...)
	j.misfit("a.b")
	require.Equal(t, 3, writer.wait())
}

func TestATableRecoversWithNothingToCommit(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("table.a.b.lakemill.source.stream=LATER")
	require.Contains(t, j.awaitState("a.b", "retrying").Error, "the stream LATER does not exist")
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "LATER"})
	require.NoError(t, err)
	j.awaitState("a.b", "ok")
}
