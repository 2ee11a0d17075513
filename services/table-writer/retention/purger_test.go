package retention

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

const subject = "lakemill.ingest.a.b"

func publish(t *testing.T, b *bus.Bus, messages int) {
	for range messages {
		_, err := b.JS.Publish(t.Context(), subject, []byte(`{"id":1}`))
		require.NoError(t, err)
	}
}

func TestAPurgeThatWasPlannedBeforeALostTailRemovesNothing(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	stream := b.Stream(events.IngestStream)
	planned, err := stream.Info(t.Context())
	require.NoError(t, err)
	// The plan is for five messages that are gone. Others have taken their sequences since.
	planned.State.LastSeq = 5
	publish(t, b, 7)
	held := func() uint64 {
		require.NoError(t, purge(t.Context(), stream, planned, []backlog{{keepFrom: 6}}))
		info, err := stream.Info(t.Context())
		require.NoError(t, err)
		return info.State.Msgs
	}
	require.EqualValues(t, 7, held())

	planned, err = stream.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, held())
}

func TestOnlyCommittedMessagesCanGo(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	publish(t, b, 5)
	stream := b.Stream(events.IngestStream)
	info, err := stream.Info(t.Context())
	require.NoError(t, err)

	for name, c := range map[string]struct {
		table    tableState
		unknown  bool
		early    bool
		keepFrom uint64
		stuck    bool
	}{
		"committed and old":                {table: tableState{committed: through(3)}, keepFrom: 4},
		"all committed":                    {table: tableState{committed: through(5)}, keepFrom: 6},
		"young, with no look at the table": {table: tableState{keep: time.Hour}, keepFrom: 1},
		"young, when room is short":        {table: tableState{committed: through(3), keep: time.Hour}, early: true, keepFrom: 4, stuck: true},
		"of no table":                      {unknown: true, early: true, keepFrom: 1, stuck: true},
	} {
		lookup := func(context.Context, string, time.Time) (tableState, bool) { return c.table, !c.unknown }
		got, err := newSurvey(stream, info, lookup).inspect(t.Context(), backlog{subject: subject}, c.early)
		require.NoError(t, err)
		require.Equal(t, backlog{subject: subject, first: 1, keepFrom: c.keepFrom, removable: c.keepFrom - 1, stuck: c.stuck}, got, name)
	}
}

func through(sequence uint64) func() uint64 { return func() uint64 { return sequence } }
