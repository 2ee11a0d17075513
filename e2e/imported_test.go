//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// addFile has PyArrow write rows, given as a Python expression for a pyarrow.Table, with no field ids. PyIceberg then adds
// the file to a table.
func (p pyiceberg) addFile(t testing.TB, catalogURL, table, rows string) {
	t.Helper()
	p.ask(t, object{"code": fmt.Sprintf(`
import datetime, uuid
import pyarrow as pa
from pyarrow import parquet
from pyiceberg.catalog import load_catalog
table = load_catalog("lakemill", uri=%q).load_table(%q)
path = f"{table.location()}/data/{uuid.uuid4()}.parquet"
with table.io.new_output(path).create() as out:
    parquet.write_table(%s, out)
table.add_files([path])
`, catalogURL, table, rows)})
}

func TestInteropFilesWithNoFieldIDs(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	settings := []string{
		optimistic, "lakemill.commit.interval=1h", "self-optimizing.enabled=false", "table.a.plain.lakemill.partition-by=city",
		"table.a.copied." + recordKey + "id", "table.a.merged." + recordKey + "id", "table.a.merged." + mergeOnRead,
		"table.a.merged.lakemill.write.format=parquet",
	}
	url := j.up(settings...).httpURL()
	requireTable := func(j *job, table string, rows ...string) {
		j.t.Helper()
		want := objects(j.t, rows...)
		requireRows(j.t, want, read[object](j, "scan", table), false)
		requireRows(j.t, want, py.scan(j, table, "").Rows, false)
		j.run("verify", table)
	}

	t.Run("scan and optimize", func(t *testing.T) {
		j := j.with(t)
		rows := []string{`{"id":1,"city":"Oslo","price":10,"at":"2026-03-01T10:00:00Z","tags":["a"],"to":{"zip":"0150"}}`}
		j.commit("a.plain", rows...)
		py.addFile(t, url, "a.plain", `pa.table({"to": [{"zip": "5003"}], "price": [20], "city": ["Bergen"], "id": [2], "tags": [["b", "c"]],
			"at": pa.array([datetime.datetime(2026, 3, 2)], pa.timestamp("ms", "UTC"))})`)
		rows = append(rows, `{"id":2,"city":"Bergen","price":20,"at":"2026-03-02T00:00:00Z","tags":["b","c"],"to":{"zip":"5003"}}`)
		requireTable(j, "a.plain", rows...)

		// The widening rewrites the added file, and gives price a new id. PyIceberg needs that and the new column in the mapping.
		rows = append(rows, `{"id":3,"city":"Oslo","price":0.5,"note":"new"}`)
		j.commit("a.plain", rows[2])
		py.addFile(t, url, "a.plain", `pa.table({"id": [4], "city": ["Oslo"], "price": [1.5], "note": ["added"]})`)
		rows = append(rows, `{"id":4,"city":"Oslo","price":1.5,"note":"added"}`)
		requireTable(j, "a.plain", rows...)

		j.run("optimize", "a.plain", "--full")
		require.Len(t, j.describe("a.plain").FileList, 2)
		requireTable(j, "a.plain", rows...)
	})

	for _, table := range []string{"a.copied", "a.merged"} {
		t.Run("the index of "+strings.TrimPrefix(table, "a."), func(t *testing.T) {
			j := j.with(t)
			j.commit(table, `{"id":1,"name":"sent"}`)
			py.addFile(t, url, table, `pa.table({"name": ["added"] * 3, "id": [2, 3, 4]})`)
			j.commit(table, `{"id":2,"name":"updated"}`, `{"id":3,"_hoodie_is_deleted":true}`)
			rows := []string{`{"id":1,"name":"sent"}`, `{"id":2,"name":"updated"}`, `{"id":4,"name":"added"}`}
			requireTable(j, table, rows...)
			require.Equal(t, 3, j.describe(table).Rows)

			j.run("optimize", table, "--full")
			requireTable(j, table, rows...)
		})
	}
}
