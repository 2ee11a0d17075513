package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

// folds lists the position delete files that upkeep has added.
func (j *job) folds(table string) []events.FileAdded {
	return slices.DeleteFunc(announced[events.FileAdded](j, events.KindFileAdded, table), func(f events.FileAdded) bool {
		return f.Content != "position-deletes" || f.Operation != "replace"
	})
}

func (j *job) rejectReasons(table string) (reasons []string) {
	for _, reject := range read[struct{ Reason string }](j, "rejects", "list", table) {
		reasons = append(reasons, reject.Reason)
	}
	return reasons
}

// keyedKinds are the ways in which a keyed table takes updates, each as lines of a settings file.
var keyedKinds = map[string]string{
	"copy-on-write":    "hoodie.table.type=COPY_ON_WRITE",
	"equality deletes": mergeOnRead,
	"position deletes": mergeOnRead + "\n" + landParquet,
}

func eachKeyedKind(t *testing.T, test func(t *testing.T, j *job, kind string)) {
	t.Parallel()
	for name, kind := range keyedKinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newJob(t), kind)
		})
	}
}

func TestKeyedCases(t *testing.T) {
	t.Parallel()
	eachKeyedCase(t, newJob(t), func(t *testing.T, j *job, c inputCase, table, format string) {
		requireRows(t, c.rows, read[object](j, "scan", table), false)
		require.Len(t, j.rejectReasons(table), c.rejects)
		require.True(t, format == "avro" || j.describe(table).DeleteFiles == 0)
		j.run("optimize", table)
		requireRows(t, c.rows, read[object](j, "scan", table), false)
		d := j.describe(table)
		types := map[string]string{}
		for _, column := range d.Columns {
			types[column.Name] = column.Type
		}
		require.Subset(t, types, c.columns)
		require.Equal(t, [3]int{len(c.rows), 0, cmp.Or(c.partitions, d.Partitions)}, [3]int{d.Rows, d.DeleteFiles, d.Partitions})
	})
}

func TestCopyOnWriteRewritesOnlyTheHolders(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey+"id", "self-optimizing.enabled=false")
	for _, ids := range [][2]int{{1, 9}, {2, 8}, {20, 30}} {
		j.commit("a.b", fmt.Sprintf(`{"id":%d}`, ids[0]), fmt.Sprintf(`{"id":%d}`, ids[1]))
	}
	before := j.describe("a.b").FileList
	// A file that its bounds rule out is not even read.
	require.NoError(t, os.Rename(strings.TrimPrefix(before[2].Path, "file://"), j.dir+"/away"))
	j.commit("a.b", `{"id":8,"v":1}`, `{"id":5}`)
	require.NoError(t, os.Rename(j.dir+"/away", strings.TrimPrefix(before[2].Path, "file://")))
	after := j.describe("a.b").FileList
	require.Subset(t, after, []any{before[0], before[2]})
	require.NotContains(t, after, before[1])
	c := j.requireAnnounced("a.b")[3]
	require.Equal(t, []any{"overwrite", int64(2), int64(1)}, []any{c.Operation, c.AddedRows, c.RemovedFiles})
	requireRows(t, objects(t, `{"id":5}`, `{"id":8,"v":1}`), read[object](j, "scan", "a.b", "--added", c.SnapshotID), false)
}

func TestDeletesAreFoldedWithoutARewrite(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey+"id", mergeOnRead, "self-optimizing.min-plan-interval=0", "self-optimizing.minor.trigger.file-count=3", "self-optimizing.fragment-ratio=1000000000")
	j.commit("a.b", numbered(0, 100)...)
	large := j.describe("a.b").FileList[0]
	for id := range 2 {
		j.commit("a.b", numbered(id, id+1)...)
	}
	require.Equal(t, 2, j.describe("a.b").DeleteFiles)
	j.commit("a.b", numbered(2, 3)...)
	eventually(t, "three equality deletes to become one file", func() bool { return j.describe("a.b").DeleteFiles == 1 })
	require.Contains(t, j.describe("a.b").FileList, large)
	eventually(t, "its event", func() bool { return len(j.folds("a.b")) == 1 })
	j.requireIDs("a.b", 100)

	j.commit("a.b", numbered(3, 11)...)
	eventually(t, "the rewrite past a tenth of deleted rows", func() bool { return j.describe("a.b").DeleteFiles == 0 })
	require.NotContains(t, j.describe("a.b").FileList, large)
	j.requireIDs("a.b", 100)
}

func TestCompactionKeepsUpWithSteadyUpdates(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		g := j.fakeS3()
		j.up(recordKey+"id", kind, "lakemill.commit.interval=5ms", "self-optimizing.enabled=false")
		j.commit("a.b", numbered(0, 200)...)
		// Each rewrite is slow enough for rows of its files to be updated and deleted meanwhile.
		g.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "data/upkeep") {
				time.Sleep(200 * time.Millisecond)
			}
			pass(w)
		})
		left := 200
		for range 3 {
			optimize := spawn(t, j.command("optimize", "a.b", "--full"))
			for ; optimize.running() && left > 100; left-- {
				j.send("a.b", numbered(left%50, left%50+1)[0], fmt.Sprintf(`{"id":%d,"_hoodie_is_deleted":true}`, left-1))
				time.Sleep(25 * time.Millisecond)
			}
			require.Zero(t, optimize.wait(), optimize.stderr.String())
		}
		j.flush("a.b")
		j.requireIDs("a.b", left)
		require.Len(t, slices.DeleteFunc(j.requireAnnounced("a.b"), func(c events.Commit) bool { return c.Operation != "replace" }), 3)
	})
}

func TestEventsLandWhileAHookLooksAtARewrite(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		var held atomic.Bool
		released := make(chan struct{})
		release := sync.OnceFunc(func() { close(released) })
		defer release()
		requests := j.serveHook("slow.on.rewrites", func(_ context.Context, r hook.Request) (map[string]string, error) {
			if r.Operation == "replace" && !held.Swap(true) {
				<-released
			}
			return map[string]string{"actions": strconv.Itoa(len(r.Actions))}, nil
		})
		j.up(recordKey+"id", kind, "self-optimizing.enabled=false", "qbeast.preCommitHook.h=slow.on.rewrites")
		j.commit("a.b", numbered(0, 10)...)

		optimize := spawn(t, j.command("optimize", "a.b", "--full"))
		eventually(t, "the rewrite's hook", held.Load)
		j.commit("a.b", `{"id":9,"_hoodie_is_deleted":true}`)
		require.True(t, optimize.running(), "the delete has not waited for the hook to time out")
		release()
		require.Zero(t, optimize.wait(), optimize.stderr.String())
		j.requireIDs("a.b", 9)

		log := j.requireAnnounced("a.b")
		rewrite := log[len(log)-1]
		seen := rewrite.CommitInfo.Tags["qbeast.preCommitHook.h.actions"]
		require.Equal(t, strconv.FormatInt(rewrite.AddedFiles+rewrite.RemovedFiles, 10), seen, "the hook has seen what was committed")

		before := len(requests())
		j.run("optimize", "a.b", "--full")
		require.Len(t, requests(), before+1, "a rewrite that no delete has changed runs its hooks once")
	})
}

func TestTheIndexIsOnlyACache(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		settings := []string{recordKey + "id", ordering + "rev", kind, optimistic, "snapshot.keep.duration=0", "lakemill.clean.grace=0"}
		up := j.up(settings...)
		j.commit("a.b", `{"id":1,"rev":5}`, `{"id":2,"rev":5}`)
		j.commit("a.b", `{"id":2,"rev":7,"_hoodie_is_deleted":true}`, `{"id":3,"rev":7,"_hoodie_is_deleted":true}`)
		j.run("optimize", "a.b", "--full")
		scratch, old := filepath.Join(j.dir, "data", "scratch"), filepath.Join(j.dir, "old")
		for round, spoil := range []func() error{
			func() error { return os.CopyFS(old, os.DirFS(scratch)) },
			func() error { return os.RemoveAll(scratch) },
			func() error { return errors.Join(os.RemoveAll(scratch), os.Rename(old, scratch)) },
			func() (err error) {
				tables, _ := filepath.Glob(scratch + "/*/*.sst")
				require.NotEmpty(t, tables)
				for _, name := range tables {
					data, _ := os.ReadFile(name)
					err = errors.Join(err, os.WriteFile(name, append(make([]byte, 40), data[40:]...), 0o644))
				}
				return err
			},
		} {
			up.stop()
			require.NoError(t, spoil())
			up = j.up(settings...)
			// Key 1 is at 5, and rises by 2 a round. The copy from the first round is behind by the third.
			at := func(rev int) string { return fmt.Sprintf(`{"id":1,"rev":%d}`, 2*round+rev) }
			j.commit("a.b", at(4), `{"id":2,"rev":6}`, `{"id":3,"rev":6}`)
			j.requireTable("a.b", at(5))
			j.commit("a.b", at(7))
			j.requireTable("a.b", at(7))
			if round != 2 {
				require.Equal(t, round > 0, strings.Contains(up.stderr.String(), "built the key index"))
			}
		}

		j.run("config", "set", "lakemill.delete.keep=0")
		j.commit("a.b", `{"id":2,"rev":6}`)
		require.Len(t, read[object](j, "scan", "a.b"), 2)
		eventually(t, "the deleted keys to expire", func() bool { return len(j.filesUnder("_lakemill/deleted/a/b/*")) == 0 })
	})
}

func TestKeyedTablesChangeShape(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		a := j.upWithAPI(recordKey+"id", kind, optimistic, "self-optimizing.enabled=false")
		j.commit("a.b", `{"id":1,"n":1,"_hoodie_is_deleted":false}`, `{"id":2,"n":2}`, `{"id":3,"n":3}`)
		j.commit("a.b", `{"id":3,"n":4}`)
		j.commit("a.b", `{"id":1,"n":1.5}`, `{"id":2,"_hoodie_is_deleted":"true","unseen":1}`)
		j.requireTable("a.b", `{"id":1,"n":1.5}`, `{"id":3,"n":4}`)
		require.Len(t, j.describe("a.b").Columns, 2)
		j.run("retype", "a.b", "n", "string")
		j.fails(1, []string{"retype", "a.b", "id", "string"}, "record key")
		before := j.describe("a.b").SnapshotID
		j.commit("a.b", `{"id":1,"_hoodie_is_deleted":true}`, `{"id":4}`)
		a.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", before)))
		j.commit("a.b", `{"id":1,"n":"x"}`)
		j.requireTable("a.b", `{"id":1,"n":"x"}`, `{"id":3,"n":"4"}`)

		a.ok("POST "+tableRoute("a.b"), a.alter("a.b", `"name":"id"`, `"name":"key"`))
		j.send("a.b", `{"id":9}`, `{"key":3,"n":"y"}`)
		j.fails(1, []string{"flush", "a.b"}, "may have been renamed")
		j.run("config", "set", recordKey+"key")
		j.flush("a.b")
		j.requireTable("a.b", `{"key":1,"n":"x"}`, `{"key":3,"n":"y"}`)
		j.fails(2, []string{"config", "set", hudiFields + "n"}, "where its keys are unique")
		j.fails(2, []string{"config", "set", "lakemill.shards=2"}, "a keyed table has one writer")
	})
}

func TestEventsThatCannotBeKeyed(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey+"id", ordering+"rev", "lakemill.on-mismatch=fail").says("is up")
	j.commit("a.b", `{"id":1.5,"rev":1}`, `{"id":[1],"rev":1}`, `{"id":1,"rev":0.5}`, `{"rev":1,"new":1}`, `{"id":"x","rev":1}`, `{"id":1,"rev":"NaN"}`,
		`{"id":1,"_hoodie_is_deleted":true}`, `{"id":1,"rev":1,"_hoodie_is_deleted":"yes"}`)
	require.Equal(t, []string{
		`"id" is part of the record key, which cannot be a double; pin it as a decimal or a string`,
		`"id" is part of the record key, and must be a single value`,
		`"id" is part of the record key, and the event has no value for it`,
		`"id" cannot take "x": the column is long, and part of the record key`,
		`"rev" is the ordering field, and NaN cannot be compared`,
		`"rev" is the ordering field, and the event has no value for it`,
		`_hoodie_is_deleted must be true or false, not "yes"`,
	}, j.rejectReasons("a.b"))
	j.requireTable("a.b", `{"id":1,"rev":0.5}`)
	require.Len(t, j.describe("a.b").Columns, 2)
}
