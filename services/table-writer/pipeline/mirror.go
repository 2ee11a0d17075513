package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/ingest/bucket"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// comparisonRest makes slow comparisons rare: each is followed by a rest so many times as long.
const comparisonRest = 20

// errBucketGone ends a run with no failure. The next run finds the bucket made again, or says that it is missing.
var errBucketGone = fmt.Errorf("%w: its bucket was deleted", source.ErrStreamChanged)

// mirror repairs a table that mirrors a KV bucket, where keys have left that with no message. It belongs to the source
// stage, which calls compare at the start of a run, on a timer, and for a flush.
type mirror struct {
	input     *input
	stream    bus.Stream
	committer *commit.Committer
	decoding  *decodeStage
	progress  *Progress
	// onlyDeletes is set after a hook has refused a repair. A row of an older value then goes, and gets no successor.
	onlyDeletes bool

	// due fires when it is time for the next comparison. last is the one before, or nil.
	due  *time.Timer
	last *comparison
}

// comparison is where the table and its bucket stood when they were compared.
type comparison struct {
	position uint64
	state    jetstream.StreamState
}

// stillHolds reports whether a comparison at next could find nothing. That is so if the bucket has removed no message
// since, and the table has taken none that may have been removed before.
func (c *comparison) stillHolds(next comparison) bool {
	if c == nil || next.state.LastSeq-next.state.Msgs != c.state.LastSeq-c.state.Msgs {
		return false
	}
	return next.position == c.position || c.position >= c.state.LastSeq
}

// newMirror returns nil for a table that mirrors no bucket.
func (r *run) newMirror(inputs []*input, decoding *decodeStage) *mirror {
	p := r.pipeline
	for _, in := range inputs {
		if in.start.Mirrored {
			return &mirror{
				input:       in,
				stream:      p.shared.Bus.Stream(in.start.Stream),
				committer:   p.table.Committer,
				decoding:    decoding,
				progress:    p.Progress,
				onlyDeletes: p.setbacks.repairVetoed,
				due:         time.NewTimer(0),
			}
		}
	}
	return nil
}

// isDue never fires for a nil mirror.
func (m *mirror) isDue() <-chan time.Time {
	if m == nil {
		return nil
	}
	return m.due.C
}

// compare returns once the repairs are committed.
func (m *mirror) compare(ctx context.Context) error {
	began := time.Now()
	flushes := m.progress.flushesSoFar()
	info, err := m.stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return errBucketGone
	}
	if err != nil {
		return fault.At(StageSource, err)
	}
	if !info.Created.Equal(m.input.start.Info.Created) || info.State.LastSeq < m.input.position {
		return source.ErrStreamChanged
	}

	if err := m.checkNotDropped(ctx); err != nil {
		return err
	}

	now := comparison{position: m.input.position, state: info.State}
	if !m.last.stillHolds(now) {
		if err := m.repair(ctx, info); err != nil {
			return err
		}
		m.last = &now
	}
	m.progress.compared(flushes, now.position)
	interval := max(checkpoint.ScanInterval(info), m.decoding.planner.settings.CommitInterval)
	m.due.Reset(max(interval, comparisonRest*time.Since(began)))
	return nil
}

// checkNotDropped ends the run if the table is gone, so that the next one fills it again.
func (m *mirror) checkNotDropped(ctx context.Context) error {
	if m.progress.committedOn(m.stream.Name) == 0 {
		return nil
	}
	head, err := m.committer.Load(ctx)
	if err == nil && !head.Exists() {
		return ErrRestart
	}
	return fault.At(StageOpen, err)
}

func (m *mirror) repair(ctx context.Context, info *jetstream.StreamInfo) error {
	if err := m.commitAll(ctx); err != nil {
		return err
	}
	comparison := bucket.Comparison{Stream: m.stream, Info: info, Table: m.committer.Head(), Position: m.input.position}
	if err := comparison.Run(ctx, func(d bucket.Difference) error { return m.add(ctx, d) }); err != nil {
		return fault.At(StageSource, err)
	}
	return m.commitAll(ctx)
}

// commitAll seals the open batch, and waits until every batch has committed.
func (m *mirror) commitAll(ctx context.Context) error {
	if err := m.decoding.seal(ctx); err != nil {
		return err
	}
	return m.decoding.inFlight.drain(ctx)
}

// add decodes a key's last message again, or a delete if it has none.
func (m *mirror) add(ctx context.Context, difference bucket.Difference) error {
	message := &decode.Message{Stream: m.stream.Name, Subject: difference.Subject, Header: kv.DeleteHeader()}
	if difference.Last.Sequence != 0 && !m.onlyDeletes {
		var err error
		message, err = storedMessage(m.stream.Name, difference.Last)
		if err != nil {
			return err
		}
	}

	d := m.decoding
	open := func() { d.open = &batch{repairs: m.input} }
	if d.open == nil {
		open()
	}
	if err := d.decodeMessage(ctx, message, open); err != nil {
		return fault.At(StageDecode, err)
	}
	d.open.tally.delivered++
	d.reportSize()
	if d.isFull() {
		return d.seal(ctx)
	}
	return nil
}

// currentValue is what a replay reads for a reject of the bucket that the table mirrors. It returns nil unless the
// reject's message is still the last of its key, since an older one must not replace a newer.
func currentValue(ctx context.Context, stream bus.Stream, r rejects.Reject) (*decode.Message, error) {
	stored, err := stream.At(ctx, r.Sequence)
	// In a bucket that was made again, the sequence is another message's.
	if err != nil || !stored.Time.Equal(r.Time) {
		return nil, fault.At(StageSource, err)
	}
	last, err := stream.Last(ctx, stored.Subject)
	if err != nil || last.Sequence != stored.Sequence {
		return nil, fault.At(StageSource, err)
	}
	message, err := storedMessage(stream.Name, stored)
	message.Replayed = true
	return message, fault.At(StageSource, err)
}

func storedMessage(stream string, stored bus.Stored) (m *decode.Message, err error) {
	m = &decode.Message{Stream: stream, Subject: stored.Subject, Sequence: stored.Sequence, Time: stored.Time}
	m.Header, m.Body, err = stored.Content()
	return m, err
}
