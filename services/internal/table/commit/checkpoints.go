package commit

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// The keys of a snapshot's summary that say which messages the commit took. The metadata file repeats them for each
// snapshot, so those with the usual value are left out.
const (
	SummaryFirst = "lakemill.first"
	SummaryLast  = "lakemill.last"
	// SummaryStream is absent for the ingest stream.
	SummaryStream = "lakemill.stream"
	// SummaryTimes is when the stream was made, and when it stored the last message, in nanoseconds since 1970 and base 36.
	SummaryTimes = "lakemill.times"
	// SummaryMessages is absent if there is a message for each sequence. In a snapshot with no SummaryTimes it is not known then.
	SummaryMessages = "lakemill.messages"
	// SummaryFilters is a JSON list. It is absent for all of the table's ingest subjects.
	SummaryFilters = "lakemill.filters"
)

const timesBase = 36

// maxFiltersText bounds SummaryFilters, since the metadata file repeats it for each snapshot. A longer
// list is stored as an empty one.
const maxFiltersText = 1024

// summarizeSource records which messages the change took, if it took any.
func summarizeSource(summary catalog.Summary, c *Change) {
	if c.Source == nil {
		return
	}
	source := c.Source
	summary[SummaryFirst] = strconv.FormatUint(source.FirstSequence, 10)
	summary[SummaryLast] = strconv.FormatUint(source.LastSequence, 10)
	if source.Stream != events.IngestStream {
		summary[SummaryStream] = source.Stream
	}
	if source.Messages != nil {
		hasTimes := len(c.Moves) > 0
		if hasTimes {
			to := c.Moves[0].To
			summary[SummaryTimes] = strconv.FormatInt(to.Created.UnixNano(), timesBase) + " " + strconv.FormatInt(to.Time.UnixNano(), timesBase)
		}
		if !hasTimes || *source.Messages != sequencesOf(source) {
			summary[SummaryMessages] = strconv.FormatUint(*source.Messages, 10)
		}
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

func sequencesOf(source *events.Source) uint64 { return source.LastSequence - source.FirstSequence + 1 }

// SourceOf returns the messages that a snapshot took, or nil if it read no stream.
func SourceOf(summary catalog.Summary) *events.Source {
	if summary[SummaryFirst] == "" {
		return nil
	}
	source := &events.Source{
		Stream:        cmp.Or(summary[SummaryStream], events.IngestStream),
		FirstSequence: uint64(summary.Int(SummaryFirst)),
		LastSequence:  uint64(summary.Int(SummaryLast)),
	}
	switch {
	case summary[SummaryMessages] != "":
		source.Messages = new(uint64(summary.Int(SummaryMessages)))
	case summary[SummaryTimes] != "":
		source.Messages = new(sequencesOf(source))
	}
	return source
}

// SourceTimes returns when a snapshot's stream was made, and when it stored the snapshot's last message. Both are
// zero if the snapshot did not record them.
func SourceTimes(summary catalog.Summary) (created, last time.Time) {
	createdText, lastText, _ := strings.Cut(summary[SummaryTimes], " ")
	createdNanos, createdErr := strconv.ParseInt(createdText, timesBase, 64)
	lastNanos, lastErr := strconv.ParseInt(lastText, timesBase, 64)
	if createdErr != nil || lastErr != nil {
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
