package tablewriter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestAPurgeThatWasPlannedBeforeALostTailRemovesNothing(t *testing.T) {
	url := bustest.Server(t)
	stream := bustest.Connect(t, url).Stream(events.IngestStream)
	p := purger{stream: stream}
	var err error
	p.info, err = stream.Info(t.Context())
	require.NoError(t, err)
	// The plan is for five messages that are gone. Others have taken their sequences since.
	p.info.State.LastSeq = 5
	c := newClient(t, url)
	for id := range 7 {
		publishIDs(t, c, "a.b", id, id+1)
	}
	held := func() uint64 {
		require.NoError(t, p.remove(t.Context(), []backlog{{stay: 6}}))
		info, err := stream.Info(t.Context())
		require.NoError(t, err)
		return info.State.Msgs
	}
	require.EqualValues(t, 7, held())

	p.info, err = stream.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, held())
}
