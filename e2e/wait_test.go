package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

const rareCommits = "lakemill.commit.interval=1h"

// completeThrough is the time in `status`.
func (j *job) completeThrough(table string) *time.Time {
	j.t.Helper()
	for _, found := range j.status().Tables {
		if found.Table == table {
			return found.CompleteThrough
		}
	}
	j.t.Fatalf("status has no table %s", table)
	return nil
}

// requireHeldAt requires that the writer's answer and `status` both stand between two times. It returns the writer's reason.
func (j *job) requireHeldAt(table string, earliest, latest time.Time) string {
	j.t.Helper()
	request := `{"through": "` + latest.Format(time.RFC3339Nano) + `"}`
	answer, err := j.conn.RequestWithContext(j.ctx(), events.WaitSubject(events.Table(table)), []byte(request))
	require.NoError(j.t, err)
	reply := parseLines[events.WaitReply](j.t, string(answer.Data))[0]
	require.Equal(j.t, events.WaitPending, reply.State)
	for _, through := range []*time.Time{reply.CompleteThrough, j.completeThrough(table)} {
		require.NotNil(j.t, through, reply.Reason)
		require.WithinRange(j.t, *through, earliest, latest)
	}
	return reply.Reason
}

// sendBetween publishes one event, and returns a time before and a time after the bus stored it.
func (j *job) sendBetween(subject, body string) (before, after time.Time) {
	before = time.Now()
	j.sendTo(subject, body)
	return before, time.Now()
}

func TestCompleteThroughStandsBeforeAWaitingMessageAndMovesOnForAnIdleTable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(rareCommits)
	before, after := j.sendBetween("lakemill.ingest.a.b", `{"id": 0}`)
	require.Contains(t, j.requireHeldAt("a.b", before, after), "wait for their commit")
	j.fails(1, []string{"wait", "a.b", "--through", "now", "--timeout", "1500ms"}, "a.b is not complete through", "wait for their commit")

	waited := make(chan events.WaitReply)
	go func() {
		reply, _ := j.client.Wait(j.ctx(), "a.b", after)
		waited <- reply
	}()
	j.flush("a.b")
	commit := j.lastCommit("a.b")
	require.Equal(t, commit.SnapshotID, (<-waited).SnapshotID)
	require.WithinRange(t, *commit.CompleteThrough, after, time.Now())

	soon := time.Now().Add(500 * time.Millisecond)
	reply := ask[events.WaitReply](j, "wait", "a.b", "--through", soon.Format(time.RFC3339Nano))[0]
	require.WithinRange(t, *reply.CompleteThrough, soon, time.Now())
	require.True(t, j.completeThrough("a.b").After(soon))
	require.Equal(t, commit, j.lastCommit("a.b"), "no commit was made for it")
	require.Contains(t, j.run("wait", "a.b", "--through", "2020-01-01"), "in snapshot "+commit.SnapshotID)

	j.fails(1, []string{"wait", "a.c", "--through", "now"}, "no such table", "a.b")
	j.fails(2, []string{"wait", "a.b"}, "--through")
	j.fails(2, []string{"wait", "a.b", "--through", "noon"}, `"noon"`)
}

func TestCompleteThroughIsThatOfTheSlowestShardAndInput(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "OWN", Subjects: []string{"own.>"}})
	require.NoError(t, err)
	j.up(rareCommits, "table.a.b.lakemill.shards=2", "table.a.b."+optimistic, "table.a.b.lakemill.source.stream=OWN")
	j.commit("a.b", `{"id": 0}`)
	commitShard := func(shard, subject string) events.Commit {
		count := j.lastCommit("a.b").SequenceNumber
		j.sendTo(subject, `{"id": 1}`)
		require.NoError(t, j.conn.PublishRequest(events.FlushSubject("a.b")+"."+shard, j.conn.NewInbox(), nil))
		eventually(t, "the shard's commit", func() bool { return j.lastCommit("a.b").SequenceNumber > count })
		return j.lastCommit("a.b")
	}

	for _, c := range []struct{ waits, shard, commits string }{
		{"lakemill.ingest.a.b.1", "0", "lakemill.ingest.a.b"},
		{"lakemill.ingest.a.b.web", "1", "lakemill.ingest.a.b.1"},
		{"own.x", "1", "lakemill.ingest.a.b.1"},
	} {
		before, after := j.sendBetween(c.waits, `{"id": 2}`)
		require.WithinRange(t, *commitShard(c.shard, c.commits).CompleteThrough, before, after, c.waits)
		j.requireHeldAt("a.b", before, after)
		j.flush("a.b")
		require.True(t, j.lastCommit("a.b").CompleteThrough.After(after), c.waits)
	}
}

func TestARoutedTableIsCompleteOnlyAsFarAsItsSourceAndItsParcels(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(rareCommits, "table.in.all.lakemill.route-by='gh.' + event.type")
	j.commit("in.all", `{"type": "Push"}`)
	j.commit("other.table", `{"id": 0}`)

	before, after := j.sendBetween("lakemill.ingest.in.all", `{"type": "Push"}`)
	require.Contains(t, j.requireHeldAt("gh.push", before, after), "in.all, which may route events to it")
	j.run("wait", "other.table", "--through", "now")

	j.run("pause", "gh.push")
	j.fails(1, []string{"flush", "in.all"}, "paused")
	require.Contains(t, j.requireHeldAt("gh.push", before, after), "lakemill resume gh.push")
	j.run("resume", "gh.push")
	j.flush("in.all")
	j.run("wait", "gh.push", "--through", "now")
	require.Len(t, read[object](j, "scan", "gh.push"), 2)
}

func TestARewindAndAGapSetCompleteThroughBack(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	own, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "OWN", Subjects: []string{"own.>"}})
	require.NoError(t, err)
	j.up(rareCommits, "table.a.b.lakemill.source.stream=OWN")
	j.commit("a.b", `{"id": 0}`)
	first := j.lastCommit("a.b")
	before, after := j.sendBetween("own.x", `{"id": 1}`)
	j.flush("a.b")
	j.run("optimize", "a.b", "--full")
	require.True(t, j.lastCommit("a.b").CompleteThrough.After(after), "a rewrite repeats the time")

	j.run("pause", "a.b")
	j.run("rewind", "a.b", "--yes", "--to", first.SnapshotID)
	require.Equal(t, first.CompleteThrough, j.lastCommit("a.b").CompleteThrough)
	j.requireHeldAt("a.b", before, after)

	require.NoError(t, own.Purge(j.ctx()))
	require.Nil(t, j.completeThrough("a.b"))
	j.run("resume", "a.b")
	j.awaitState("a.b", "failed")
	briefly, cancel := context.WithTimeout(j.ctx(), 2500*time.Millisecond)
	defer cancel()
	_, err = j.client.Wait(briefly, "a.b", after)
	require.ErrorContains(t, err, "lakemill accept-gap a.b")
	j.run("accept-gap", "a.b")
	j.run("wait", "a.b", "--through", "now")
}

func TestAnIdleTableStaysCompleteWithFewerShardsAndOnAStreamThatDropsOthersMessages(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	own, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "OWN", Subjects: []string{"own.>"}})
	require.NoError(t, err)
	j.up(rareCommits, "table.a.b.lakemill.shards=2", "table.a.b."+optimistic,
		"table.a.own.lakemill.source.stream=OWN", "table.a.own.lakemill.source.subjects=own.a")
	j.sendTo("lakemill.ingest.a.b.1", `{"id": 0}`)
	j.flush("a.b")
	j.run("config", "set", "table.a.b.lakemill.shards=1")
	j.run("wait", "a.b", "--through", "now", "--timeout", "15s")

	j.sendTo("own.a", `{"id": 0}`)
	j.flush("a.own")
	j.sendTo("own.other", numbered(0, 5)...)
	time.Sleep(2 * time.Second) // for the writer to pass over them
	require.NoError(t, own.Purge(j.ctx()))
	// By itself the writer would store its scan only after 30 s.
	j.run("wait", "a.own", "--through", "now", "--timeout", "15s")
}

func TestAWaitWithNoTimeIsRefused(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", `{"id": 0}`)
	answer, err := j.conn.RequestWithContext(j.ctx(), events.WaitSubject("a.b"), []byte(`{"until": "2999-01-01T00:00:00Z"}`))
	require.NoError(t, err)
	require.Contains(t, string(answer.Data), "the request has no time")
}
