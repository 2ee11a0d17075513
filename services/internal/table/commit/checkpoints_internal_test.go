package commit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

func TestASummaryLeavesOutTheUsualAndGivesBackItsSource(t *testing.T) {
	to := Checkpoint{Created: time.Unix(1_700_000_000, 1), Time: time.Unix(1_800_000_000, 999_999_999)}
	for keys, source := range map[int]*events.Source{
		3: {Stream: events.IngestStream, FirstSequence: 5, LastSequence: 7, Messages: new(uint64(3))},
		4: {Stream: events.IngestStream, FirstSequence: 5, LastSequence: 7, Messages: new(uint64(0))},
		5: {Stream: "ORDERS", FirstSequence: 5, LastSequence: 7, Messages: new(uint64(2))},
	} {
		summary := catalog.Summary{}
		summarizeSource(summary, &Change{Input: Input{Source: source, Moves: []Move{{To: to}}}})
		require.Len(t, summary, keys)
		require.Equal(t, source, SourceOf(summary))
		created, last := SourceTimes(summary)
		require.True(t, created.Equal(to.Created) && last.Equal(to.Time))
	}
}

func TestASummaryOfFormatVersion1HasNoCountOfMessages(t *testing.T) {
	summary := catalog.Summary{SummaryStream: events.IngestStream, SummaryFirst: "5", SummaryLast: "7"}
	require.Equal(t, &events.Source{Stream: events.IngestStream, FirstSequence: 5, LastSequence: 7}, SourceOf(summary))
	require.Nil(t, SourceOf(catalog.Summary{}))
}
