package e2e

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
)

// keysOf lists what a bucket has of the table a.t, but for the record of its drops.
func (b bucket) keysOf() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.objects())), func(key string) bool {
		return !strings.Contains(key, "a/t/") || strings.HasPrefix(key, "_lakemill/dropped/")
	})
}

func TestDropAsksAndThenPurgesWithNoGateway(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newBucket()
	j.start("config-resolver", j.config("table.a.t."+recordKey+"id", "table.a.t."+ordering+"group"))
	writer := j.start("table-writer")
	j.commit("a.t", append(numbered(0, 4), "not JSON")...)
	j.commit("a.t", `{"id":3,"group":9,"_hoodie_is_deleted":true}`)

	j.fails(1, []string{"drop", "a.tt", "--yes"}, "did you mean a.t")
	require.Contains(t, j.run("drop", "a.t", "--dry-run"), "3 rows and 1 reject")
	j.fails(2, []string{"drop", "a.t", "--purge"}, "would be deleted", "--yes")
	j.run("config", "set", "gc.enabled=false")
	j.fails(1, []string{"drop", "a.t", "--purge", "--yes"}, "gc.enabled=false")
	j.requireIDs("a.t", 3)

	j.send("a.t", numbered(4, 5)...)
	require.Contains(t, j.run("drop", "a.t", "--yes"), "a.t is dropped")
	writer.says(`msg="table dropped"`)
	require.Empty(t, j.status().Tables)
	require.NotEmpty(t, b.keysOf())
	j.fails(1, []string{"drop", "a.t", "--yes"}, "dropped already", "--purge")

	j.run("config", "unset", "gc.enabled")
	purged := ask[struct{ Files, Left int }](j, "drop", "a.t", "--purge", "--yes")[0]
	require.Positive(t, purged.Files)
	require.Zero(t, purged.Left)
	require.Empty(t, b.keysOf())

	// Neither the rows nor the tombstone of the old table count in the new one.
	j.commit("a.t", numbered(3, 4)...)
	j.requireTable("a.t", numbered(3, 4)...)
}

func TestADropEndsAPauseAndTellsOfWhatWaits(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(optimistic, "lakemill.shards=2")
	j.commit("a.t", numbered(5, 9)...)
	j.run("pause", "a.t")
	j.send("a.t", numbered(0, 1)...)
	j.send("a.t.1", numbered(1, 2)...)
	require.Contains(t, j.run("drop", "a.t", "--purge", "--yes"), "2 messages waiting, which will make a new table")
	j.flush("a.t")
	j.requireIDs("a.t", 2)
	j.awaitState("a.t", "ok")
}

func TestADropWithdrawsTheFailureOfAHook(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("qbeast.postCommitHook.h=exec", "qbeast.postCommitHook.h.command=false")
	j.commit("a.t", numbered(0, 1)...)
	eventually(t, "the hook to fail", func() bool { return len(j.awaitState("a.t", "ok").Notices) > 0 })
	j.run("drop", "a.t", "--yes")
	require.Empty(t, j.status().Tables)
}

func TestThePropertyGCEnabledOutlivesADrop(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI(optimistic)
	j.commit("a.t", numbered(0, 1)...)
	a.ok("POST "+tableRoute("a.t"), `{"requirements":[],"updates":[{"action":"set-properties","updates":{"gc.enabled":"false"}}]}`)
	j.fails(1, []string{"drop", "a.t", "--purge", "--yes"}, "gc.enabled=false")
	j.run("drop", "a.t", "--yes")
	j.fails(1, []string{"drop", "a.t", "--purge", "--yes"}, "gc.enabled=false when it was dropped")
	require.Len(t, j.filesUnder("a/t/data"), 1)

	j.commit("a.t", numbered(1, 2)...)
	j.fails(1, []string{"drop", "a.t", "--purge", "--yes"}, "gc.enabled=false when it was dropped")
	j.run("drop", "a.t", "--yes")
	j.fails(1, []string{"drop", "a.t", "--purge", "--yes"}, "gc.enabled=false when it was dropped")
	require.Len(t, j.filesUnder("a/t/data"), 2)

	require.NoError(t, os.RemoveAll(filepath.Join(j.warehouse, "a/t")))
	j.run("drop", "a.t", "--purge", "--yes")
}

func TestAPurgeThatIsKilledSparesTheNextTable(t *testing.T) {
	for _, killedAt := range []string{"PUT _lakemill/dropped/", "DELETE .metadata.json", "DELETE /data/"} {
		t.Run(killedAt, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			b := bucket{t, s3mem.New()}
			store := j.gateTo(gofakes3.New(b.Backend).Server())
			up := j.up()
			j.commit("a.t", numbered(5, 9)...)
			oldFile := j.describe("a.t").FileList[0].Path

			method, part, _ := strings.Cut(killedAt, " ")
			store.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
				if r.Method == method && strings.Contains(r.URL.Path, part) {
					up.kill()
					return
				}
				pass(w)
			})
			command := spawn(t, j.command("drop", "a.t", "--purge", "--yes", "--json"))
			up.wait()
			command.kill()
			store.set(nil)

			j.send("a.t", numbered(0, 2)...)
			j.start("up")
			j.flush("a.t")
			// This is the request that a command which had outlived the kill would repeat.
			eventually(t, "the task", func() bool {
				reply, err := j.conn.Request("lakemill.request.order.a.t.drop", []byte(`{"id":"1","tableId":"old","purge":true}`), patience)
				require.NoError(t, err)
				require.NotContains(t, string(reply.Data), "error")
				return strings.Contains(string(reply.Data), `"done":true`)
			})
			j.requireIDs("a.t", 2)
			j.run("verify", "a.t")
			require.NotContains(t, b.keysOf(), strings.TrimPrefix(oldFile, j.warehouse+"/"))

			j.run("drop", "a.t", "--purge", "--yes")
			require.Empty(t, b.keysOf())
		})
	}
}

func TestDropRefusesAnOutsideCatalog(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	j.up()
	j.commit("a.t", numbered(0, 1)...)
	j.fails(1, []string{"drop", "a.t", "--yes"}, "a.t is in an outside catalog")
	j.requireIDs("a.t", 1)
}
