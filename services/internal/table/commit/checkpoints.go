package commit

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// The keys of a snapshot's summary that say which messages the commit took.
const (
	SummaryStream   = "lakemill.stream"
	SummaryFirst    = "lakemill.first"
	SummaryLast     = "lakemill.last"
	SummaryMessages = "lakemill.messages"
	// SummaryStreamTimes is when the stream was made, and when it stored the last message, in nanoseconds since 1970.
	SummaryStreamTimes = "lakemill.stream-times"
	// SummaryFilters is a JSON list. It is absent for all of the table's ingest subjects.
	SummaryFilters = "lakemill.filters"
)

// maxFiltersText bounds SummaryFilters, since the metadata file repeats it for each snapshot. A longer
// list is stored as an empty one.
const maxFiltersText = 1024

// summarizeSource records which messages the change took, if it took any.
func summarizeSource(summary catalog.Summary, c *Change) {
	if c.Source == nil {
		return
	}
	summary[SummaryStream] = c.Source.Stream
	summary[SummaryFirst] = strconv.FormatUint(c.Source.FirstSequence, 10)
	summary[SummaryLast] = strconv.FormatUint(c.Source.LastSequence, 10)
	if c.Source.Messages != nil {
		summary[SummaryMessages] = strconv.FormatUint(*c.Source.Messages, 10)
	}
	if len(c.Moves) > 0 {
		to := c.Moves[0].To
		summary[SummaryStreamTimes] = fmt.Sprintf("%d %d", to.Created.UnixNano(), to.Time.UnixNano())
	}
	if c.Filters == nil {
		return
	}
	text, err := json.Marshal(c.Filters)
	if err != nil || len(text) > maxFiltersText {
		text = []byte("[]")
	}
	summary[SummaryFilters] = string(text)
}

// SourceOf returns the messages that a snapshot took, or nil if it read no stream.
func SourceOf(summary catalog.Summary) *events.Source {
	if summary[SummaryStream] == "" {
		return nil
	}
	source := &events.Source{
		Stream:        summary[SummaryStream],
		FirstSequence: uint64(summary.Int(SummaryFirst)),
		LastSequence:  uint64(summary.Int(SummaryLast)),
	}
	if summary[SummaryMessages] != "" {
		source.Messages = new(uint64(summary.Int(SummaryMessages)))
	}
	return source
}

// SourceTimes returns when a snapshot's stream was made, and when it stored the snapshot's last message. Both are
// zero if the snapshot did not record them.
func SourceTimes(summary catalog.Summary) (created, last time.Time) {
	var createdNanos, lastNanos int64
	if _, err := fmt.Sscan(summary[SummaryStreamTimes], &createdNanos, &lastNanos); err != nil {
		return time.Time{}, time.Time{}
	}
	return time.Unix(0, createdNanos), time.Unix(0, lastNanos)
}

// SourceFilters returns the filters that a snapshot's messages were read with, if it lists them.
// The list is empty if it was too long.
func SourceFilters(summary catalog.Summary) (filters []string, listed bool) {
	err := json.Unmarshal([]byte(summary[SummaryFilters]), &filters)
	return filters, err == nil
}
