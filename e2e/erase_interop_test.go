//go:build interop

package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"

	miniogo "github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

func TestInteropPyIcebergReadsTheHistoryAfterAnErasure(t *testing.T) {
	j := newJob(t)
	m := newMinIO(t)
	j.useS3(m.url())
	py := newPyIceberg(j)
	url := j.up(optimistic, landParquet, "self-optimizing.enabled=false", "table.a.plain.lakemill.partition-by=user",
		"table.a.keyed."+recordKey+"user", "table.a.keyed."+mergeOnRead).httpURL()
	withTable := func(table, code string) string {
		const load = "import pyarrow as pa\nfrom pyiceberg.catalog import load_catalog\ntable = load_catalog('lakemill', uri=%q).load_table(%q)\n"
		return py.ask(t, object{"code": fmt.Sprintf(load, url, table) + code}).Text
	}
	bucket, err := miniogo.New(m.address, &miniogo.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1"})
	require.NoError(t, err)
	traces := func() (places []string) {
		for listed := range bucket.ListObjects(j.ctx(), "lake", miniogo.ListObjectsOptions{Recursive: true}) {
			require.NoError(t, listed.Err)
			body, err := bucket.GetObject(j.ctx(), "lake", listed.Key, miniogo.GetObjectOptions{})
			require.NoError(t, err)
			data, err := io.ReadAll(body)
			if miniogo.ToErrorResponse(err).Code == miniogo.NoSuchKey {
				continue // it has gone since the listing
			}
			require.NoError(t, err)
			decoded, err := decodeAnything(listed.Key, data)
			require.NoError(t, err)
			if strings.Contains(listed.Key+decoded, person) {
				places = append(places, listed.Key)
			}
		}
		return places
	}

	// An added file has one partition, and on a keyed table no key twice.
	for table, users := range map[string]string{"a.plain": `["ed", "ed"]`, "a.keyed": `["ed", "eve"]`} {
		j.commit(table, eventOf("ana", 1, ""), eventOf(person, 1, ""), eventOf("bo", 1, ""), eventOf("cy", 1, ""))
		j.commit(table, eventOf("bo", 2, ""))
		withTable(table, `rows = [{"user": "zzelda", "email": "zzelda@a.io"}, {"user": "di"}]
table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))`)
		py.addFile(t, url, table, fmt.Sprintf(`pa.table({"email": ["zzelda@a.io", "ed@a.io"], "user": %s})`, users))
		j.commit(table, eventOf("fay", 1, ""))
		const history = `
for snapshot in table.snapshots()[:5]:
    rows = table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().to_pylist()
    print(snapshot.snapshot_id, sorted(str(row) for row in rows if %s))`
		before := withTable(table, fmt.Sprintf(history, `"zzelda" not in str(row)`))
		requireTraceIn(t, traces(), "/data/", "/metadata/")

		require.Empty(t, j.erase(table, personsEmail).Unreached)
		require.Empty(t, traces())
		require.Equal(t, before, withTable(table, fmt.Sprintf(history, "True")))
		j.run("verify", table)
	}

	require.NoError(t, bucket.EnableVersioning(j.ctx(), "lake"))
	require.Contains(t, j.erase("a.plain", `row.user == "ana"`).unreached(), "old versions")
}
