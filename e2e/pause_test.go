package e2e

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func TestAPauseOutlivesARestartAndTheBus(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("lakemill.commit.interval=10ms")
	j.commit("a.t", numbered(0, 3)...)
	j.fails(1, []string{"pause", "a.tt"}, "did you mean a.t", "--new")
	require.Contains(t, j.run("pause", "a.t"), "a.t is paused")
	require.Contains(t, j.run("pause", "a.t"), "already")
	j.run("pause", "a.later", "--new")

	up.kill()
	j.wipeBus()
	up = j.start("up")
	j.send("a.t", numbered(3, 5)...)
	j.send("a.later", numbered(0, 1)...)
	require.ErrorIs(t, j.client.Flush(j.ctx(), "a.t"), client.ErrPaused)
	j.fails(1, []string{"publish", "a.t", j.file("more.jsonl", numbered(5, 6)...), "--wait"}, "a.t is paused", "lakemill resume a.t")
	require.Equal(t, 3, *j.awaitState("a.t", "paused").Lag)
	require.Equal(t, 1, *j.awaitState("a.later", "paused").Lag)
	eventually(t, "the metrics of the pause", func() bool {
		_, text := httpGet(t, up.httpURL()+"/metrics")
		return strings.Contains(text, `lakemill_table_state{origin="writer",shard="0",table="a.t"} 3`) &&
			strings.Contains(text, `lakemill_lag_messages{table="a.t"} 3`)
	})

	j.run("retype", "a.t", "group", "string")
	j.run("optimize", "a.t", "--full")
	require.Contains(t, j.run("resume"), "not halted")
	j.requireIDs("a.t", 3)
	require.Empty(t, announced[events.Failure](j, events.KindFailure, "a.t"))

	for table, rows := range map[string]int{"a.t": 6, "a.later": 1} {
		j.run("resume", table)
		j.flush(table)
		j.requireIDs(table, rows)
		j.awaitState(table, "ok")
	}
	require.Contains(t, j.run("resume", "a.t"), "not paused")
}

func TestAPauseStopsEveryShardOnEveryReplica(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(optimistic, "lakemill.shards=3", "lakemill.commit.interval=10ms")
	j.start("table-writer")
	sender := j.publishSteadily("a.t", 1, "", ".1", ".2")
	j.awaitCommits("a.t", 6)

	j.run("pause", "a.t")
	paused := j.awaitState("a.t", "paused")
	eventually(t, "events to pile up", func() bool { return *j.awaitState("a.t", "paused").Lag > *paused.Lag+60 })
	require.Equal(t, paused.Rows, j.describe("a.t").Rows)

	sent := sender.end()
	j.run("resume", "a.t")
	j.flush("a.t")
	j.requireIDs("a.t", sent)
}

func TestPausingTheTableThatHaltedTheJobLetsTheRestGoOn(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("table.a.vital.lakemill.on-mismatch=fail", "hoodie.streamer.table.vital.criticalTable=true")
	j.misfit("a.vital")
	require.Equal(t, 3, up.wait())

	j.start("up")
	j.run("pause", "a.vital")
	j.run("resume")
	j.commit("a.other", numbered(0, 1)...)
	require.ErrorIs(t, j.client.Flush(j.ctx(), "a.vital"), client.ErrPaused)
	require.Empty(t, j.awaitState("a.vital", "paused").Error)
	require.False(t, j.status().Halted)
}

func TestTheFlushOfASourceNamesThePausedTableThatItRoutesTo(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(`table.a.hub.lakemill.route-by=event.to`)
	j.commit("a.hub", `{"to":"a.t","id":0}`)
	j.run("pause", "a.t")
	j.send("a.hub", `{"to":"a.t","id":1}`, `{"to":"a.other","id":0}`)
	err := j.client.Flush(j.ctx(), "a.hub")
	require.ErrorIs(t, err, client.ErrPaused)
	require.ErrorContains(t, err, "a.t is paused")
	j.requireIDs("a.other", 1)
	j.awaitState("a.hub", "ok")

	j.run("resume", "a.t")
	j.flush("a.hub")
	j.requireIDs("a.t", 2)
}

func TestWhatAStreamDropsDuringAPauseIsAGapAtTheResume(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}, MaxMsgs: 2})
	require.NoError(t, err)
	j.up("table.a.t.lakemill.source.stream=ORDERS")
	j.sendTo("orders", numbered(0, 1)...)
	j.flush("a.t")
	require.Contains(t, j.run("pause", "a.t"), "gap")
	j.sendTo("orders", append(numbered(8, 9), numbered(1, 3)...)...)
	require.ErrorIs(t, j.client.Flush(j.ctx(), "a.t"), client.ErrPaused)
	require.Empty(t, announced[events.Failure](j, events.KindFailure, "a.t"))

	j.run("resume", "a.t")
	require.ErrorContains(t, j.client.Flush(j.ctx(), "a.t"), wordsOfGap)
	j.run("pause", "a.t")
	require.Empty(t, j.awaitState("a.t", "paused").Error)
	j.run("accept-gap", "a.t")
	j.run("resume", "a.t")
	j.flush("a.t")
	j.requireIDs("a.t", 3)
}
