package avrooptimizer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	avrooptimizer "github.com/lakemill/lakemill/services/avro-optimizer"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/service/servicetest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const async = "hoodie.clustering.async.enabled=true hoodie.write.concurrency.mode=optimistic_concurrency_control "

// startWithAvroFile starts the service, and then commits and announces one Avro file as a writer would.
func startWithAvroFile(t *testing.T, words string) (service.Env, *committest.Table) {
	env := servicetest.Start(t, avrooptimizer.Service, words)
	table := committest.Open(t, env.Store)
	table.Append(1, 2)
	require.NoError(t, (&outbox.Outbox{Bus: env.Bus}).Publish(t.Context(), table.Newest()))
	return env, table
}

// optimize repeats a request until its task is done, as the command does.
func optimize(t *testing.T, env service.Env, id string, arguments task.Optimize) (report task.Report) {
	request := task.Request{ID: id, Task: arguments}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		var err error
		report, err = bus.Ask[task.Report](ctx, env.Bus, service.AvroOptimizer, request.Subject(committest.Name), request)
		require.NoError(c, err)
		require.True(c, report.Done)
	}, 30*time.Second, 10*time.Millisecond)
	require.Empty(t, report.Error)
	return report
}

func TestAnAnnouncedAvroFileIsRewrittenToParquet(t *testing.T) {
	t.Parallel()
	env, table := startWithAvroFile(t, async+"self-optimizing.rewrite-all-avro=true")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		last, err := env.Bus.Stream(events.EventStream).Last(t.Context(), events.KindCommit.Subject(committest.Name))
		require.NoError(c, err)
		var event events.Commit
		require.NoError(c, last.Decode(&event))
		require.Equal(c, commit.Replace, event.Operation)
	}, 30*time.Second, 10*time.Millisecond)
	require.Equal(t, datafile.Parquet, table.Files()[0].Format())
	require.Equal(t, []int64{1, 2}, table.IDs())
}

func TestADryRunOnlyReportsWhatARequestThenRewrites(t *testing.T) {
	t.Parallel()
	env, table := startWithAvroFile(t, async+"self-optimizing.rewrite-all-avro=false")
	avro := table.Files()[0].FilePath()

	planned := optimize(t, env, "dry", task.Optimize{DryRun: true})
	require.Len(t, planned.Plan, 1)
	require.Equal(t, avro, planned.Plan[0].Path)
	require.Equal(t, avro, table.Files()[0].FilePath())

	done := optimize(t, env, "real", task.Optimize{})
	require.EqualValues(t, 1, done.RemovedFiles)
	require.Equal(t, datafile.Parquet, table.Files()[0].Format())
}
