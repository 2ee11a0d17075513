package audit

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Recount asks the opposite of an audit: whether the streams still hold every message that some commits took.
type Recount struct {
	Bus   *bus.Bus
	Table *catalog.Table
	// Commits are the table's last ones, oldest first, and Before are the checkpoints that they started from.
	Commits []*catalog.Snapshot
	Before  []commit.Checkpoint
	// Inputs are what the table reads of the user's streams under today's settings.
	Inputs []checkpoint.Input
}

// Held is the outcome of a Recount on one stream.
type Held struct {
	Stream string
	// Took counts the messages that the commits took, and Missing those of them that the stream has no more.
	Took, Missing uint64
	// Unread counts those that it has on subjects which the table no longer reads.
	Unread uint64
	// LastIncomplete is the newest commit that lacks a message, or that did not count its own. It is nil if there is none.
	LastIncomplete *catalog.Snapshot
}

// Run counts on each stream that the commits have read.
func (r Recount) Run(ctx context.Context) (all []Held, err error) {
	state, err := commit.StateOf(r.Table)
	if err != nil {
		return nil, err
	}
	log := &commitLog{}
	var streams []string
	for _, snapshot := range r.Commits {
		source := commit.SourceOf(snapshot.Summary())
		if source == nil {
			continue
		}
		log.claims = append(log.claims, newClaim(r.Table.Name, snapshot, source))
		if !slices.Contains(streams, source.Stream) {
			streams = append(streams, source.Stream)
		}
	}
	log.excludeOtherShards(r.Table.Name)

	inputs := inputsOf(r.Table.Name, state)
	for _, stream := range streams {
		held := Held{Stream: stream}
		var found uint64
		if at := slices.IndexFunc(inputs, func(in checkpoint.Input) bool { return in.Stream == stream }); at >= 0 {
			found, held.Unread, err = r.count(ctx, inputs[at], state, log)
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
		r.judge(&held, log, found)
		all = append(all, held)
	}
	return all, nil
}

// count gives each message that is committed now, and was not before the commits, to the commit that took it.
func (r Recount) count(ctx context.Context, input checkpoint.Input, state commit.State, log *commitLog) (found, unread uint64, err error) {
	stream := r.Bus.Stream(input.Stream)
	info, err := stream.Info(ctx)
	if err != nil {
		return 0, 0, err
	}
	claims, err := log.claimsOn(ctx, stream, info)
	if err != nil || len(claims) == 0 {
		return 0, 0, err
	}
	now, err := checkpoint.Find(ctx, r.Bus, input, state)
	if err != nil {
		return 0, 0, err
	}
	locator := checkpoint.Locator{Bus: r.Bus, Files: r.Table.Files(), Table: r.Table.Name, Source: checkpoint.Source{Stream: input.Stream}}
	before, err := locator.Resume(ctx, input, commit.State{Checkpoints: r.Before})
	if err != nil {
		return 0, 0, err
	}

	span := bus.Range{After: claims[0].first - 1, Filters: input.Filters}
	for _, c := range claims {
		span.After = min(span.After, c.first-1)
		span.Through = max(span.Through, c.last)
	}
	ledger := newLedger(input.Stream, claims)
	err = stream.Read(ctx, span, true, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		sequence := meta.Sequence.Stream
		if !now.Committed(sequence, m.Subject()) || before.Passed(sequence, meta.Timestamp.UnixNano(), m.Subject()) {
			return nil
		}
		ledger.enter(m.Subject(), checkpoint.Point{Sequence: sequence, Time: meta.Timestamp}, func() uint64 { return 0 })
		if !r.reads(input.Stream, m.Subject()) {
			unread++
		}
		return nil
	})
	for _, c := range claims {
		found += c.held.messages
	}
	return found, unread, err
}

func (r Recount) reads(stream, subject string) bool {
	return stream == events.IngestStream ||
		slices.ContainsFunc(r.Inputs, func(in checkpoint.Input) bool { return in.Stream == stream && in.Matches(subject) })
}

// judge compares what was found for each commit on the stream with what the commit took. found is the sum of the first.
func (r Recount) judge(held *Held, log *commitLog, found uint64) {
	var incomplete *claim
	guessed := false
	counted := true
	for _, c := range log.claims {
		if c.stream != held.Stream {
			continue
		}
		guessed = guessed || c.guessed
		counted = counted && c.counted
		if !c.counted {
			incomplete = c
			continue
		}
		held.Took += c.took
		if own := c.held.messages - c.held.early; own < c.took {
			held.Missing += c.took - own
			incomplete = c
		}
	}
	// A commit that did not record its subjects may have been given another's messages, and only the sum is sure.
	if guessed && counted {
		held.Missing = held.Took - min(found, held.Took)
	}
	if incomplete != nil && (held.Missing > 0 || !counted) {
		at := slices.IndexFunc(r.Commits, func(s *catalog.Snapshot) bool { return s.ID == incomplete.snapshotID })
		held.LastIncomplete = r.Commits[at]
	}
}
