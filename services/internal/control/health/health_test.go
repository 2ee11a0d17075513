package health

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func newReporter(t *testing.T) *Reporter {
	return &Reporter{
		Bus: bustest.Connect(t, bustest.Server(t)), Log: slog.New(slog.DiscardHandler), Gate: &job.Gate{},
		Gauge: NewGauge(prometheus.NewRegistry()), Table: "a.b", Origin: events.OriginWriter,
	}
}

func lastPublished(t *testing.T, r *Reporter) (failure events.Failure) {
	last, err := r.Bus.Stream(events.EventStream).Last(t.Context(), events.KindFailure.Subject(r.Table))
	require.NoError(t, err)
	require.NoError(t, last.Decode(&failure))
	return failure
}

func TestAStallIsNeverFinalAndItsTimeDoesNotCount(t *testing.T) {
	r := newReporter(t)
	for _, stage := range []string{"upload", "hooks"} {
		r.Stall(t.Context(), fault.At(stage, errors.New("no commit")))
		r.since = r.since.Add(-24 * time.Hour)
		r.Stall(t.Context(), fault.At(stage, errors.New("no commit")))
		require.False(t, r.Current().Final)
		require.Equal(t, stage, lastPublished(t, r).Stage)
	}
	require.False(t, r.Fail(t.Context(), errors.New("timed out"), time.Hour).Final)
	require.Equal(t, "timed out", lastPublished(t, r).Error)
}

func TestAStallHidesNoError(t *testing.T) {
	r := newReporter(t)
	r.Fail(t.Context(), errors.New("timed out"), time.Hour)
	r.Stall(t.Context(), errors.New("no commit"))
	require.False(t, r.Stalled())
	require.Equal(t, "timed out", r.Current().Error)
}

func TestThePanicsStackIsLoggedOnce(t *testing.T) {
	var logged strings.Builder
	r := newReporter(t)
	r.Log = slog.New(slog.NewTextHandler(&logged, nil))
	fault.LogPanicsTo(r.Log)
	defer fault.LogPanicsTo(slog.Default())

	r.Fail(t.Context(), fault.Guard(func() error { panic("a bug") }), time.Hour)
	require.Contains(t, logged.String(), "msg=failed")
	require.Equal(t, 1, strings.Count(logged.String(), "stack="))
}
