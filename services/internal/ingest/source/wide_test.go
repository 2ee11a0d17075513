package source

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func named(stream string) *jetstream.StreamInfo {
	return &jetstream.StreamInfo{Config: jetstream.StreamConfig{Name: stream}}
}

func TestOnlyAFeedWithMostOfTheIngestStreamReadsAllOfIt(t *testing.T) {
	const ingest = events.IngestStream
	var b breadth
	require.False(t, b.begin(named("ORDERS"), manyTaps, 0))
	b.taken = window
	require.False(t, b.reconsider("ORDERS", window))

	require.False(t, b.begin(named(ingest), 1, 0))
	b.taken = window / 3
	require.False(t, b.reconsider(ingest, window))
	b.taken = window
	require.True(t, b.reconsider(ingest, 2*window))
	require.True(t, b.begin(named(ingest), 1, 2*window))

	// A few large messages of other tables are enough to go back, and to stay there.
	b.useful, b.wasted = 1000, wasteAllowed+1
	require.True(t, b.reconsider(ingest, 2*window+10))
	require.False(t, b.begin(named(ingest), manyTaps, 2*window))
	b.taken = window
	require.False(t, b.reconsider(ingest, 3*window))

	require.True(t, new(breadth).begin(named(ingest), manyTaps, 0))
}
