package supervisor

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestATableHasWorkUnlessItsLastEventCoversItsLastMessage(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	send := func(subject string) uint64 {
		ack, err := b.JS.Publish(t.Context(), subject, []byte("{}"))
		require.NoError(t, err)
		return ack.Sequence
	}
	announce := func(event events.Commit) {
		body, err := json.Marshal(event)
		require.NoError(t, err)
		_, err = b.JS.Publish(t.Context(), events.KindCommit.Subject("a.b"), body)
		require.NoError(t, err)
	}
	require.False(t, mayHaveMessages(t.Context(), b, "a.b"))

	last := send("lakemill.ingest.a.b")
	require.True(t, mayHaveMessages(t.Context(), b, "a.b"))
	announce(events.Commit{Source: &events.Source{Stream: events.IngestStream, LastSequence: last}})
	send("lakemill.ingest.a.other")
	require.False(t, mayHaveMessages(t.Context(), b, "a.b"))

	announce(events.Commit{Origin: events.OriginUpkeep, CommittedAt: time.Now()})
	require.False(t, mayHaveMessages(t.Context(), b, "a.b"))

	send("lakemill.ingest.a.b.suffix")
	require.True(t, mayHaveMessages(t.Context(), b, "a.b"))
}
