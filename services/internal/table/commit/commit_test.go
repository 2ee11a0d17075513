package commit_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func moving(c *commit.Change, from, to uint64) *commit.Change {
	c.Moves = []commit.Move{{
		From: commit.Checkpoint{Stream: "S", Filter: "f", Sequence: from},
		To:   commit.Checkpoint{Stream: "S", Filter: "f", Sequence: to},
	}}
	return c
}

func dataFiles(t *testing.T, files store.Store) []string {
	return storetest.Keys(t, files, "a/b/data/")
}

func TestTwoWritersWithOneBatch(t *testing.T) {
	files := storetest.Dir(t)
	first, second := committest.Open(t, files), committest.Open(t, files)
	for round := range uint64(2) {
		mine, theirs := moving(first.Stage(int64(round)), round, round+1), moving(second.Stage(int64(round)), round, round+1)
		require.NoError(t, second.Finish(theirs))
		require.ErrorIs(t, first.Finish(mine), commit.ErrStale)
	}
	require.Equal(t, []int64{0, 1}, first.IDs())
	require.Len(t, dataFiles(t, files), 2, "the loser's files are gone")
	require.Empty(t, storetest.Keys(t, files, "_lakemill/writes/"))
}

func TestAShardBesideAWriterThatTakesEverything(t *testing.T) {
	files := storetest.Dir(t)
	shard, whole := committest.Open(t, files), committest.Open(t, files)
	on := func(c *commit.Change, filter string) *commit.Change {
		c.Moves[0].From.Filter, c.Moves[0].To.Filter = filter, filter
		c.Moves[0].Overlaps = func(other string) bool { return filter == "t.>" || other == "t.>" }
		return c
	}
	mine := on(moving(shard.Stage(1), 0, 5), "t.1")
	sibling := on(moving(shard.Stage(2), 0, 6), "t.2")
	theirs := on(moving(whole.Stage(1, 2), 0, 6), "t.>")
	require.NoError(t, shard.Finish(mine))
	require.NoError(t, shard.Finish(sibling))
	require.ErrorIs(t, whole.Finish(theirs), commit.ErrStale)
}

func TestChangesThatNoLongerFit(t *testing.T) {
	// An edit gets the path of the table's one data file.
	type edit func(c *commit.Change, path string)
	addsColumn := func(name string) edit {
		return func(c *commit.Change, _ string) {
			c.Before = committest.Columns()
			c.LastColumnIDBefore = 1
			c.LastColumnID = 2
			c.Columns = committest.With(c.Before, 2, name, schema.Long)
		}
	}
	addsSpec := func(transform string) edit {
		return func(c *commit.Change, _ string) {
			c.SpecChosen = true
			c.Spec = partition.Spec{ID: 1, Fields: []partition.Field{{SourceID: 1, ID: 1000, Name: "p", Transform: transform}}}
		}
	}
	appends := func(*commit.Change, string) {}
	removes := func(c *commit.Change, path string) { c.Remove = []string{path} }
	needs := func(c *commit.Change, path string) { c.Needs = []string{path} }
	isAlone := func(c *commit.Change, _ string) { c.Alone = true }

	for name, c := range map[string]struct {
		theirs, mine edit
		stale        bool
	}{
		"one id for two columns":     {addsColumn("x"), addsColumn("y"), true},
		"the same new column":        {addsColumn("x"), addsColumn("x"), false},
		"a column that mine lacks":   {addsColumn("x"), appends, false},
		"one id for two specs":       {addsSpec("identity"), addsSpec("void"), true},
		"a file removed twice":       {removes, removes, true},
		"a delete of a removed file": {removes, needs, true},
		"a rewrite beside an append": {appends, removes, false},
		"a retype beside an append":  {appends, isAlone, true},
	} {
		t.Run(name, func(t *testing.T) {
			files := storetest.Dir(t)
			first, second := committest.Open(t, files), committest.Open(t, files)
			path := first.Append(1)
			mine, theirs := first.Stage(2), second.Stage(3)
			c.mine(mine, path)
			c.theirs(theirs, path)
			require.NoError(t, second.Finish(theirs))
			if err := first.Finish(mine); c.stale {
				require.ErrorIs(t, err, commit.ErrStale)
			} else {
				require.NoError(t, err)
			}
			require.True(t, first.Newest().Columns().Covers(theirs.Columns))
		})
	}
}

func TestARewriteDoesNotBringBackDeletedRows(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	path := table.Append(1, 2, 3)
	rewrite := func() *commit.Change {
		c := table.Stage(table.IDs()...)
		c.Remove, c.Add[0].Sequence = []string{path}, c.Write.Sequence
		return c
	}
	planned := rewrite()
	require.NoError(t, table.Finish(table.StageDeleteAt(path, 0)))
	require.ErrorIs(t, table.Finish(planned), commit.ErrStale)

	planned = rewrite()
	table.Delete(2)
	require.NoError(t, table.Finish(planned))
	require.Equal(t, []int64{3}, table.IDs())
}

func TestConcurrencyModes(t *testing.T) {
	files := storetest.Dir(t)
	writer, other := committest.Open(t, files), committest.Open(t, files)
	writer.Append(0)
	other.Owner = commit.OwnerMaintenance
	other.Append(1)
	other.Owner = "writer1"
	require.Contains(t, fault.Describe(other.Finish(other.Stage(99))), "hoodie.write.concurrency.mode")

	writer.Policy.Optimistic, other.Policy.Optimistic = true, true
	var conflicts atomic.Int32
	writer.OnConflict = func() { conflicts.Add(1) }
	mine := writer.Stage(2)
	other.Append(3)
	require.NoError(t, writer.Finish(mine))
	require.EqualValues(t, 1, conflicts.Load())
	var both sync.WaitGroup
	for i, table := range []*committest.Table{writer, other} {
		both.Go(func() {
			for n := range 20 {
				table.Append(int64(4 + 2*n + i))
			}
		})
	}
	both.Wait()
	ids := writer.IDs()
	require.Len(t, ids, 44)
	require.EqualValues(t, 43, ids[43])
	written := storetest.Keys(t, files, "a/b/metadata/writer1-")
	merged := strings.Count(strings.Join(written, " "), "-merged")
	require.Len(t, written, merged+2*21, "lost attempts leave no manifest list")
}

// Every call of the store fails in turn, before or after it has had its effect, once or for good.
func TestAnyFailureLeavesTheCommitWholeOrAbsent(t *testing.T) {
	for _, mode := range []struct{ after, lasts bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		for failAt, reached := 1, true; reached; failAt++ {
			files, calls, armed := storetest.Dir(t), 0, false
			sound := committest.Open(t, files)
			sound.Append(1)
			var turn sync.Mutex
			table := committest.Open(t, storetest.Faulty{Store: files, Around: func(_, _ string, do func() error) error {
				turn.Lock()
				defer turn.Unlock()
				if !armed {
					return do()
				}
				calls++
				if calls < failAt || (calls > failAt && !mode.lasts) {
					return do()
				}
				if mode.after {
					_ = do()
				}
				return errors.New("injected")
			}})
			change := moving(table.Stage(2), 0, 1)
			sound.Append(3)
			armed = true
			err := table.Finish(change)
			reached = calls >= failAt

			where := fmt.Sprintf("%+v at call %d: %v", mode, failAt, err)
			_, cleanErr := sound.CleanFailed(t.Context(), commit.OwnerWriter, sound.Policy, time.Now())
			require.NoError(t, cleanErr)
			state, _ := commit.StateOf(sound.Newest())
			landed := state.Checkpoint("S", time.Time{}, "f").Sequence == 1
			require.True(t, landed == (err == nil) || fault.ClassOf(err) == fault.Unknown, where)
			want := []int64{1, 3}
			if landed {
				want = []int64{1, 2, 3}
			}
			require.Equal(t, want, sound.IDs(), where)
			require.Len(t, dataFiles(t, files), len(sound.IDs()), where)
			require.Empty(t, storetest.Keys(t, files, "_lakemill/writes/"), where)
		}
	}
}

func TestAWriterThatSleptDoesNotForkTheTable(t *testing.T) {
	files := storetest.Dir(t)
	sleeper, other := committest.Open(t, files), committest.Open(t, files)
	sleeper.Append(0)
	change := sleeper.Stage(9)
	for id := range int64(4) {
		other.Append(1 + id)
	}
	for _, version := range []int64{1, 2, 3} {
		require.NoError(t, files.Delete(t.Context(), file.VersionKey(committest.Name, version)))
	}
	require.NoError(t, sleeper.Finish(change))
	require.Equal(t, []int64{0, 1, 2, 3, 4, 9}, committest.Open(t, files).IDs())
}

func TestFailedWritePolicies(t *testing.T) {
	clean := func(table *committest.Table, policy commit.Cleaning, at time.Time) {
		table.Policy.Cleaning = policy
		_, err := table.CleanFailed(t.Context(), commit.OwnerWriter, table.Policy, at)
		require.NoError(t, err)
	}
	setUp := func() (files store.Store, slow, other *committest.Table, unfinished *commit.Change) {
		files = storetest.Dir(t)
		slow, other = committest.Open(t, files), committest.Open(t, files)
		slow.Append(1)
		return files, slow, other, slow.Stage(2)
	}
	t.Run("EAGER takes a slow writer's files, and the writer is fenced and writes again", func(t *testing.T) {
		files, slow, other, unfinished := setUp()
		clean(other, commit.Eager, time.Now())
		require.Len(t, dataFiles(t, files), 1)
		require.ErrorContains(t, slow.Finish(unfinished), "fenced")
		slow.Append(2)
		require.Equal(t, []int64{1, 2}, other.IDs())
	})
	t.Run("LAZY leaves a slow writer's files", func(t *testing.T) {
		_, slow, other, unfinished := setUp()
		clean(other, commit.Lazy, time.Now().Add(110*time.Second))
		require.NoError(t, slow.Finish(unfinished))
		require.Equal(t, []int64{1, 2}, other.IDs())
	})
	t.Run("LAZY takes a dead writer's", func(t *testing.T) {
		files, slow, other, unfinished := setUp()
		clean(other, commit.Lazy, time.Now().Add(130*time.Second))
		require.Len(t, dataFiles(t, files), 1)
		require.ErrorContains(t, slow.Finish(unfinished), "fenced")
	})
	t.Run("NEVER", func(t *testing.T) {
		files, slow, other, unfinished := setUp()
		clean(other, commit.Never, time.Now().Add(time.Hour))
		require.NoError(t, slow.Finish(unfinished))
		require.ErrorIs(t, other.Finish(moving(other.Stage(3), 5, 6)), commit.ErrStale)
		require.Len(t, dataFiles(t, files), 3)
	})
	t.Run("a write that committed keeps its files, also once it is archived", func(t *testing.T) {
		files, slow, other, unfinished := setUp()
		head, err := slow.Commit(t.Context(), unfinished)
		require.NoError(t, err)
		other.Append(3)
		require.NoError(t, head.Archive(t.Context(), files, head.Snapshots))
		_, err = other.Amend(t.Context(), nil, func(_ *catalog.Table, next *catalog.Metadata) (bool, error) {
			next.Snapshots = next.Snapshots[2:]
			return true, nil
		})
		require.NoError(t, err)
		clean(other, commit.Eager, time.Now())
		require.Equal(t, []int64{1, 2, 3}, other.IDs())
		require.Empty(t, storetest.Keys(t, files, "_lakemill/writes/"))
		unfinished.Write.End(t.Context())
	})
	t.Run("the heartbeat keeps a write alive", func(t *testing.T) {
		beats := make(chan struct{}, 1000)
		table := committest.Open(t, storetest.Faulty{Store: storetest.Dir(t), Around: func(op, key string, do func() error) error {
			if op == "put" && strings.HasSuffix(key, "marker.json") {
				beats <- struct{}{}
			}
			return do()
		}})
		table.Policy.Heartbeat = 5 * time.Millisecond
		change := table.Stage(1)
		for range 3 {
			<-beats
		}
		require.NoError(t, table.Finish(change))
		require.Empty(t, storetest.Keys(t, table.Store, "_lakemill/writes/"))
	})
}

func TestManifestsMerge(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	for id := range int64(70) {
		table.Append(id)
	}
	head := table.Newest()
	manifests, err := head.Manifests(t.Context(), head.Current())
	require.NoError(t, err)
	require.Less(t, len(manifests), 16)
	for i, file := range table.Files() {
		require.EqualValues(t, i+1, file.Sequence)
	}
	require.Len(t, table.IDs(), 70)
	require.EqualValues(t, 70, head.Current().Summary().Int("total-records"))
}

func TestALaterFormatVersionIsRefused(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	change := table.Stage(2)
	_, err := table.Amend(t.Context(), nil, func(_ *catalog.Table, next *catalog.Metadata) (bool, error) {
		next.Properties[commit.StateProperty] = `{"formatVersion":99}`
		return true, nil
	})
	require.NoError(t, err)
	require.ErrorContains(t, table.Finish(change), "format version 99")
}
