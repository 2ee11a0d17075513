package failuremonitor

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestAFailureThatGotTheSequenceOfALostEventIsSeen(t *testing.T) {
	policy := settingstest.Resolve(t, "hoodie.streamer.table.a.b.criticalTable=true").Failure
	b := bustest.Connect(t, bustest.Server(t))
	info, err := b.Stream(events.EventStream).Info(t.Context())
	require.NoError(t, err)
	beforeTheFailure := info.TimeStamp.Add(-time.Second)
	require.NoError(t, b.Publish(t.Context(), bus.Event{
		Kind: events.KindFailure, Subject: events.KindFailure.Subject("a.b"), ID: "1",
		Body: events.Failure{Origin: events.OriginWriter, Final: true, Error: "broken"},
	}))

	haltsFromCursor := func(storedAt time.Time) bool {
		l := &ledger{bus: b, log: slog.New(slog.DiscardHandler)}
		defer l.close()
		l.state.Stream = info.Created
		l.state.Cursor = 1
		l.state.CursorTime = storedAt
		require.NoError(t, l.catchUp(t.Context(), policy))
		return l.state.Phase.Halted
	}
	require.True(t, haltsFromCursor(beforeTheFailure), "the cursor is that of another event, which the stream has lost")
	require.False(t, haltsFromCursor(time.Now()), "the cursor is past this very event")
}
