package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestScanPicksRowsByACondition(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey+"id", mergeOnRead, "self-optimizing.enabled=false")
	j.commit("a.b", `{"id":1,"user":{"name":"ana","age":30}}`, `{"id":2,"user":{"name":"bo","age":40}}`, `{"id":3}`)
	j.commit("a.b", `{"id":2,"user":{"name":"bo","age":20}}`, `{"id":3,"_hoodie_is_deleted":true}`)

	// The file with the newer row of bo is skipped, and the older row must stay deleted all the same.
	got := ask[object](j, "scan", "a.b", "--where", "row.user.age >= 30", "--columns", "user.name,id")
	requireRows(t, objects(t, `{"id":1,"user":{"name":"ana"}}`), got, false)
	got = ask[object](j, "scan", "a.b", "--added", j.describe("a.b").SnapshotID, "--where", "!has(row.user)", "--columns", "id")
	requireRows(t, objects(t, `{"id":3,"_hoodie_is_deleted":true}`), got, false)

	j.fails(2, []string{"scan", "a.b", "--where", "row.usr == 1"}, "there is no column row.usr")
	j.fails(2, []string{"scan", "a.b", "--where", "id = 1 and user.name <> 'bo'"}, `row.id == 1 && row.user.name != "bo"`)
	j.fails(1, []string{"scan", "a.b", "--where", "1 / (row.id - 1) == 0"}, "cannot judge")
}

func TestScanShowsAPartOfAListThatItsConditionReads(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", `{"items":[{"sku":"a","n":1},null,{"sku":"b"}],"id":1}`, `{"items":[{"sku":"c","n":2}],"id":2}`)
	got := ask[object](j, "scan", "a.b", "--where", `row.items.exists(i, i.sku == "a")`, "--columns", "items.n,id")
	requireRows(t, objects(t, `{"items":[{"n":1},null,{}],"id":1}`), got, false)
}

func TestScanReadsNoFileThatCannotMatch(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.partition-by=bucket(4,id)", "self-optimizing.enabled=false")
	j.commit("a.b", numbered(0, 100)...)
	j.commit("a.b", numbered(100, 200)...)
	paths, err := filepath.Glob(filepath.Join(j.warehouse, "a", "b", "data", "*.parquet"))
	require.NoError(t, err)
	require.Len(t, paths, 8)

	needed := 0
	for _, path := range paths {
		require.NoError(t, os.Rename(path, path+".away"))
		r := j.try("scan", "a.b", "--json", "--where", "row.id == 150", "--columns", "id")
		require.NoError(t, os.Rename(path+".away", path))
		if r.status != 0 {
			needed++
			continue
		}
		require.Equal(t, fmt.Sprintln(`{"id":150}`), r.stdout)
	}
	require.Equal(t, 1, needed)
}
