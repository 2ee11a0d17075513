//go:build interop

package e2e

import "testing"

func TestInteropPyIcebergReadsColumnsThatFollowedDebezium(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	j.up(debezium, recordKey+"id", mergeOnRead, landParquet, "self-optimizing.enabled=false")
	const before, after = "id int, fee cents, at date, body text", "id text, fee mills, at timestamp, body text"
	j.commit("a.b", created(before, `{"id":1,"fee":"BOI=","at":1,"body":"long"}`), created(before, `{"id":2,"fee":"AQ==","at":0}`))
	j.commit("a.b", withSchema(after, change("u", "", `{"id":"1","fee":"AQ==","at":1000,"body":`+placeholder+`}`)))
	want := objects(t, `{"id":"1","fee":"0.001","at":"1970-01-01T00:00:01","body":"long"}`, `{"id":"2","fee":"0.010","at":"1970-01-01T00:00:00"}`)
	requireRows(t, want, py.scan(j, "a.b", "").Rows, false)
}
