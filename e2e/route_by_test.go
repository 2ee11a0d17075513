package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// byGroup routes the events that numbered makes to a.g0, a.g1 and a.g2.
const byGroup = "table.a.source.lakemill.route-by='a.G' + string(event.group)"

// refusing makes a table fail at each commit.
func refusing(table string) []string {
	return []string{"table." + table + ".qbeast.preCommitHook.no=check", "table." + table + ".qbeast.preCommitHook.no.expr=false"}
}

func (j *job) stopRefusing(table string) {
	j.run("config", "set", "table."+table+".qbeast.preCommitHook.no.expr=true")
}

// requireGroups checks that each id below end is once in the table of its group.
func (j *job) requireGroups(end int) {
	j.t.Helper()
	var all []object
	for group := range 3 {
		for _, row := range read[object](j, "scan", fmt.Sprint("a.g", group)) {
			require.Equal(j.t, fmt.Sprint(group), fmt.Sprint(row["group"]))
			all = append(all, row)
		}
	}
	require.NoError(j.t, checkIDs(all, end))
}

func (j *job) parcels() []string { return j.filesUnder("_lakemill/routed/a/source") }

func TestRoutedEventsLandOnceThroughKills(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	settings := []string{byGroup, "lakemill.commit.interval=30ms"}
	up := j.up(settings...)
	publisher := j.publishSteadily("a.source", 7)
	for kill := range 6 {
		j.awaitCommits([]string{"a.source", "a.g1"}[kill%2], 2)
		time.Sleep(time.Duration(kill*kill) * time.Millisecond)
		up.kill()
		up = j.up(settings...)
	}
	sent := publisher.end()
	j.flush("a.source")
	j.requireGroups(sent)

	var routed int64
	for _, c := range j.requireAnnounced("a.source") {
		routed += c.Routed
	}
	require.EqualValues(t, sent, routed)
	require.Contains(t, j.run("audit", "a.g0"), " 0 missing")
	eventually(t, "the parcels to be deleted", func() bool { return len(j.parcels()) == 0 })
}

func TestShardsRouteAndAreRoutedTo(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(byGroup, "lakemill.commit.interval=1h", "lakemill.shards=2", "hoodie.write.concurrency.mode=optimistic_concurrency_control")
	for round := range 2 {
		j.sendEach(func(i int) string { return fmt.Sprint("lakemill.ingest.a.source.", i%2) }, numbered(round*3500, (round+1)*3500))
		j.flush("a.source")
		j.requireGroups((round + 1) * 3500)
	}
}

func TestEventsAreRoutedAcrossReplicas(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config(byGroup, "lakemill.commit.interval=50ms"))
	replicas := []replica{j.replica(), j.replica()}
	publisher := j.publishSteadily("a.source", 3)
	j.awaitCommits("a.g1", 2)
	replicas = append(replicas, j.replica())
	j.flush("a.source")

	// Another replica takes the source over, and finds out which notices the dead one has sent.
	hasSource := func(r replica) bool { return strings.Contains(r.metrics(), `lakemill_lag_messages{table="a.source"}`) }
	source := -1
	eventually(t, "a replica to have the source", func() bool {
		source = slices.IndexFunc(replicas, hasSource)
		return source >= 0
	})
	replicas[source].kill()
	sent := publisher.end()
	j.flush("a.source")
	j.requireGroups(sent)
}

func TestRoutedEventsThatWaitForRoomOnTheBusAreNotOK(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{})
	settings := append(refusing("a.stuck"), byGroup, "table.a.source.lakemill.source.stream=ORDERS")
	j.start("up", "--ingest-max-bytes", "10KB", j.config(settings...))
	j.flush("a.source")
	var refused error
	for refused == nil {
		_, refused = j.js.Publish(j.ctx(), "lakemill.ingest.a.stuck", []byte(`{"a":1}`))
	}
	require.ErrorContains(t, refused, "maximum bytes")

	j.sendTo("orders.new", numbered(0, 9)...)
	flush := spawn(t, j.command("flush", "a.source"))
	flush.says("the bus has no room")
	require.Contains(t, j.awaitState("a.source", "retrying").Error, "its events for a.g0, a.g1, a.g2 wait")

	j.stopRefusing("a.stuck")
	j.flush("a.stuck")
	require.Zero(t, flush.wait())
	j.requireGroups(9)
	j.awaitState("a.source", "ok")
}

func TestRoutedEventsWhoseNoticesNoWriterSendsAreNotOK(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config(append(refusing("a.g1"), byGroup)...))
	j.start("hook-runner")
	writer := j.start("table-writer")
	j.send("a.source", numbered(1, 2)...)
	j.fails(1, []string{"flush", "a.source"})
	writer.kill()

	// So it would be some time after a crash between the commit and its notices.
	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(t, err)
	require.NoError(t, stream.Purge(j.ctx(), jetstream.WithPurgeSubject("lakemill.ingest.a.g1.routed")))
	require.NoError(t, os.Chtimes(j.parcels()[0], time.Time{}, time.Now().Add(-time.Minute)))
	require.Contains(t, j.awaitState("a.source", "retrying").Error, "its events for a.g1 wait")
}

func TestAFailedTableHoldsUpNoOtherAndOutlastsTheBus(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(append(refusing("a.g1"), byGroup, "lakemill.commit.interval=1h")...)
	for round := range 2 {
		j.send("a.source", numbered(round*30, (round+1)*30)...)
		j.fails(1, []string{"flush", "a.source"}, "its events for a.g1 wait")
		require.Len(t, read[object](j, "scan", "a.g0"), (round+1)*10)
	}
	require.NotZero(t, *j.awaitState("a.g1", "failed").Lag)
	j.awaitState("a.source", "ok")

	// The notices go with the bus. Nothing asks for them, and they are sent again.
	j.wipeBus()
	eventually(t, "the settings to be changed", func() bool {
		return j.try("config", "set", "table.a.g1.qbeast.preCommitHook.no.expr=true", "lakemill.commit.interval=50ms").status == 0
	})
	eventually(t, "the parcels to land", func() bool { return len(j.parcels()) == 0 })
	j.requireGroups(60)
}

func TestALostParcelIsARejectAndAForgedNoticeMovesNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(append(refusing("a.g1"), byGroup, "lakemill.commit.interval=1h")...)
	for _, id := range []int{1, 4} {
		j.send("a.source", numbered(id, id+1)...)
		j.fails(1, []string{"flush", "a.source"})
	}
	require.Len(t, j.parcels(), 2)
	for _, path := range j.parcels() {
		if strings.Contains(path, ".0.1.") {
			require.NoError(t, os.Remove(path))
		}
	}
	forged := "a.source " + strings.Replace(filepath.Base(j.parcels()[0]), ".1.2.", ".0.9.", 1) + " 0"
	_, err := j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: "lakemill.ingest.a.g1", Header: nats.Header{"Lakemill-Parcel": {forged}}})
	require.NoError(t, err)

	j.stopRefusing("a.g1")
	j.flush("a.source")
	require.Len(t, read[object](j, "scan", "a.g1"), 1)
	reasons := strings.Join(j.rejectReasons("a.g1"), "\n")
	require.Contains(t, reasons, "names no routed events")
	require.Equal(t, 1, strings.Count(reasons, "events that a.source routed here are missing"))
}

func TestARejectOfTheSourceIsRoutedByItsReplay(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(byGroup, "lakemill.route-by.max-tables=2", "lakemill.commit.interval=1h")
	j.commit("a.source", numbered(0, 9)...)
	require.Len(t, j.rejectReasons("a.source"), 3)

	j.run("config", "set", "lakemill.route-by.max-tables=3")
	require.Contains(t, j.run("rejects", "replay", "a.source"), "3 events routed")
	j.flush("a.source")
	j.requireGroups(9)
	require.Empty(t, j.rejectReasons("a.source"))
}

func TestARoutedEventGetsTheSettingsOfItsTableOnce(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	j.up(append(refusing("a.users"),
		"lakemill.commit.interval=1h", "table.a.source.lakemill.route-by='a.' + parent.source.table",
		"table.a.source.lakemill.source.format=debezium", "table.a.users.lakemill.route-by='a.source'",
		"table.a.users.lakemill.transform.hash=email", "table.a.users."+recordKey+"email", "table.a.items."+recordKey+"id")...)
	change := func(table, rest string) string { return `{"source":{"table":"` + table + `"},` + rest + `}` }
	j.send("a.source",
		change("users", `"op":"c","after":{"email":"private","n":1}`), change("users", `"op":"c","after":{"email":"gone"}`),
		change("items", `"op":"c","after":{"id":1}`), change("items", `"op":"t"`), change("items", `"op":"c","after":{"id":2}`),
		change("users", `"op":"d","before":{"email":"gone"}`))
	j.fails(1, []string{"flush", "a.source"})
	require.NotEmpty(t, j.parcels())
	require.Empty(t, j.filesWith("private"))

	j.stopRefusing("a.users")
	j.flush("a.source")
	requireRows(t, objects(t, `{"email":"`+hashOf("private")+`","n":1}`), read[object](j, "scan", "a.users"), false)
	requireRows(t, objects(t, `{"id":2}`), read[object](j, "scan", "a.items"), false)

	j.run("config", "set", "table.a.items.lakemill.transform.set.twice=event.id * 2")
	j.commit("a.source", change("items", `"op":"u","after":{"id":2}`))
	requireRows(t, objects(t, `{"id":2,"twice":4}`), read[object](j, "scan", "a.items"), false)
	require.EqualValues(t, 1, announced[events.Commit](j, events.KindCommit, "a.source")[1].Routed)
}

func TestAChangeForATableWithNoKeyYetKeepsItsOrderingForTheReplay(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("table.a.source.lakemill.route-by='a.' + parent.source.table", "table.a.source.lakemill.source.format=debezium",
		"table.a.*.hoodie.datasource.write.precombine.field=source.lsn")
	j.commit("a.source",
		`{"op":"u","after":{"id":1,"n":2},"source":{"table":"new","lsn":2}}`,
		`{"op":"c","after":{"id":1,"n":1},"source":{"table":"new","lsn":1}}`)
	require.Len(t, j.rejectReasons("a.new"), 2)

	j.run("config", "set", "table.a.new."+recordKey+"id")
	j.run("rejects", "replay", "a.new")
	requireRows(t, objects(t, `{"id":1,"n":2,"source":{"lsn":2}}`), read[object](j, "scan", "a.new"), false)
}

func TestEventsAreRoutedInAnOutsideCatalogThatDropsATable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	settings := []string{byGroup, "lakemill.commit.interval=30ms"}
	up := j.up(settings...)
	publisher := j.publishSteadily("a.source", 7)
	for _, table := range []string{"a.source", "a.g1"} {
		j.awaitCommits(table, 2)
		up.kill()
		up = j.up(settings...)
	}
	sent := publisher.end()
	j.flush("a.source")
	j.requireGroups(sent)
	eventually(t, "the parcels to be deleted", func() bool { return len(j.parcels()) == 0 })

	// The table's state goes with it, and its chain goes on.
	api{t: t, url: j.catalog.url}.ok("DELETE /v1/namespaces/a/tables/g1", "")
	j.commit("a.source", numbered(1, 2)...)
	require.Len(t, ask[object](j, "scan", "a.g1"), 1)
}
