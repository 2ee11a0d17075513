package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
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

// mirror repairs a table that mirrors a KV bucket, where the two differ and no message says so. It belongs to the source
// stage, which calls compare at the start of a run, on a timer, and for a flush.
type mirror struct {
	input     *input
	stream    bus.Stream
	committer *commit.Committer
	decoding  *decodeStage
	progress  *Progress
	// setbacks says whether a hook has refused the last repair.
	setbacks *setbacks

	// due fires when it is time for the next comparison. last is the one before, or nil.
	due  *time.Timer
	last *comparison
	// version is the table's when compare was last called.
	version bucket.Version
}

// comparison is where the table and its bucket stood when they were compared.
type comparison struct {
	position uint64
	state    jetstream.StreamState
}

// stillHolds reports whether a comparison at next could find nothing. That is so if the bucket has removed no message
// since, and the table has taken none that may have been removed before.
func (c *comparison) stillHolds(next comparison) bool {
	if next.state.LastSeq-next.state.Msgs != c.state.LastSeq-c.state.Msgs {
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
				input:     in,
				stream:    p.shared.Bus.Stream(in.start.Stream),
				committer: p.table.Committer,
				decoding:  decoding,
				progress:  p.Progress,
				setbacks:  &p.setbacks,
				due:       time.NewTimer(0),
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
	tickets := m.progress.ticketsSoFar()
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

	head, err := m.loadTable(ctx)
	if err != nil {
		return err
	}

	// Only other settings, and so a new run, or an engine can leave a key without the row that it should have.
	mayLackRows := m.last == nil || !m.version.OnlyLakemillWrote(head.Metadata)
	now := comparison{position: m.input.position, state: info.State}
	if mayLackRows || !m.last.stillHolds(now) {
		if err := m.repair(ctx, info, mayLackRows); err != nil {
			return err
		}
		m.last = &now
	}
	m.version = bucket.VersionOf(head.Metadata)
	m.progress.compared(tickets, now.position)
	interval := max(checkpoint.ScanInterval(info), m.decoding.planner.settings.CommitInterval)
	m.due.Reset(max(interval, comparisonRest*time.Since(began)))
	return nil
}

// loadTable ends the run if the table was dropped, so that the next one fills it again.
func (m *mirror) loadTable(ctx context.Context) (*catalog.Table, error) {
	hasCommitted := m.progress.committedOn(m.stream.Name) > 0
	head, err := m.committer.Load(ctx)
	if err != nil {
		return nil, fault.At(StageOpen, err)
	}
	if hasCommitted && !head.Exists() {
		return nil, ErrRestart
	}
	return head, nil
}

func (m *mirror) repair(ctx context.Context, info *jetstream.StreamInfo, mayLackRows bool) error {
	if err := m.commitAll(ctx); err != nil {
		return err
	}
	if m.setbacks.repairVeto != "" {
		return m.rejectRepair(ctx, info)
	}
	var findings bucket.Findings
	findings.Stale = func(difference bucket.Difference) error {
		if difference.Last.Sequence == 0 {
			return m.deleteRow(ctx, difference)
		}
		message, err := storedMessage(m.stream.Name, difference.Last)
		if err != nil {
			return err
		}
		return m.add(ctx, message)
	}
	if mayLackRows {
		findings.Rowless = func(value jetstream.Msg, meta *jetstream.MsgMetadata) error {
			return m.add(ctx, rowlessMessage(value, meta))
		}
	}
	return m.commitFindings(ctx, info, findings)
}

// rejectRepair follows a repair that a hook has refused. The rows of older values go, and then each value that has no row
// becomes a reject, so that it is counted and a replay can land it.
func (m *mirror) rejectRepair(ctx context.Context, info *jetstream.StreamInfo) error {
	findings := bucket.Findings{Stale: func(difference bucket.Difference) error { return m.deleteRow(ctx, difference) }}
	if err := m.commitFindings(ctx, info, findings); err != nil {
		return err
	}
	reason := m.setbacks.repairVeto
	findings.Rowless = func(value jetstream.Msg, meta *jetstream.MsgMetadata) error {
		message := rowlessMessage(value, meta)
		message.Refuse = reason
		return m.add(ctx, message)
	}
	if err := m.commitFindings(ctx, info, findings); err != nil {
		return err
	}
	m.setbacks.repairVeto = ""
	return nil
}

// commitFindings compares the table with the bucket, and commits what the findings add.
func (m *mirror) commitFindings(ctx context.Context, info *jetstream.StreamInfo, findings bucket.Findings) error {
	comparison := bucket.Comparison{Stream: m.stream, Info: info, Table: m.committer.Head(), Position: m.input.position}
	if err := comparison.Run(ctx, findings); err != nil {
		return fault.At(StageSource, err)
	}
	return m.commitAll(ctx)
}

func (m *mirror) deleteRow(ctx context.Context, stale bucket.Difference) error {
	return m.add(ctx, &decode.Message{Stream: m.stream.Name, Subject: stale.Subject, Header: kv.DeleteHeader()})
}

func rowlessMessage(value jetstream.Msg, meta *jetstream.MsgMetadata) *decode.Message {
	return &decode.Message{
		Stream: meta.Stream, Subject: value.Subject(), Sequence: meta.Sequence.Stream, Time: meta.Timestamp,
		Header: value.Headers(), Body: value.Data(), Rowless: true,
	}
}

// commitAll seals the open batch, and waits until every batch has committed.
func (m *mirror) commitAll(ctx context.Context) error {
	if err := m.decoding.seal(ctx); err != nil {
		return err
	}
	return m.decoding.inFlight.drain(ctx)
}

// add decodes a message into a batch of repairs.
func (m *mirror) add(ctx context.Context, message *decode.Message) error {
	d := m.decoding
	open := func() { d.open = &batch{repairs: m.input} }
	if d.open == nil {
		open()
	}
	if err := d.decodeMessage(ctx, message, open); err != nil {
		return fault.At(StageDecode, err)
	}
	if d.decoder.Events() == 0 && !d.decoder.HasRejects() {
		d.dropOpen() // the filter still leaves the value out, so there is nothing to commit
		return nil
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
