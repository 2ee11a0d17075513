package e2e

import (
	"encoding/json"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

const mirrorsPostgres = "table.a.b.lakemill.source.postgres.table=shop.public.orders"

// commitSegment sends a segment as postgres-source would, and waits for its commit.
func (j *job) commitSegment(head object, lines string) {
	commits := func() int { return len(j.stored(events.KindCommit.Subject("a.b"))) }
	before := commits()
	text, err := json.Marshal(head)
	require.NoError(j.t, err)
	block := s2.Encode(nil, append(text, "\n"+lines...))
	header := nats.Header{"Lakemill-Segment": {"only 1 1"}}
	_, err = j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: "lakemill.ingest.a.b.postgres", Header: header, Data: block})
	require.NoError(j.t, err)
	eventually(j.t, "the segment's commit", func() bool { return commits() > before })
}

// sendCopy sends a whole copy of a table with the one column id.
func (j *job) sendCopy(load int, idType, lines string) {
	j.commitSegment(object{"kind": "copy", "load": load, "last": true, "shape": object{"columns": []segmentColumn{{1, "id", idType}}}}, lines)
}

func TestATableWithOtherRowsCannotBecomeAMirrorOfPostgres(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", `{"id":0}`)
	require.Contains(t, j.try("config", "set", mirrorsPostgres).stderr, "since it has other rows")
}

func TestCommandsOnAMirrorOfPostgres(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(mirrorsPostgres)
	j.sendCopy(1, "long", "0\n1\n")
	j.requireIDs("a.b", 2)
	require.Contains(t, j.try("publish", "--once", "a.b", j.file("events.json", `{"id":2}`)).stderr, "takes nothing else")

	j.sendCopy(2, "string", "x\n")
	require.Contains(t, j.run("audit", "a.b"), "0 missing")
	changes := j.run("scan", "a.b", "--format=json", "--added", j.describe("a.b").SnapshotID)
	require.Equal(t, "{\"_hoodie_is_deleted\":true}\n{\"_hoodie_is_deleted\":true}\n{\"id\":\"x\"}\n", changes)
}

func TestAMirrorOfPostgresInAnOutsideCatalog(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	j.up(mirrorsPostgres, "lakemill.commit.interval=10ms")
	narrow := object{"columns": []segmentColumn{{1, "id", "long"}}}
	wide := object{"columns": []segmentColumn{{1, "id", "long"}, {2, "added", "int"}}}
	j.sendCopy(1, "string", "old\n")
	j.commitSegment(object{"kind": "copy", "load": 2, "shape": narrow}, "0\n")
	require.Contains(t, j.run("log", "a.b"), "1 row staged for the end of a load")
	j.commitSegment(object{"kind": "copy", "load": 2, "shape": narrow, "index": 1, "last": true}, "1\n")
	j.commitSegment(object{"kind": "alter", "load": 2, "before": narrow, "shape": wide, "defaults": object{"2": "7"}}, "")
	require.Contains(t, j.run("scan", "a.b", "--format=json"), `{"id":1,"added":7}`)

	// The catalog knows this schema already.
	j.commitSegment(object{"kind": "alter", "load": 2, "before": wide, "shape": narrow}, "")
	require.Equal(t, "{\"id\":0}\n{\"id\":1}\n", j.run("scan", "a.b", "--format=json", "--snapshot", j.describe("a.b").SnapshotID))
}
