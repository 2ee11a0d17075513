package changes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

type fixture struct{ *committest.Table }

func newFixture(t *testing.T) fixture { return fixture{committest.Open(t, storetest.Dir(t))} }

func (f fixture) read(feed *Feed, err error) (all []events.Change, _ error) {
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = feed.Write(f.T.Context(), &out, scan.Workspace{Scratch: f.T.TempDir()})
	for line := range strings.Lines(out.String()) {
		var change events.Change
		require.NoError(f.T, json.Unmarshal([]byte(line), &change))
		all = append(all, change)
	}
	return all, err
}

// words gives each change as "op row", with a full stop after a commit's last.
func (f fixture) words(feed *Feed, err error) string {
	changes, err := f.read(feed, err)
	require.NoError(f.T, err)
	var words []string
	for _, change := range changes {
		word := fmt.Sprintf("%s %s", change.Op, change.Row)
		if change.SnapshotID != "" {
			word += "."
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (f fixture) after(id int64) string { return f.words(After(f.T.Context(), f.Newest(), id)) }

func (f fixture) ofNewest() string {
	head := f.Newest()
	return f.words(Of(f.T.Context(), head, head.Newest().ID))
}

func (f fixture) current() int64 { return f.Newest().CurrentSnapshotID }

func (f fixture) overwrite(ids ...int64) {
	var rows [][]byte
	for _, id := range ids {
		rows = append(rows, committest.Row(int(id)))
	}
	require.NoError(f.T, f.Finish(f.StageRewrite(committest.Columns(), rows...)))
}

func (f fixture) insert(id int) committest.Edit {
	return f.Insert(datafile.Parquet, committest.Columns(), committest.Row(id))
}

// insertOnBranch returns the id of a commit that builds on main, and leaves main where it is.
func (f fixture) insertOnBranch(id int) int64 {
	main := f.current()
	toBranch := func(next *catalog.Metadata) { committest.SetBranch("trial", next.CurrentSnapshotID)(next) }
	require.NoError(f.T, f.Propose(f.insert(id), toBranch, committest.SetBranch(catalog.MainBranch, main)))
	return f.Newest().Newest().ID
}

func (f fixture) moveMain(id int64) {
	require.NoError(f.T, f.Propose(committest.SetBranch(catalog.MainBranch, id)))
}

// archive leaves only the newest snapshots in the metadata.
func (f fixture) archive(keep int) {
	head := f.Newest()
	archiver := expiry.Archiver{Committer: f.Committer, Retention: expiry.Retention{KeepCount: keep, MaxSnapshots: 1000}}
	_, err := archiver.Archive(f.T.Context(), head, head.LastSequence)
	require.NoError(f.T, err)
}

// idCopy is a copy of a table of ids.
type idCopy struct {
	at  int64
	ids []int64
}

// take applies a feed. It requires that each commit's deletes come first, and that none of them is inserted again.
func (f fixture) take(c *idCopy, feed *Feed, err error) {
	changes, err := f.read(feed, err)
	require.NoError(f.T, err)
	var deleted, inserted []int64
	for _, change := range changes {
		var row struct{ ID int64 }
		require.NoError(f.T, json.Unmarshal(change.Row, &row))
		if change.Op == events.OpDelete {
			require.Empty(f.T, inserted)
			require.Contains(f.T, c.ids, row.ID)
			at := slices.Index(c.ids, row.ID)
			c.ids = slices.Delete(c.ids, at, at+1)
			deleted = append(deleted, row.ID)
		} else {
			require.NotContains(f.T, deleted, row.ID, "it was only carried over")
			c.ids = append(c.ids, row.ID)
			inserted = append(inserted, row.ID)
		}
		if change.SnapshotID != "" {
			deleted, inserted = nil, nil
		}
	}
	c.at = feed.SnapshotID()
	if len(changes) > 0 {
		require.Equal(f.T, strconv.FormatInt(c.at, 10), changes[len(changes)-1].SnapshotID)
	}
}

// change makes one commit of any kind. With so few ids, most rows have equals.
func (f fixture) change(random *rand.Rand) {
	id := func() int64 { return random.Int64N(6) }
	head := f.Newest()
	earlier := head.Snapshots[random.IntN(len(head.Snapshots))]
	data := slices.DeleteFunc(f.Files(), func(file catalog.File) bool { return !file.IsData() })
	switch random.IntN(9) {
	case 0:
		f.Delete(id(), id())
	case 1:
		file := data[random.IntN(len(data))]
		f.DeleteAt(map[string]int64{file.FilePath(): random.Int64N(file.Count())})
	case 2:
		ids := f.IDs()
		f.overwrite(append(ids[:len(ids)/2], id())...)
	case 3:
		require.NoError(f.T, f.Propose(f.insert(int(id()))))
	case 4:
		f.insertOnBranch(int(id()))
	case 5:
		// The gateway refuses a snapshot that a rewind has undone.
		if err := f.Propose(committest.SetBranch(catalog.MainBranch, earlier.ID)); err != nil {
			require.ErrorIs(f.T, err, commit.ErrInvalid)
		}
		f.Append(id())
	case 6:
		require.NoError(f.T, f.Finish(f.StageRewind(earlier)))
	case 7:
		f.archive(3)
	default:
		f.Append(id(), id(), id())
	}
}

func TestApplyingTheChangesGivesTheTable(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			f := newFixture(t)
			random := rand.New(rand.NewPCG(seed, 1))
			f.Append(1, 1, 2)
			var eager, lazy, byCommit idCopy
			var taken int64
			for step := range 30 {
				f.change(random)
				head := f.Newest()
				copies := []*idCopy{&eager}
				if step%7 == 6 {
					copies = append(copies, &lazy)
				}
				for _, c := range copies {
					feed, err := After(ctx, head, c.at)
					f.take(c, feed, err)
				}
				require.NoError(t, head.History(ctx, taken, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
					feed, err := Of(ctx, head, snapshot.ID)
					f.take(&byCommit, feed, err)
					return true, nil
				}))
				taken = head.LastSequence
				var loaded idCopy
				f.take(&loaded, Load(f.Catalog, head), nil)

				for i, c := range append(copies, &byCommit, &loaded) {
					require.ElementsMatch(t, f.IDs(), c.ids, "copy %d after step %d", i, step)
				}
			}
		})
	}
}

func TestABranchCountsOnceMainHasComeToIt(t *testing.T) {
	f := newFixture(t)
	f.Append(1)
	first := f.current()
	onBranch := f.insertOnBranch(2)
	require.Empty(t, f.ofNewest())
	require.Empty(t, f.after(first))

	f.moveMain(onBranch)
	require.Equal(t, `insert {"id":2}.`, f.after(first))
	f.Append(3)
	require.Equal(t, `insert {"id":2}. insert {"id":3}.`, f.after(first))
	require.Equal(t, `insert {"id":2} insert {"id":3}.`, f.ofNewest(), "moving main to the branch was no commit")
}

// A consumer may take an id from any commit event, and the changes of a branch's commit are none.
func TestNoCopyGoesOnFromABranchThatMainLacks(t *testing.T) {
	f := newFixture(t)
	f.Append(1)
	abandoned := f.insertOnBranch(2)
	requireGone := func() {
		_, err := After(t.Context(), f.Newest(), abandoned)
		require.ErrorIs(t, err, ErrGone)
	}
	requireGone()
	f.Append(3)
	requireGone()

	published := f.insertOnBranch(4)
	f.moveMain(published)
	require.Empty(t, f.after(published))
	f.Append(5)
	require.Equal(t, `insert {"id":5}.`, f.after(published))
	f.Append(6)
	require.Equal(t, `insert {"id":5}. insert {"id":6}.`, f.after(published))
	requireGone()
}

// writerFunc is an io.Writer.
type writerFunc func(data []byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestOnlyAComparisonTakesATurnAndNoConsumerKeepsIt(t *testing.T) {
	f := newFixture(t)
	f.Append(1, 2)
	first := f.current()
	f.overwrite(2, 3)
	head := f.Newest()
	workspace := scan.Workspace{Turns: semaphore.NewWeighted(1)}
	appended, err := Of(t.Context(), head, first)
	require.NoError(t, err)
	compared, err := After(t.Context(), head, first)
	require.NoError(t, err)

	var lines int
	consumer := writerFunc(func(data []byte) (int, error) {
		require.True(t, workspace.Turns.TryAcquire(1))
		workspace.Turns.Release(1)
		lines++
		return len(data), nil
	})
	require.NoError(t, compared.Write(t.Context(), consumer, workspace))
	require.Equal(t, 2, lines)

	require.True(t, workspace.Turns.TryAcquire(1))
	require.NoError(t, appended.Write(t.Context(), io.Discard, workspace))
	require.NoError(t, Load(f.Catalog, head).Write(t.Context(), io.Discard, workspace))
	impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, compared.Write(impatient, io.Discard, workspace), context.DeadlineExceeded)
}

func TestTheKeyIsKnownAfterItsLastBatchIsArchived(t *testing.T) {
	f := newFixture(t)
	batch := f.StageRows(committest.With(committest.Columns(), 2, "land", schema.String), committest.Row(1, "no"))
	batch.Rows = 1
	batch.Keyed = &commit.Keyed{Key: []int{1}, MergedBy: []int{1, 2}, Rows: 1}
	require.NoError(t, f.Finish(batch))
	for id := range 3 {
		require.NoError(t, f.Propose(f.insert(2+id)))
	}
	f.archive(1)

	key, err := Load(f.Catalog, f.Newest()).Key(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"id", "land"}, key)
}

func TestARollbackWithNoCommitIsGivenOnce(t *testing.T) {
	f := newFixture(t)
	f.Append(1)
	first := f.current()
	f.Append(2)
	second := f.current()
	f.Impose(committest.SetBranch(catalog.MainBranch, first))
	require.Equal(t, `delete {"id":2}.`, f.after(second))
	require.Empty(t, f.after(first))
}

func TestAColumnThatComesBackBringsItsValues(t *testing.T) {
	f := newFixture(t)
	wide := committest.With(committest.Columns(), 2, "v", schema.String)
	require.NoError(t, f.Finish(f.StageRows(wide, committest.Row(1, "a"), committest.Row(2))))
	require.NoError(t, f.Propose(committest.SetColumns(committest.Columns()), f.insert(3)))
	require.Equal(t, `delete {"id":1,"v":"a"} insert {"id":1} insert {"id":3}.`, f.ofNewest())

	f.Impose(committest.SetColumns(wide))
	require.NoError(t, f.Finish(f.StageRows(wide, committest.Row(4))))
	require.Equal(t, `delete {"id":1} insert {"id":1,"v":"a"} insert {"id":4}.`, f.ofNewest())
}

func TestChangesStayForTheKeepDurationThoughTheirParentIsOlder(t *testing.T) {
	const keep = time.Hour
	commits := map[string]func(fixture, *catalog.Snapshot){
		`insert {"id":3}.`: func(f fixture, _ *catalog.Snapshot) { require.NoError(f.T, f.Propose(f.insert(3))) },
		`delete {"id":1}.`: func(f fixture, _ *catalog.Snapshot) { f.overwrite(2) },
		`delete {"id":2}.`: func(f fixture, first *catalog.Snapshot) { require.NoError(f.T, f.Finish(f.StageRewind(first))) },
	}
	for changes, makeCommit := range commits {
		f := newFixture(t)
		f.Append(1)
		f.Append(2)
		parent := f.current()
		f.Impose(func(next *catalog.Metadata) {
			for i, snapshot := range next.Snapshots {
				older := *snapshot
				older.TimestampMS -= 2 * keep.Milliseconds()
				next.Snapshots[i] = &older
			}
		})
		makeCommit(f, f.Newest().Snapshots[0])
		clean := func(now time.Time) {
			f.archive(1)
			cleaner := expiry.Cleaner{Committer: f.Committer}
			for range 2 { // a sweep ends before a rewind
				require.NoError(t, cleaner.DeleteExpired(t.Context(), f.Newest(), expiry.Retention{KeepDuration: keep}, now))
			}
			// Another process has not cached the manifest lists.
			f.Table = committest.Open(t, f.Store)
		}
		clean(time.Now().Add(time.Minute))
		require.Equal(t, changes, f.after(parent))

		f.Append(9)
		clean(time.Now().Add(2 * keep))
		_, err := f.read(After(t.Context(), f.Newest(), parent))
		require.ErrorIs(t, err, ErrGone)
	}
}

func TestAMissingFileOfTheTableIsDamageAndNotGone(t *testing.T) {
	f := newFixture(t)
	key, err := f.Newest().Key(f.Append(1))
	require.NoError(t, err)
	require.NoError(t, f.Store.Delete(t.Context(), key))
	head := f.Newest()
	_, err = f.read(Load(f.Catalog, head), nil)
	require.ErrorContains(t, err, "is missing")
	require.NotErrorIs(t, err, ErrGone)

	f.overwrite(2)
	_, err = f.read(Load(f.Catalog, head), nil)
	require.ErrorIs(t, err, ErrGone)
}

func TestAnErasureThatWasCutOffGivesNoEarlierRow(t *testing.T) {
	f := newFixture(t)
	f.Append(1, 2)
	first := f.current()
	erasure := f.StageRewrite(committest.Columns(), committest.Row(2))
	erasure.Cause = events.CauseErase
	require.NoError(t, f.Finish(erasure))
	erased := f.current()
	f.Append(3)
	f.archive(1)

	for _, id := range []int64{first, erased} {
		_, err := Of(t.Context(), f.Newest(), id)
		require.ErrorIs(t, err, ErrGone)
	}
	_, err := After(t.Context(), f.Newest(), first)
	require.ErrorIs(t, err, ErrGone)
	require.Equal(t, `insert {"id":3}.`, f.after(erased))
}
