//go:build interop

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// writeSparseParquet has PyArrow write a file in which no column but id has a value.
const writeSparseParquet = `
import sys, pyarrow as pa, pyarrow.parquet as pq
pair = pa.struct([("z", pa.int32()), ("a", pa.string())])
schema = pa.schema([
    ("id", pa.int64()), ("none", pa.date32()), ("box", pa.struct([("tags", pa.list_(pa.string())), ("n", pa.int32())])),
    ("pair", pair), ("pairs", pa.list_(pair)), ("grid", pa.list_(pa.list_(pa.int32()))), ("holes", pa.list_(pa.float64())),
    ("counts", pa.map_(pa.string(), pa.int32())),
])
rows = [{"id": 1, "box": {"tags": []}, "pairs": [], "grid": [[]], "holes": [None], "counts": []}, {"id": 2, "pair": {}}]
pq.write_table(pa.Table.from_pylist(rows, schema), sys.argv[1])
`

func TestInteropPyArrowReadsBackTheColumnsThatItWroteWithNoValue(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	j.up(landParquet)
	file := filepath.Join(j.dir, "sparse.parquet")
	printed, err := exec.Command(tool(t, "pyiceberg/bin/python"), "-c", writeSparseParquet, file).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	j.run("publish", "a.b", file, "--wait")

	want := objects(t,
		`{"id":1,"none":null,"box":{"tags":[],"n":null},"pair":null,"pairs":[],"grid":[[]],"holes":[null],"counts":{}}`,
		`{"id":2,"none":null,"box":null,"pair":{"z":null,"a":null},"pairs":null,"grid":null,"holes":null,"counts":null}`)
	require.ElementsMatch(t, want, py.fileRows(j, "a.b"))
}
