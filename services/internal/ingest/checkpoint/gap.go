package checkpoint

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// AcceptGapSubject makes a table's writer go on after messages that its stream has dropped. The
// reply is the number of sequences that were passed over.
func AcceptGapSubject(table events.Table) string {
	return "lakemill.request.accept-gap." + string(table)
}

// Grace is for a table that starts at the oldest message of a stream which is dropping messages all the time.
// Some more go before the writer has its consumer. Until a time, those that were stored by then are no gap.
type Grace struct {
	Through uint64    `json:"through"`
	Until   time.Time `json:"until"`
}

const graceTime = 10 * time.Second

func graceFrom(info *jetstream.StreamInfo) Grace {
	return Grace{Through: info.State.LastSeq, Until: End(info).Time.Add(graceTime)}
}

func (g Grace) holds(info *jetstream.StreamInfo) bool { return info.TimeStamp.Before(g.Until) }

// locateGrace returns what is left of a stored grace on today's stream. A stream that has lost its tail gives the
// grace's sequences to later messages, and to drop those is a gap.
func (s *Start) locateGrace(ctx context.Context, stream bus.Stream, g Grace) (Grace, error) {
	if !g.holds(s.Info) {
		return Grace{}, nil
	}
	end := Point{Sequence: g.Through, Time: g.Until.Add(-graceTime)}
	// The stream may have dropped the later messages already. A checkpoint at one of them still shows that it had them.
	for _, checkpoint := range s.checkpoints {
		if checkpoint.Sequence <= end.Sequence && checkpoint.Time.After(end.Time) {
			return Grace{}, nil
		}
	}
	through, _, err := end.locate(ctx, stream, s.Info.State, ">")
	return Grace{Through: through, Until: g.Until}, err
}

// Dropped is the last sequence that the stream has dropped and the grace covers.
func (g Grace) Dropped(info *jetstream.StreamInfo) uint64 {
	if !g.holds(info) {
		return 0
	}
	return min(g.Through, max(info.State.FirstSeq, 1)-1)
}

// applyGraces moves each filter that is in a grace over what the stream has dropped meanwhile. ofScan is the stored
// scan's grace. The start's own then covers only what all of its filters can do without.
func (s *Start) applyGraces(ofScan Grace) {
	// utmost is the start as it would be if the stream dropped all that the graces allow.
	utmost := *s
	utmost.beginnings = slices.Clone(s.beginnings)
	utmost.scanned = maps.Clone(s.scanned)
	var ends []time.Time
	for i, b := range s.beginnings {
		if b.Grace.holds(s.Info) {
			s.beginnings[i].through = max(b.through, b.Grace.Dropped(s.Info))
			utmost.beginnings[i].through = max(b.through, b.Grace.Through)
			ends = append(ends, b.Grace.Until)
		}
	}
	if ofScan.holds(s.Info) {
		for filter, through := range s.scanned {
			s.scanned[filter] = max(through, ofScan.Dropped(s.Info))
			utmost.scanned[filter] = max(through, ofScan.Through)
		}
		ends = append(ends, ofScan.Until)
	}
	if len(ends) > 0 {
		utmost.settle()
		s.Grace = Grace{Through: utmost.After, Until: slices.MinFunc(ends, time.Time.Compare)}
	}
}

// Graced reports whether After may rest on a grace. It must then be stored as a scan, before the grace ends.
func (s *Start) Graced() bool { return s.Grace.holds(s.Info) && s.After > s.base }

// Gap returns an error if a stream of the user's has dropped sequences that the table had not passed. after is the
// last that it had, and no message that it lacks was stored before since. What is gone may have been another table's.
func (s *Start) Gap(table events.Table, info *jetstream.StreamInfo, after uint64, since time.Time) error {
	first := info.State.FirstSeq
	after = max(after, s.Grace.Dropped(info))
	if s.Stream == events.IngestStream || s.Mirrored || first <= after+1 || !mayHaveDropped(info, since) {
		return nil
	}
	return fault.Permanentf("raise the stream's limits, which are yours to set, and go on without them: "+advice.Command("accept-gap", table),
		"the stream %s dropped messages before they were read: at most %d, from sequence %d to %d", s.Stream, first-after-1, after+1, first-1)
}

// mayHaveDropped reports whether sequences that are missing at a stream's head can have held messages. A mirror
// with a filter keeps its origin's sequences and never has most of them, so there only its limits can tell.
func mayHaveDropped(info *jetstream.StreamInfo, since time.Time) bool {
	config, state := info.Config, info.State
	if !isFilteredMirror(config) {
		return true
	}
	return config.MaxMsgs > 0 && state.Msgs >= uint64(config.MaxMsgs) ||
		config.MaxBytes > 0 && state.Bytes >= uint64(config.MaxBytes)/2 ||
		config.MaxMsgsPerSubject > 0 && state.Msgs >= uint64(config.MaxMsgsPerSubject) ||
		config.MaxAge > 0 && info.TimeStamp.Sub(since) > config.MaxAge
}

func isFilteredMirror(config jetstream.StreamConfig) bool {
	return config.Mirror != nil && (config.Mirror.FilterSubject != "" || len(config.Mirror.SubjectTransforms) > 0)
}

// GapGoesByTime reports whether Gap needs the time at which the table last read the stream.
// A scan is then worth storing even if the stream has not grown.
func (s *Start) GapGoesByTime() bool {
	return isFilteredMirror(s.Info.Config) && s.Info.Config.MaxAge > 0
}

// AcceptGap moves the table on to the oldest message that the stream has, and returns how many sequences it passed over.
func (s *Start) AcceptGap(ctx context.Context, files store.Store, table events.Table) (uint64, error) {
	if s.Gap(table, s.Info, s.After, s.Since) == nil {
		return 0, nil
	}
	dropped := Point{Sequence: s.Info.State.FirstSeq - 1, Time: End(s.Info).Time}
	s.Grace = graceFrom(s.Info)
	return dropped.Sequence - s.After, s.SaveScan(ctx, files, table, 0, dropped)
}
