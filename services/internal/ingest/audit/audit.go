// Package audit compares a table's commits with the messages that its streams still hold. It changes nothing.
//
// Each message that the table's checkpoints have moved past is given to the commit that should have taken it. A
// commit that is given more messages than it took has left some out. One that is given fewer is no difference,
// since limits and users remove messages.
package audit

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Report is the outcome for one table.
type Report struct {
	Table events.Table `json:"table"`
	// Messages counts those that the streams hold and the table's checkpoints have moved past.
	Messages uint64 `json:"messages"`
	// Missing counts those of them that no commit took.
	Missing uint64 `json:"missing"`
	// Filtered, Duplicates and Routed count the events that the table's commits, as far back as its log goes, have left
	// out by its filter, dropped because their id had a row, and sent to other tables.
	Filtered    int64   `json:"filtered"`
	Duplicates  int64   `json:"duplicates"`
	Routed      int64   `json:"routed"`
	Differences []Range `json:"differences"`
	Unjudged    []Range `json:"unjudged"`
}

// Range is a stretch of a stream, with both ends included.
type Range struct {
	Stream        string `json:"stream"`
	FirstSequence uint64 `json:"firstSequence"`
	LastSequence  uint64 `json:"lastSequence"`
	// Messages counts the table's that the stream holds there.
	Messages uint64 `json:"messages"`
	Missing  uint64 `json:"missing,omitempty"`
	// SnapshotID is the commit that moved past the range, if one is known.
	SnapshotID string `json:"snapshotId,omitempty"`
	Reason     string `json:"reason"`
}

// Auditor audits one table.
type Auditor struct {
	Bus   *bus.Bus
	Table *catalog.Table
	// Source is from the table's settings, or nil if those are not known. Without it less can be judged.
	Source *checkpoint.Source
	// CountEvents gives the number of rows and rejects that a message makes. It is for commits that did not count their messages.
	CountEvents func(*nats.Msg) uint64
}

// Run audits every stream that the table has a checkpoint on.
func (a Auditor) Run(ctx context.Context) (*Report, error) {
	state, err := commit.StateOf(a.Table)
	if err != nil {
		return nil, err
	}
	log, err := readLog(ctx, a.Table)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Table: a.Table.Name, Filtered: log.filtered, Duplicates: log.duplicates, Routed: log.routed,
		Differences: []Range{}, Unjudged: []Range{},
	}
	for _, input := range inputsOf(a.Table.Name, state) {
		err := a.auditStream(ctx, input, state, log, report)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			report.Unjudged = append(report.Unjudged, Range{Stream: input.Stream, Reason: "the stream no longer exists"})
		} else if err != nil {
			return nil, err
		}
	}
	return report, nil
}

// inputsOf returns all that the table has ever read of each stream. The filters may overlap.
func inputsOf(table events.Table, state commit.State) (inputs []checkpoint.Input) {
	for _, stored := range state.Checkpoints {
		at := slices.IndexFunc(inputs, func(in checkpoint.Input) bool { return in.Stream == stored.Stream })
		switch {
		case at < 0 && stored.Stream == events.IngestStream:
			inputs = append(inputs, checkpoint.Ingest(table))
		case at < 0:
			inputs = append(inputs, checkpoint.Input{Stream: stored.Stream, Filters: []string{stored.Filter}})
		case stored.Stream != events.IngestStream && !slices.Contains(inputs[at].Filters, stored.Filter):
			inputs[at].Filters = append(inputs[at].Filters, stored.Filter)
		}
	}
	return inputs
}

func (a Auditor) auditStream(ctx context.Context, input checkpoint.Input, state commit.State, log *commitLog, report *Report) error {
	stream := a.Bus.Stream(input.Stream)
	if _, err := stream.Info(ctx); err != nil {
		return err
	}
	locator := checkpoint.Locator{Bus: a.Bus, Files: a.Table.Files(), Table: a.Table.Name, Source: checkpoint.Source{Stream: input.Stream}}
	start, err := locator.Resume(ctx, input, state)
	if err != nil {
		return err
	}
	claims, err := log.claimsOn(ctx, stream, start.Info)
	if err != nil {
		return err
	}
	ledger := newLedger(input.Stream, claims)
	if err := a.read(ctx, stream, start, ledger); err != nil {
		return err
	}
	ledger.judge(a.doubts(input, log), report)
	return nil
}

// read enters the stream's messages in the ledger.
func (a Auditor) read(ctx context.Context, stream bus.Stream, start *checkpoint.Start, ledger *ledger) error {
	span := bus.Range{After: max(start.Info.State.FirstSeq, 1) - 1, Through: start.LastCommitted(), Filters: start.Filters}
	needsBodies := slices.ContainsFunc(ledger.claims, func(c *claim) bool { return !c.counted && c.last > span.After })
	delivered := make([]uint64, len(span.Filters))
	err := stream.Read(ctx, span, !needsBodies, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		for i, filter := range span.Filters {
			if subject.Matches(filter, m.Subject()) {
				delivered[i]++
			}
		}
		sequence := meta.Sequence.Stream
		if !start.Committed(sequence, m.Subject()) || start.BeforeBeginning(sequence, meta.Timestamp.UnixNano(), m.Subject()) {
			return nil
		}
		ledger.enter(m.Subject(), checkpoint.Point{Sequence: sequence, Time: meta.Timestamp}, func() uint64 {
			return a.CountEvents(&nats.Msg{Header: m.Headers(), Data: m.Data()})
		})
		return nil
	})
	if err != nil {
		return err
	}
	// The audit's own consumer is no more to be trusted than the writer's.
	for i, filter := range span.Filters {
		hidden, err := stream.Surplus(ctx, bus.Range{After: span.After, Through: span.Through, Filters: []string{filter}}, delivered[i])
		if err != nil {
			return err
		}
		if hidden > 0 {
			return fault.Permanentf("upgrade nats-server, and check any proxy between it and lakemill",
				"the stream %s holds %d messages on %s that it does not deliver, so it cannot be audited", stream.Name, hidden, filter)
		}
	}
	return nil
}

// doubts says what, other than a loss, could make a stream hold more than the commits took.
func (a Auditor) doubts(input checkpoint.Input, log *commitLog) doubts {
	d := doubts{logIsPartial: !log.whole}
	if input.Stream == events.IngestStream {
		return d
	}
	s := a.Source
	if s != nil {
		s = new(s.On(input.Stream))
	}
	d.startedLate = s == nil || s.Stream != input.Stream || s.FromNew || !s.FromTime.IsZero()
	d.addedLate = d.startedLate && len(input.Filters) > 1 && (s == nil || len(s.Routes) == 0)
	return d
}
