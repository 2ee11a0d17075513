package e2e

import (
	"fmt"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

const mirrorsPostgres = "table.a.b.lakemill.source.postgres.table=shop.public.orders"

// sendCopy sends a whole copy of a table with the one column id, as postgres-source would, and waits for its commit.
func (j *job) sendCopy(load int, idType, lines string) {
	const head = `{"kind":"copy","load":%d,"last":true,"to":{"lsn":"0/1"},"shape":{"columns":[{"number":1,"name":"id","type":%q}]}}`
	block := s2.Encode(nil, fmt.Appendf(nil, head+"\n%s", load, idType, lines))
	header := nats.Header{"Lakemill-Segment": {"only 1 1"}}
	_, err := j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: "lakemill.ingest.a.b.postgres", Header: header, Data: block})
	require.NoError(j.t, err)
	eventually(j.t, "the copy's commit", func() bool { return len(j.stored(events.KindCommit.Subject("a.b"))) == load })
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
