package e2e

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

func TestAnyBodyIsArchivedWithItsHeaders(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	api := j.upWithAPI("lakemill.source.format=bytes", "lakemill.source.headers=trace,content-encoding",
		"table.a.avro.lakemill.write.format=avro")
	for _, table := range []string{"a.parquet", "a.avro"} {
		traced := &nats.Msg{Subject: "lakemill.ingest." + table, Header: nats.Header{"Trace": {"a", "b"}}, Data: []byte("Obj\x01\xff")}
		_, err := j.js.PublishMsg(j.ctx(), traced)
		require.NoError(t, err)
		api.ok("POST /ingest/"+table, "")
		api.with("Content-Encoding", "gzip").ok("POST /ingest/"+table, "no gzip")
		j.flush(table)

		require.ElementsMatch(t, objects(t,
			`{"_nats":{"headers":{"trace":"a, b"}},"value":"T2JqAf8="}`,
			`{"value":""}`,
			`{"_nats":{"headers":{"content-encoding":"gzip"}},"value":"bm8gZ3ppcA=="}`,
		), read[object](j, "scan", table))
	}
}
