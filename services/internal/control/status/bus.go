package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// longestRetry is for how long pkg/client may send a message again whose acknowledgement it did not get.
const longestRetry = 35 * time.Second

// checkBus warns of what makes the bus refuse, drop or repeat messages. ingest has the count of each subject.
func (g *gatherer) checkBus(ctx context.Context, ingest *jetstream.StreamInfo) {
	err := g.bus.Check(ctx)
	g.warn(err)
	g.busIsFull = errors.Is(err, bus.ErrFull)
	limit := ingest.Config.MaxMsgsPerSubject
	for _, subject := range slices.Sorted(maps.Keys(ingest.State.Subjects)) {
		if limit > 0 && ingest.State.Subjects[subject] >= uint64(limit) {
			g.Warnings = append(g.Warnings, fmt.Sprintf("the bus refuses writes to %s, which is at its limit of %d messages; "+
				"they are purged once they are committed, or raise --ingest-max-per-subject", subject, limit))
		}
	}
	if window := ingest.Config.Duplicates; window < longestRetry {
		g.Warnings = append(g.Warnings, fmt.Sprintf("the stream %s has a duplicate_window of %s, so a publisher that retries for longer "+
			"can store an event twice; raise it to 2m, and limits.duplicate_window of the server if that is lower", ingest.Config.Name, window))
	}
}
