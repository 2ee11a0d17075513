//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// pyicebergOn returns a function that runs statements with a.b of a catalog as table, and returns what they print.
func pyicebergOn(j *job, catalogURL string) func(format string, args ...any) string {
	py := newPyIceberg(j)
	opening := fmt.Sprintf(`
import os
import pyarrow as pa
from pyiceberg.catalog import load_catalog
store = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": os.environ["AWS_REGION"]}
table = load_catalog("theirs", uri=%q, **store).load_table("a.b")
table.io.properties.update(store)
def ids(snapshot=None):
    print(sorted(table.scan(snapshot_id=snapshot).to_arrow()["id"].to_pylist()))
`, catalogURL)
	return func(format string, args ...any) string {
		j.t.Helper()
		return strings.TrimSpace(py.ask(j.t, object{"code": opening + fmt.Sprintf(format, args...)}).Text)
	}
}

func TestInteropPyIcebergReadsAndWritesATableThatWentBack(t *testing.T) {
	t.Run("through the gateway", func(t *testing.T) {
		t.Parallel()
		j, _ := realJob(t)
		goBackBesidePyIceberg(j, j.up(optimistic).httpURL())
	})
	t.Run("in SeaweedFS", func(t *testing.T) {
		t.Parallel()
		j, _ := realJob(t)
		j.useSeaweedFS()
		j.up(optimistic)
		goBackBesidePyIceberg(j, j.catalog.url)
	})
	t.Run("in another lakemill", func(t *testing.T) {
		t.Parallel()
		j, _ := realJob(t)
		j.useSecondLakemill()
		j.up(optimistic)
		goBackBesidePyIceberg(j, j.catalog.url)
	})
}

func goBackBesidePyIceberg(j *job, catalogURL string) {
	t := j.t
	py := pyicebergOn(j, catalogURL)
	j.commit("a.b", `{"id":0}`)
	target := j.lastCommit("a.b")
	j.commit("a.b", `{"id":1,"bug":true}`, `{"id":2}`)
	undone := j.lastCommit("a.b")

	j.run("pause", "a.b")
	j.run("config", "set", "lakemill.transform.filter=!has(event.bug)")
	j.run(rewindTo("a.b", target, "--yes")...)
	require.Equal(t, "[0]\nFalse", py(`ids(); print("bug" in table.schema().column_names)`))
	require.Equal(t, "[0]\n[0, 1, 2]", py("ids(%s); ids(%s)", target.SnapshotID, undone.SnapshotID))
	py(`table.append(pa.table({"id": [3]})); table.inspect.snapshots(); table.inspect.history(); table.inspect.files()`)
	j.run("resume", "a.b")
	j.flush("a.b")
	require.Equal(t, "[0, 2, 3]", py("ids()"))

	kept := j.lastCommit("a.b")
	j.commit("a.b", `{"id":4}`)
	lost := j.lastCommit("a.b")
	py("table.manage_snapshots().set_current_snapshot(snapshot_id=%s).commit()", kept.SnapshotID)
	require.Equal(t, "[0, 2, 3]\n[0, 2, 3, 4]", py("ids(); ids(%s)", lost.SnapshotID))
	py(`table.append(pa.table({"id": [5]})); table.delete("id = 0")`)
	j.commit("a.b", `{"id":6}`)
	require.Equal(t, "[2, 3, 5, 6]", py("ids()"))

	// A quiet table tells of a rollback too.
	py("table.manage_snapshots().set_current_snapshot(snapshot_id=%s).commit()", kept.SnapshotID)
	var told []events.Commit
	eventually(t, "the rollbacks' events", func() bool {
		told = nil
		for _, c := range announced[events.Commit](j, events.KindCommit, "a.b") {
			if c.Undone != nil {
				told = append(told, c)
			}
		}
		return len(told) == 3
	})
	require.Equal(t, &events.Undone{
		ToSnapshotID: kept.SnapshotID, ToSequenceNumber: kept.SequenceNumber, Commits: 1,
		FirstSequenceNumber: lost.SequenceNumber, LastSequenceNumber: lost.SequenceNumber, AddedRows: 1,
	}, told[1].Undone)
	require.Equal(t, events.CauseRollback, told[2].Cause)
	require.Equal(t, "[0, 2, 3]\n[0, 2, 3]", py("ids(); ids(%s)", told[2].SnapshotID))
	j.commit("a.b", `{"id":1}`)
	j.requireIDs("a.b", 4)
	j.requireAnnounced("a.b")
	j.run("verify", "a.b")
}

func TestInteropTheAdviceAfterARollbackBehindAWideningGivesTheValuesBack(t *testing.T) {
	t.Parallel()
	j := realBus(t)
	j.useSeaweedFS()
	j.up("self-optimizing.enabled=false")
	j.commit("a.b", `{"id":1,"price":10}`)
	before := j.describe("a.b").SnapshotID
	j.commit("a.b", `{"id":2,"price":0.5}`)
	py := pyicebergOn(j, j.catalog.url)
	py("table.manage_snapshots().rollback_to_snapshot(%s).commit()", before)
	const prices = `print(table.scan().to_arrow()["price"].to_pylist())`
	require.Equal(t, "[None]", py(prices))

	verdict := j.fails(1, []string{"verify", "a.b"})
	j.pasteAdvice(verdict.stdout)
	j.run("verify", "a.b")
	require.Equal(t, "[10.0]", py(prices))
}
