package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNothingThatIsDoneToAHardLinkedCopyReachesItsOriginal(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := lakeBucket{withDisk{}}
	writeEveryKindOfPath(j)
	home := j.warehouse
	original := b.contents(t, "file://"+home)
	j.warehouse = home + "-copy"
	require.NoError(t, fs.WalkDir(os.DirFS(home), ".", func(key string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(j.warehouse, key), 0o755)
		}
		return os.Link(filepath.Join(home, key), filepath.Join(j.warehouse, key))
	}))

	up := j.start("up")
	for _, table := range []string{"a.pos", "a.eq"} {
		j.commit(table, numbered(2, 9)...)
		j.run("delete", table, "--where", "row.id == 8", "--yes")
		j.erase(table, "row.id == 7 || row.id == 0")
		j.commit(table, numbered(0, 2)...)
		j.run("optimize", table, "--full")
		j.requireIDs(table, 7)
	}
	j.run("drop", "a.parts", "--purge", "--yes")
	j.run("drop", "a.gone", "--purge", "--yes")
	up.stop()
	j.run("relocate", "--warehouse", j.warehouse)

	require.Equal(t, original, b.contents(t, "file://"+home))
	b.remove(t, "file://"+home)
	for _, table := range []string{"a.pos", "a.eq"} {
		require.Len(t, readPlace(t, b, "file://"+j.warehouse, table).rows, 7)
		j.run("verify", table, "--warehouse", j.warehouse)
	}
}

func TestAPurgeOfARoutedTableLeavesNoValueAndSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("table.a.t.lakemill.route-by='a.' + event.to", "table.a.tt."+recordKey+"who", "table.a.tt.lakemill.partition-by=who")
	path := j.file("in.jsonl", `{"to":"tt","who":"zebra"}`, `{"to":"tt","no key":"zebra"}`,
		`{"to":"ttt","id":0}`, `{"to":"t","id":0}`)
	j.fails(1, []string{"publish", "a.t", path, "--once", "--json"}, `"events":4`, `"routedRejected":{"a.tt":1}`)
	traces := func() []string {
		return mentions(t, lakeBucket{withDisk{}}.contents(t, "file://"+j.warehouse), "zebra")
	}
	require.NotEmpty(t, traces())
	j.run("drop", "a.tt", "--purge", "--yes")
	require.Equal(t, published{Skipped: 4}, j.publishOnce(path))
	j.requireIDs("a.t", 1)
	j.requireIDs("a.ttt", 1)
	require.Empty(t, traces())
}

func TestOnceSendsNothingAgainThatAHookHasRefused(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("qbeast.preCommitHook.h=check", `qbeast.preCommitHook.h.expr=!("text" in columns)`, "lakemill.hook.h.on-veto=reject")
	path := j.file("a.jsonl", numbered(0, 3)...)
	j.fails(1, []string{"publish", "a.t", path, "--once"}, "rejected 3 events")
	require.Equal(t, published{Skipped: 3}, j.publishOnce(path))
	j.run("config", "set", "qbeast.preCommitHook.h.expr=true")
	j.run("rejects", "replay", "a.t")
	require.Equal(t, published{Skipped: 3}, j.publishOnce(path))
	j.requireIDs("a.t", 3)
}
