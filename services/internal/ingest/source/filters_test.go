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

func TestOnlyAConsumerWithMostOfTheIngestStreamReadsAllOfIt(t *testing.T) {
	const ingest = events.IngestStream
	var strategy filterStrategy
	require.False(t, strategy.begin(named("ORDERS"), manySubscriptions, 0))
	strategy.taken = sampleSize
	require.False(t, strategy.reconsider("ORDERS", sampleSize))

	require.False(t, strategy.begin(named(ingest), 1, 0))
	strategy.taken = sampleSize / 3
	require.False(t, strategy.reconsider(ingest, sampleSize))
	strategy.taken = sampleSize
	require.True(t, strategy.reconsider(ingest, 2*sampleSize))
	require.True(t, strategy.begin(named(ingest), 1, 2*sampleSize))

	// A few large messages of other tables are enough to go back, and to stay there.
	strategy.usefulBytes = 1000
	strategy.wastedBytes = minWastedBytes + 1
	require.True(t, strategy.reconsider(ingest, 2*sampleSize+10))
	require.False(t, strategy.begin(named(ingest), manySubscriptions, 2*sampleSize))
	strategy.taken = sampleSize
	require.False(t, strategy.reconsider(ingest, 3*sampleSize))

	require.True(t, new(filterStrategy).begin(named(ingest), manySubscriptions, 0))
}
