package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func (j *job) lastCommit(table string) events.Commit {
	j.t.Helper()
	log := read[events.Commit](j, "log", table)
	return log[len(log)-1]
}

func (j *job) commitsWithCause(table string, cause events.Cause) (found []events.Commit) {
	for _, c := range read[events.Commit](j, "log", table) {
		if c.Cause == cause {
			found = append(found, c)
		}
	}
	return found
}

func (j *job) columnsWithIDs(table string) (columns []string) {
	for _, column := range j.describe(table).Columns {
		columns = append(columns, fmt.Sprint(column.ID, " ", column.Name, " ", column.Type))
	}
	return columns
}

func rewindTo(table string, target events.Commit, flags ...string) []string {
	return append([]string{"rewind", table, "--to", target.SnapshotID}, flags...)
}

func TestARewindWithAFilterUndoesAPublishersBug(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*job){
		"in the warehouse":      func(*job) {},
		"in an outside catalog": func(j *job) { j.useSecondLakemill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			prepare(j)
			j.up("lakemill.snapshot.max-count=4")
			j.commit("a.b", append(numbered(0, 5), "an old reject")...)
			good := j.lastCommit("a.b")
			columns := j.columnsWithIDs("a.b")
			j.commit("a.b", `{"id":100,"group":1.5,"bug":true}`, "a new reject")
			for id := 5; id < 10; id++ {
				j.commit("a.b", numbered(id, id+1)...)
			}
			last := j.lastCommit("a.b")

			j.run("pause", "a.b")
			j.run("config", "set", "table.a.b.lakemill.transform.filter=!has(event.bug)")
			require.Contains(t, j.run(rewindTo("a.b", good, "--dry-run")...), "read again under today's settings: 7 messages")
			j.fails(2, rewindTo("a.b", good), "--yes")
			require.Equal(t, last.SnapshotID, j.lastCommit("a.b").SnapshotID)
			j.run("rewind", "a.b", "--yes", "--to", good.CommittedAt.Format(time.RFC3339Nano))
			j.requireIDs("a.b", 5)
			require.Equal(t, columns, j.columnsWithIDs("a.b"))
			require.Len(t, read[object](j, "rejects", "list", "a.b"), 1)
			require.Equal(t, 7, *j.awaitState("a.b", "paused").Lag)
			rewound := j.lastCommit("a.b")
			require.Equal(t, &events.Undone{
				ToSnapshotID: good.SnapshotID, ToSequenceNumber: 1, Commits: last.SequenceNumber - 1,
				FirstSequenceNumber: 2, LastSequenceNumber: last.SequenceNumber, AddedRows: 6,
			}, rewound.Undone)
			require.EqualValues(t, 6, rewound.RemovedRows)
			require.Zero(t, rewound.AddedFiles)
			require.Empty(t, read[object](j, "scan", "a.b", "--added", rewound.SnapshotID))
			require.Contains(t, j.run("log", "a.b"), "rewind to #1: ")

			j.run("resume", "a.b")
			j.commit("a.b", `{"id":10,"group":2.5}`)
			j.requireIDs("a.b", 11)
			require.Contains(t, j.columnsWithIDs("a.b"), "6 group double", "4 and 5 are the ids of the undone columns")
			require.Equal(t, 2, j.awaitState("a.b", "ok").Rejects)
			require.Len(t, read[object](j, "rejects", "list", "a.b"), 2)
			j.run("verify", "a.b")
			j.run("audit", "a.b")
			j.requireAnnounced("a.b")
		})
	}
}

func TestARewindBringsBackReplayedRejectsAndForgetsDeletes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}})
	require.NoError(t, err)
	j.up(recordKey+"id", ordering+"rev", mergeOnRead, "lakemill.transform.require.small=event.id < 2",
		"table.a.b.lakemill.source.stream=SHOP", "table.a.b.lakemill.source.subjects=shop.deletes")
	j.commit("a.b", `{"id":0,"rev":1}`, `{"id":1,"rev":1}`, `{"id":2,"rev":1}`)
	target := j.lastCommit("a.b")
	j.run("config", "set", "lakemill.transform.require.small=true")
	j.run("rejects", "replay", "a.b")
	j.sendTo("shop.deletes", `{"id":0,"rev":9,"_hoodie_is_deleted":true}`)
	j.commit("a.b", `{"id":0,"rev":2}`)
	require.Len(t, read[object](j, "scan", "a.b"), 2)

	j.run("config", "set", "table.a.b.lakemill.source.subjects=shop.other")
	require.Contains(t, j.run(rewindTo("a.b", target, "--yes")...), "until the settings name their subjects: 1 message")
	j.flush("a.b")
	require.ElementsMatch(t, objects(t, `{"id":0,"rev":2}`, `{"id":1,"rev":1}`), read[object](j, "scan", "a.b"))
	require.Len(t, read[object](j, "rejects", "list", "a.b"), 1)
	j.run("rejects", "replay", "a.b")
	j.requireIDs("a.b", 3)
	require.Empty(t, read[object](j, "rejects", "list", "a.b"))
}

func TestARewindBesideBusyAndIdleShardsLandsEachEventOnce(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(optimistic, "lakemill.shards=3", "lakemill.commit.interval=20ms")
	j.commit("a.b", `{"id":-1}`)
	target := j.lastCommit("a.b")
	j.sendTo("lakemill.ingest.a.b.2", `{"id":-2}`)
	publisher := j.publishSteadily("a.b", 1, ".0", ".1")
	for range 2 {
		j.awaitCommits("a.b", 5)
		j.run(rewindTo("a.b", target, "--yes")...)
	}
	eventually(t, "the idle shard to read its event again with no flush", func() bool {
		return len(read[object](j, "scan", "a.b", "--where", "row.id == -2")) == 1
	})
	sent := publisher.end()
	j.flush("a.b")
	require.NoError(t, checkIDs(read[object](j, "scan", "a.b", "--where", "row.id >= 0"), sent))
	require.Equal(t, sent+2, j.describe("a.b").Rows)
	j.run("audit", "a.b")
}

func TestARewindOnAUsersStreamIsRefusedOnlyForItsOwnMessages(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	stream, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}})
	require.NoError(t, err)
	j.up("table.a.b.lakemill.source.stream=SHOP", "table.a.b.lakemill.source.subjects=shop.orders")
	commit := func(id int) events.Commit {
		j.sendTo("shop.other", "{}", "{}")
		j.sendTo("shop.orders", numbered(id, id+1)...)
		j.flush("a.b")
		return j.lastCommit("a.b")
	}
	first, second, third := commit(0), commit(1), commit(2)
	require.NoError(t, stream.Purge(j.ctx(), jetstream.WithPurgeSequence(third.Source.LastSequence)))

	j.fails(1, rewindTo("a.b", first, "--yes", "--force"), "no longer has 1 of the 2 messages", "max_age",
		"no further than snapshot "+second.SnapshotID)
	require.Equal(t, third, j.lastCommit("a.b"))
	j.run(rewindTo("a.b", second, "--yes")...)
	j.flush("a.b")
	j.requireIDs("a.b", 3)
	j.run("audit", "a.b")
}

func TestARewindIsRefusedByName(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateKeyValue(j.ctx(), jetstream.KeyValueConfig{Bucket: "prices"})
	require.NoError(t, err)
	gateway := j.upWithAPI(optimistic, "table.a.hub.lakemill.route-by=event.to", "table.a.mirror.lakemill.source.kv=prices")
	j.commit("a.b", numbered(0, 1)...)
	first := j.lastCommit("a.b")
	j.fails(2, []string{"rewind", "a.b"}, "--to takes")
	j.fails(1, []string{"rewind", "a.b", "--to", "7"}, "has no snapshot 7")
	j.fails(1, []string{"rewind", "a.b", "--to", "2001-01-01"}, "no commit at or before", first.SnapshotID)
	require.Contains(t, j.run(rewindTo("a.b", first)...), "nothing to undo")

	j.run("retype", "a.b", "group", "string")
	retyped := j.lastCommit("a.b")
	j.fails(1, rewindTo("a.b", first, "--yes"), "a retype (#2)", "--force")
	j.commit("a.b", numbered(1, 2)...)
	undone := j.lastCommit("a.b")
	gateway.ok("POST "+tableRoute("a.b"), gateway.alter("a.b", `"text"`, `"words"`))
	j.fails(1, rewindTo("a.b", retyped, "--yes"), "an engine's change of the columns words")
	j.run(rewindTo("a.b", retyped, "--yes", "--force")...)
	j.flush("a.b")
	gateway.refuses(http.StatusBadRequest, "POST "+tableRoute("a.b"), updates(moveRef("main", "branch", undone.SnapshotID)), "twice")

	// A snapshot that was undone can be gone back to, across a change of type and back.
	j.run(rewindTo("a.b", first, "--yes", "--force")...)
	j.run(rewindTo("a.b", undone, "--yes")...)
	j.commit("a.b", numbered(2, 3)...)
	j.requireIDs("a.b", 3)
	require.Contains(t, j.columnsWithIDs("a.b"), "5 group string")
	j.run("verify", "a.b")
	j.run("audit", "a.b")

	j.commit("a.hub", `{"to":"a.b","id":3}`)
	hub := j.lastCommit("a.hub")
	j.commit("a.hub", `{"to":"a.b","id":4}`)
	j.fails(1, rewindTo("a.hub", hub, "--yes", "--force"), "routed events to other tables")
	j.fails(1, rewindTo("a.b", undone, "--yes", "--force"), "another table routed to it")

	_, err = j.js.Publish(j.ctx(), "$KV.prices.a", []byte(`{"price":1}`))
	require.NoError(t, err)
	j.flush("a.mirror")
	j.fails(1, rewindTo("a.mirror", j.lastCommit("a.mirror"), "--yes", "--force"), "mirrors the bucket prices")
}

func TestPurgingSparesTheMessagesOfARewindThatHasCountedThem(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	store := j.fakeS3()
	j.up()
	j.commit("a.b", numbered(0, 1)...)
	target := j.lastCommit("a.b")
	j.commit("a.b", numbered(1, 5)...)

	var counted atomic.Bool
	release := make(chan struct{})
	store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/a/b/metadata/v") {
			counted.Store(true)
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		pass(w)
	})
	rewinding := spawn(t, j.command(rewindTo("a.b", target, "--yes")...))
	eventually(t, "the rewind's commit", counted.Load)
	j.run("config", "set", "lakemill.ingest.keep=0")
	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(t, err)
	j.commit("a.other", "{}")
	// The other table's message goes once the held ones before it count as stuck, or else with them.
	j.run("config", "set", "lakemill.commit.interval=10ms")
	eventually(t, "a round of purging", func() bool {
		_, err := stream.GetLastMsgForSubject(j.ctx(), "lakemill.ingest.a.other")
		return err != nil
	})
	close(release)
	require.Zero(t, rewinding.wait(), rewinding.stderr.String())
	j.flush("a.b")
	j.requireIDs("a.b", 5)
}

func TestASubscriberSeesAnEnginesRollback(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	gateway := j.upWithAPI(optimistic)
	j.commit("a.b", numbered(0, 2)...)
	target := j.lastCommit("a.b")
	subscription, err := j.client.Subscribe(j.ctx(), client.Filter{Table: "a.b", Kinds: []events.Kind{events.KindCommit}})
	require.NoError(t, err)
	defer subscription.Close()
	j.commit("a.b", numbered(2, 5)...)
	gateway.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", target.SnapshotID)))

	var heard events.Commit
	for range 2 {
		event, err := subscription.Next(j.ctx())
		require.NoError(t, err)
		require.False(t, event.Gap)
		heard, err = event.Commit()
		require.NoError(t, err)
	}
	require.Equal(t, events.CauseRollback, heard.Cause)
	require.Equal(t, &events.Undone{
		ToSnapshotID: target.SnapshotID, ToSequenceNumber: 1, Commits: 1, FirstSequenceNumber: 2, LastSequenceNumber: 2, AddedRows: 3,
	}, heard.Undone)
	require.Equal(t, target.SnapshotID, j.describe("a.b").SnapshotID, "main is where the engine has put it")
	require.NoError(t, checkIDs(read[object](j, "scan", "a.b", "--snapshot", heard.SnapshotID), 2))
	require.Contains(t, j.run("log", "a.b"), "rollback to #1: 1 commit with 3 rows undone, by an engine")
	j.commit("a.b", numbered(2, 3)...)
	j.requireIDs("a.b", 3)
	j.requireAnnounced("a.b")
}

func TestABackfillThatIsRewoundLandsAgainOnce(t *testing.T) {
	t.Parallel()
	rewindBackfill(newJob(t))
	outside := newJob(t)
	outside.useSecondLakemill()
	rewindBackfill(outside)
}

func rewindBackfill(j *job) {
	j.up()
	earlier := []string{"publish", "a.b", j.file("earlier.jsonl", numbered(0, 1)...), "--once"}
	j.run(earlier...)
	j.commit("a.b", "a reject")
	target := j.lastCommit("a.b")
	backfill := []string{"publish", "a.b", j.file("backfill.jsonl", numbered(1, 5)...), "--once"}
	j.run(backfill...)
	j.flush("a.b")
	j.run(rewindTo("a.b", target, "--yes")...)
	j.flush("a.b")
	j.requireIDs("a.b", 5)
	j.run(earlier...)
	j.run(backfill...)
	j.flush("a.b")
	j.requireIDs("a.b", 5)
}
