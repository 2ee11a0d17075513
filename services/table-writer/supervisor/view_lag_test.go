package supervisor

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestTheViewsLagIsNotZeroAfterAnotherCommittersChange(t *testing.T) {
	files := storetest.Dir(t)
	other := committest.Open(t, files)
	require.NoError(t, other.Finish(other.Begin()))

	storeIsAway := false
	writer := committest.Open(t, storetest.Faulty{Store: files, Around: func(_, _ string, do func() error) error {
		if storeIsAway {
			return errors.New("the store is away")
		}
		return do()
	}})
	writer.Newest()

	g := &gauges{env: service.Env{Bus: bustest.Connect(t, bustest.Server(t))}}
	s := &supervisor{name: committest.Name, committer: writer.Committer}
	lag := series{table: committest.Name}
	measure := func() readings {
		values := readings{}
		g.measureView(t.Context(), s, datafile.Avro, values)
		return values
	}
	storeIsAway = true
	require.Equal(t, readings{lag: 0}, measure(), "a table at rest costs no request")

	other.Append(1)
	event, err := json.Marshal(events.Commit{TableID: other.Head().UUID, SequenceNumber: other.Head().LastSequence})
	require.NoError(t, err)
	_, err = g.env.Bus.JS.Publish(t.Context(), events.KindCommit.Subject(committest.Name), event)
	require.NoError(t, err)
	require.Empty(t, measure())

	storeIsAway = false
	require.Positive(t, measure()[lag])
}
