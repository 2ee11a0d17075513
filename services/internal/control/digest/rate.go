package digest

import (
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	rateStep  = 10 * time.Second
	rateSteps = 30
)

// Rate is how many events a second were committed in each of the last whole steps of time.
type Rate struct {
	// End is that of the last step, in seconds since 1970.
	End         int64 `json:"end"`
	StepSeconds int64 `json:"stepSeconds"`
	// Values are nil where commits may have been archived.
	Values []*float64 `json:"values"`
}

func rateOf(m *catalog.Metadata, now time.Time) Rate {
	end := now.Truncate(rateStep)
	start := end.Add(-rateSteps * rateStep)
	sums := make([]float64, rateSteps)
	knownFrom := start
	for i, snapshot := range slices.Backward(m.Snapshots) {
		if snapshot.Time().Before(start) {
			break
		}
		if step := snapshot.Time().Sub(start) / rateStep; step < rateSteps {
			summary := snapshot.Summary()
			sums[step] += float64(summary.Int(commit.SummaryRows)+summary.Int(commit.SummaryRejected)) / rateStep.Seconds()
		}
		// The commits before the metadata's oldest snapshot, if it is not the table's first, are in the archive.
		if i == 0 && snapshot.Sequence > 1 {
			knownFrom = snapshot.Time()
		}
	}
	rate := Rate{End: end.Unix(), StepSeconds: int64(rateStep.Seconds()), Values: make([]*float64, rateSteps)}
	for step := range sums {
		if !start.Add(time.Duration(step) * rateStep).Before(knownFrom) {
			rate.Values[step] = &sums[step]
		}
	}
	return rate
}
