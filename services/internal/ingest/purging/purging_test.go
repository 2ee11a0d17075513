package purging

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func TestARewindWaitsForARoundOnAnotherReplica(t *testing.T) {
	url := bustest.Server(t)
	purger, rewinder := bustest.Connect(t, url), bustest.Connect(t, url)
	round := NewRound(purger, storetest.Dir(t))
	require.NoError(t, AwaitRounds(t.Context(), rewinder, time.Minute))

	_, err := round.Holds(t.Context())
	require.NoError(t, err)
	require.ErrorContains(t, AwaitRounds(t.Context(), rewinder, askInterval), "still trimming")
	round.End()
	require.NoError(t, AwaitRounds(t.Context(), rewinder, time.Minute))
}

func TestARoundThatHasLostItsConnectionPurgesNothing(t *testing.T) {
	purger := bustest.Connect(t, bustest.Server(t))
	round := NewRound(purger, storetest.Dir(t))
	defer round.End()
	_, err := round.Holds(t.Context())
	require.NoError(t, err)
	require.NoError(t, round.Check())

	require.NoError(t, purger.Conn.ForceReconnect())
	require.NoError(t, purger.Conn.Flush())
	require.Error(t, round.Check())
}
