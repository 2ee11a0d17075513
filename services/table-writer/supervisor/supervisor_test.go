package supervisor

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

func TestThePauseAfterAFailureGrowsWithinTheRetryTimeout(t *testing.T) {
	require.Equal(t, firstPause, pauseAfter(1, time.Hour))
	require.Equal(t, 4*firstPause, pauseAfter(3, time.Hour))
	require.Equal(t, longestPause, pauseAfter(1000, time.Hour))
	require.Equal(t, time.Second, pauseAfter(1000, 4*time.Second))
	require.Equal(t, firstPause, pauseAfter(1000, 0))
}

func TestAStopWarnsOfAnErrorUnlessTheTableHasFailedAlready(t *testing.T) {
	var logged strings.Builder
	s := &supervisor{name: "a.b", env: service.Env{Log: slog.New(slog.NewTextHandler(&logged, nil))}}
	s.pauses = &pause.Follower{}
	s.health = &health.Reporter{
		Bus: bustest.Connect(t, bustest.Server(t)), Log: slog.New(slog.DiscardHandler), Gate: &job.Gate{},
		Gauge: health.NewGauge(prometheus.NewRegistry()), Table: s.name,
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	refusal := fault.Permanentf("", "a hook refused the commit")

	s.afterRun(stopped, nil, refusal, &setbacks{})
	require.Contains(t, logged.String(), "stopped before all was committed")

	logged.Reset()
	s.health.Fail(t.Context(), refusal, time.Hour)
	s.afterRun(stopped, nil, refusal, &setbacks{})
	require.Empty(t, logged.String())
}

func TestRunsThatEndedForNewSettingsDoNotMakeALostRaceAFailure(t *testing.T) {
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := &supervisor{pauses: &pause.Follower{}, name: "a.b", env: service.Env{Log: log}}
	var sinceCommit setbacks
	for range 2 * maxLostRaces {
		s.afterRun(t.Context(), nil, pipeline.ErrRestart, &sinceCommit)
	}

	s.afterRun(t.Context(), nil, commit.ErrStale, &sinceCommit)
	require.Contains(t, logged.String(), "starting again")
}

func TestADropMakesRoomForAnotherTable(t *testing.T) {
	c := newCensus(2)
	c.add("a.one")
	c.add("a.one")
	require.NoError(t, c.checkRoom())

	c.add("a.two")
	require.ErrorContains(t, c.checkRoom(), "limit of 2 tables")
	require.Equal(t, fault.Permanent, fault.ClassOf(c.checkRoom()))

	c.remove("a.one")
	require.NoError(t, c.checkRoom())
}

func TestTheAvroBacklogHasNoParquetFile(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	require.NoError(t, table.Propose(table.Insert(datafile.Avro, committest.Columns(), committest.Row(2))))
	require.NoError(t, table.Propose(table.Insert(datafile.Parquet, committest.Columns(), committest.Row(3))))
	var want avroBacklog
	for _, file := range table.Files() {
		if file.FileFormat() == iceberg.AvroFile {
			want.files++
			want.bytes += file.FileSizeBytes()
		}
	}

	var counter avroCounter
	// The second round has each manifest from the first.
	for range 2 {
		counter.beginRound()
		got, err := counter.count(t.Context(), table.Newest())
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.NotZero(t, got.files)
	}
}
