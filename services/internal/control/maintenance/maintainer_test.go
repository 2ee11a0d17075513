package maintenance

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// rig is a table with a writer, and a maintainer whose rounds the test calls.
type rig struct {
	*committest.Table
	maintainer *Maintainer
}

func newRig(t *testing.T) *rig {
	files := storetest.Dir(t)
	b := bustest.Connect(t, bustest.Server(t))
	env := service.Env{
		Bus: b, Store: files, Locks: &lock.Providers{},
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(), Scratch: t.TempDir(),
	}
	maintainer := NewScheduler(env, nil, &job.Gate{}, Inline).NewMaintainer(committest.Open(t, files).Committer, &outbox.Outbox{Bus: b})
	// The table counts as one that was there before the maintainer.
	maintainer.since = time.Now().Add(time.Hour)
	return &rig{Table: committest.Open(t, files), maintainer: maintainer}
}

func (r *rig) compact(words string, o *task.Progress) error {
	return newFilesLoop(r.maintainer).compactor.Compact(r.T.Context(), settingstest.Resolve(r.T, words).Table, o)
}

// open does what the writer does before its maintainer begins.
func (r *rig) open() {
	_, err := r.maintainer.committer.Load(r.T.Context())
	require.NoError(r.T, err)
}

func (r *rig) tidy(words string) {
	r.open()
	_, err := newHistoryLoop(r.maintainer).round(r.T.Context(), settingstest.Resolve(r.T, words).Table)
	require.NoError(r.T, err)
}

func (r *rig) amend(edit func(*catalog.Metadata)) {
	_, err := r.Amend(r.T.Context(), nil, func(_ *catalog.Table, next *catalog.Metadata) (bool, error) {
		edit(next)
		return true, nil
	})
	require.NoError(r.T, err)
}

func (r *rig) keys(prefix string) []string { return storetest.Keys(r.T, r.Store, prefix) }

const (
	convert = " self-optimizing.rewrite-all-avro=true "
	atOnce  = " snapshot.keep.duration=0 lakemill.clean.grace=0 "
)

func TestThePlanIntervalHoldsUntilTheSettingsChange(t *testing.T) {
	const hourly = "self-optimizing.min-plan-interval=3600000"
	r := newRig(t)
	r.Append(1)
	r.open()
	files := newFilesLoop(r.maintainer)
	round := func(words string) error {
		_, err := files.round(t.Context(), settingstest.Resolve(t, words).Table)
		return err
	}
	require.NoError(t, round(hourly))
	require.ErrorIs(t, round(hourly), errNotNow)
	require.NoError(t, round(hourly+" self-optimizing.target-size=1000000"))
}

func TestACommitDoesNotCutShortThePauseAfterAFailedRewrite(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	r.Append(2)
	r.open()
	away := errors.New("the store is away")
	r.maintainer.Store = storetest.Faulty{Store: r.Store, Around: func(string, string, func() error) error { return away }}
	files := newFilesLoop(r.maintainer)
	files.retryPauses = retry.Policy{Pause: time.Hour}.Backoff()
	s := settingstest.Resolve(t, "self-optimizing.minor.trigger.file-count=2 self-optimizing.min-plan-interval=86400000").Table

	_, err := files.round(t.Context(), s)
	require.ErrorIs(t, err, away)
	r.Append(3)
	wait, err := files.round(t.Context(), s)
	require.ErrorIs(t, err, errNotNow)
	require.Less(t, wait, 2*time.Hour, "the retry does not wait for the plan interval")
}

func TestATableThatDoesNotExistIsNoFailure(t *testing.T) {
	_, err := newHistoryLoop(newRig(t).maintainer).round(t.Context(), settingstest.Resolve(t, "").Table)
	require.ErrorIs(t, err, errNotNow)
}
