package maintenance

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// counted gives the rig a maintainer whose requests are counted, and returns a function that tells whether a loop's
// round makes any.
func (r *rig) counted() (asksStore func(l loop, words string) bool) {
	var requests atomic.Int64
	files := storetest.Faulty{Store: r.Store, Around: func(_, _ string, do func() error) error {
		requests.Add(1)
		return do()
	}}
	r.maintainer.Store = files
	r.maintainer.committer = committest.Open(r.T, files).Committer
	r.open()
	return func(l loop, words string) bool {
		before := requests.Load()
		_, err := l.round(r.T.Context(), settingstest.Resolve(r.T, words).Table)
		if err != nil {
			require.ErrorIs(r.T, err, errNotNow)
		}
		return requests.Load() > before
	}
}

// appendAndAnnounce commits as a process of which the maintainer knows only by the bus.
func (r *rig) appendAndAnnounce(id int64) {
	r.Append(id)
	require.NoError(r.T, (&outbox.Outbox{Bus: r.maintainer.Bus}).Publish(r.T.Context(), r.Newest()))
}

func TestCompactionGoesToTheStoreOnlyForACommitOrATrigger(t *testing.T) {
	const words = "self-optimizing.min-plan-interval=0"
	r := newRig(t)
	r.Append(1)
	asksStore := r.counted()
	files := newFilesLoop(r.maintainer)
	require.True(t, asksStore(files, words))
	require.False(t, asksStore(files, words))

	r.appendAndAnnounce(2)
	require.True(t, asksStore(files, words), "the bus tells of a commit whose event was missed")
	require.False(t, asksStore(files, words))
	require.WithinDuration(t, time.Now().Add(time.Hour), files.nextTrigger, 10*time.Minute)

	require.True(t, asksStore(files, words+" self-optimizing.target-size=1000000"))
}

func TestATriggersIntervalCompactsATableThatHasNoFurtherCommit(t *testing.T) {
	s := settingstest.Resolve(t, "self-optimizing.min-plan-interval=0 self-optimizing.minor.trigger.interval=500").Table
	r := newRig(t)
	r.maintainer.since = time.Now().Add(-time.Minute)
	r.Append(1)
	r.appendAndAnnounce(2)
	r.open()
	files := newFilesLoop(r.maintainer)
	require.Eventually(t, func() bool {
		_, _ = files.round(t.Context(), s) // most rounds end in errNotNow
		return len(r.Files()) == 1
	}, 20*time.Second, 50*time.Millisecond)
}

func TestCleaningRestsForAQuarterOfTheRetentionOrOfTheTimeSinceTheLastCommit(t *testing.T) {
	const words = "snapshot.keep.duration=4h lakemill.snapshot.max-count=3"
	r := newRig(t)
	r.Append(1)
	asksStore := r.counted()
	history := newHistoryLoop(r.maintainer)
	asksAfter := func(d time.Duration) bool {
		history.expiredAt = history.expiredAt.Add(-d)
		history.expired.at = history.expired.at.Add(-d)
		history.expired.lastCommit = history.expired.lastCommit.Add(-d)
		return asksStore(history, words)
	}
	require.True(t, asksStore(history, words))
	require.False(t, asksAfter(50*time.Minute))
	require.True(t, asksAfter(20*time.Minute))

	r.age(40 * time.Hour)
	require.True(t, asksAfter(2*time.Hour))
	require.False(t, asksAfter(9*time.Hour))
	require.True(t, asksAfter(2*time.Hour))

	r.appendAndAnnounce(2)
	require.False(t, asksAfter(2*time.Minute), "the metadata has room")
	r.appendAndAnnounce(3)
	require.True(t, asksAfter(2*time.Minute), "the metadata is full")
}

func TestTheRoundAfterAFailedArchivingWithdrawsTheFailure(t *testing.T) {
	s := settingstest.Resolve(t, "lakemill.snapshot.max-count=4").Table
	r := newRig(t)
	r.Append(1)
	r.open()
	history := newHistoryLoop(r.maintainer)
	_, err := history.round(t.Context(), s)
	require.NoError(t, err)

	// A failed round leaves no look. Its version has landed all the same, so the metadata has room.
	history.loaded = nil
	history.expiredAt = history.expiredAt.Add(-2 * time.Minute)
	_, err = history.round(t.Context(), s)
	require.NoError(t, err)
}

func TestTheCommitsSinceALook(t *testing.T) {
	s := settingstest.Resolve(t, "").Table
	l := &look{settings: s, tableID: "this", sequence: 5, eventTableID: "dropped"}
	announced := func(tableID string, sequence int64) news {
		return news{event: events.Commit{TableID: tableID, SequenceNumber: sequence}}
	}
	require.EqualValues(t, 2, l.commitsSince(s, announced("this", 7)))
	require.Zero(t, l.commitsSince(s, announced("this", 4)))
	require.Zero(t, l.commitsSince(s, announced("dropped", 9)))
	require.Zero(t, l.commitsSince(s, news{}))
	require.EqualValues(t, manyCommits, l.commitsSince(s, announced("made again", 1)))
	require.EqualValues(t, manyCommits, l.commitsSince(s, news{unknown: true}))
}

func TestANewTableCostsNoRequestUntilSomethingMayBeDue(t *testing.T) {
	const words = "self-optimizing.min-plan-interval=0 self-optimizing.minor.trigger.file-count=3"
	r := newRig(t)
	r.maintainer.since = time.Now().Add(-time.Minute)
	r.Append(1)
	asksStore := r.counted()
	files := newFilesLoop(r.maintainer)
	require.False(t, asksStore(newHistoryLoop(r.maintainer), words))
	require.False(t, asksStore(files, words))
	require.False(t, files.nextTrigger.IsZero())

	r.appendAndAnnounce(2)
	r.open()
	require.False(t, asksStore(files, words))
	r.appendAndAnnounce(3)
	r.open()
	require.True(t, asksStore(files, words))
	require.Len(t, r.Files(), 1)
}

func TestThePeriodicCompactionCleansWhatAUsersCompactionLeft(t *testing.T) {
	s := settingstest.Resolve(t, "self-optimizing.min-plan-interval=0").Table
	r := newRig(t)
	r.maintainer.since = time.Now().Add(-time.Minute)
	r.Append(1)
	r.appendAndAnnounce(2)
	var failing atomic.Bool
	faulty := storetest.Faulty{Store: r.Store, Around: func(op, key string, do func() error) error {
		if failing.Load() && (op == "delete" || strings.HasSuffix(key, ".avro") && op == "put") {
			return errors.New("the store is away")
		}
		return do()
	}}
	r.maintainer.Store = faulty
	r.maintainer.committer = committest.Open(t, faulty).Committer
	r.open()
	files := newFilesLoop(r.maintainer)
	_, err := files.round(t.Context(), s)
	require.NoError(t, err)
	dataFiles := r.keys("a/b/data/")

	failing.Store(true)
	require.Error(t, files.compactAsAsked(t.Context(), s, &task.Progress{}))
	require.Greater(t, len(r.keys("a/b/data/")), len(dataFiles))
	failing.Store(false)

	_, err = files.round(t.Context(), s)
	require.NoError(t, err)
	require.Equal(t, dataFiles, r.keys("a/b/data/"))
}
