package tablewriter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
)

// batch is the messages of one commit, all from one stream.
type batch struct {
	// A replay has retire, and no input.
	input   *input
	retire  *commit.Retirement
	first   uint64
	last    checkpoint.Point
	due     time.Time
	rejects []rejects.Reject
	// before is the mark just before the first message.
	before checkpoint.Point
	// tally is what the server's own count is compared with.
	tally tally
	// rejectBytes is what the rejects take, and held what the batch has of the memory budget.
	rejectBytes, held int64

	rows   rowbuild.Batch
	change commit.Change
	files  []encodedFile
	// merged is what the batch does to a keyed table.
	merged *upsert.Outcome
}

// decodeAll fills batches and seals them, until ctx ends or something fails.
func (a *attempt) decodeAll(ctx, working context.Context) error {
	var scan <-chan time.Time
	for _, in := range a.sources {
		in.tap = a.reader.Subscribe(a.name, in.Start)
		defer in.tap.Close()
		if in.Stream != events.IngestStream {
			scan = time.Tick(checkpoint.ScanInterval(in.Info))
		}
	}
	defer a.dropOpen()
	defer func() { a.lastStretches = a.emptyStretches() }()
	for {
		// While a batch is open, only its own stream is read.
		var ready [2]notify.Signal
		for i, in := range a.sources {
			if a.open == nil || a.open.input == in {
				ready[i] = in.tap.Ready
			}
		}
		var err error
		select {
		case <-ready[0]:
			err = a.take(working, a.sources[0])
		case <-ready[1]:
			err = a.take(working, a.sources[1])
		case <-a.hurry:
			err = a.sealIfWanted(working)
		case <-a.due.C:
			err = a.sealIfDue(working)
		case <-a.ended:
			err = a.sealIfDue(working)
		case <-a.squeezed:
			err = a.seal(working)
		case <-a.settingsChanged:
			err = a.checkSettings(ctx)
		case <-a.recheck:
			err = a.checkInputs(ctx, working)
		case <-a.orders.Waiting:
			err = cmp.Or(a.seal(working), errNewSettings)
		case <-scan:
			err = a.saveScans(ctx)
		case <-a.reread:
			if a.open == nil && a.unended.Load() == 0 {
				err = errReread
			}
		case <-working.Done():
			return working.Err()
		case <-ctx.Done():
			return a.finish(working)
		}
		if err != nil {
			return err
		}
	}
}

func (a *attempt) checkSettings(ctx context.Context) error {
	select {
	case <-a.settingsChanged:
	default:
		return nil
	}
	a.settingsChanged = a.config.Changed.Next()
	if now, err := a.config.Table(ctx, a.name); err == nil && !now.Equal(a.settings) {
		return errNewSettings
	}
	return nil
}

// checkInputs starts the shard again if it has a subject more, after committing what it has.
func (a *attempt) checkInputs(ctx, working context.Context) error {
	now, err := checkpoint.Inputs(ctx, a.Bus, a.name, a.settings.Source(), a.shard)
	if err != nil || a.reads(now) {
		return nil
	}
	return cmp.Or(a.seal(working), errNewSettings)
}

// finish commits what has been fetched.
func (a *attempt) finish(ctx context.Context) error {
	if a.open != nil && a.open.input != a.sources[0] {
		slices.Reverse(a.sources)
	}
	for _, in := range a.sources {
		// A failed take can leave rows in the batch whose message is not part of it, so the batch must not be sealed.
		if err := a.take(ctx, in); err != nil {
			return err
		}
		if err := a.seal(ctx); err != nil {
			return err
		}
	}
	return nil
}

// take decodes the messages that are waiting.
func (a *attempt) take(ctx context.Context, in *input) error {
	messages, cost, ended := in.tap.Take(in.spent)
	a.holding.Add(cost)
	defer a.hold(-cost)
	defer clear(messages)
	in.spent = messages
	if len(messages) > 0 {
		in.fetched = messages[len(messages)-1].Sequence
	}
	if err := a.fill(ctx, in, messages, cost); err != nil {
		return err
	}
	if ended != nil {
		// What is in hand may be all that is left of a stream that was deleted.
		return cmp.Or(a.seal(ctx), fault.At(stageSource, ended))
	}
	if a.open != nil {
		a.account()
		a.memory.resize(a.squeezed, a.open.held)
	}
	return a.sealIfWanted(ctx)
}

// fill adds the messages to the open batch, and seals it whenever it is full.
func (a *attempt) fill(ctx context.Context, in *input, messages []source.Message, cost int64) error {
	var parallel *decode.Parallel
	// So much waits only when decoding holds the table back.
	if cost >= source.Backlog {
		bodies := make([][]byte, len(messages))
		for i, m := range messages {
			bodies[i] = m.Data
		}
		parallel = a.decoder.DecodeParallel(bodies, cap(a.encoders)-len(a.encoders))
		defer parallel.Release()
	}
	full := a.memory.fullBatch()
	for i, m := range messages {
		if a.open == nil {
			a.open = &batch{input: in, first: m.Sequence, tally: tally{after: in.position}, due: time.Now().Add(a.settings.CommitInterval)}
			a.open.before = m.Before()
			a.due.Reset(a.settings.CommitInterval)
		}
		vetoed := a.refused.covers(in, m)
		if !in.Passed(m.Sequence, m.Nanos, m.Subject) {
			message := decode.Message{
				Stream: in.Stream, Subject: m.Subject, Sequence: m.Sequence, Time: m.Point().Time, Header: m.Header, Body: m.Data,
				Predecoded: parallel.At(i),
			}
			if vetoed {
				message.Refuse = a.refused.reason
			}
			if err := a.decoder.Decode(&message); err != nil {
				return fault.At(stageDecode, err)
			}
			a.open.tally.taken++
		}
		a.open.tally.delivered++
		a.open.tally.lastHole = m.LastHole
		a.open.last = m.Point()
		in.position = m.Sequence
		if a.openSize() >= full || vetoed && m.Sequence == a.refused.last.Sequence {
			if err := a.seal(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// covers goes by time too, since a stream that was made again has the same sequences.
func (v *vetoed) covers(in *input, m source.Message) bool {
	return v != nil && v.stream == in.Stream && m.Sequence <= v.last.Sequence && m.Nanos <= v.last.Time.UnixNano()
}

func (a *attempt) openSize() int64 { return a.decoder.Size() }

// hold takes memory from the budget, or gives it back.
func (a *attempt) hold(bytes int64) {
	a.holding.Add(bytes)
	a.memory.budget.Add(bytes)
}

// account brings the open batch's share of the budget up to date.
func (a *attempt) account() {
	size := a.openSize()
	a.hold(size - a.open.held)
	a.open.held = size
}

func (a *attempt) dropOpen() {
	if a.open != nil {
		a.hold(-a.open.held)
	}
	a.memory.resize(a.squeezed, 0)
	a.open = nil
}

// sealIfDue leaves the batch open for as long as it could only wait for the commit before it. So a writer
// that cannot keep the interval makes larger commits, and not a queue of small ones.
func (a *attempt) sealIfDue(ctx context.Context) error {
	if a.open == nil || time.Now().Before(a.open.due) || a.unended.Load() > 0 {
		return nil
	}
	return a.seal(ctx)
}

// sealIfWanted seals the open batch once it has the last message that a flush waits for. It also
// makes way for a flush of the other stream.
func (a *attempt) sealIfWanted(ctx context.Context) error {
	if a.open == nil {
		return nil
	}
	a.mu.Lock()
	seal := false
	for stream, wanted := range a.wanted {
		if stream == a.open.input.Stream {
			seal = seal || wanted >= a.open.first && wanted <= a.open.last.Sequence
		} else {
			seal = seal || wanted > a.committed[stream]
		}
	}
	a.mu.Unlock()
	if seal {
		return a.seal(ctx)
	}
	return nil
}

// seal plans the open batch's commit, and hands it to the next stage.
func (a *attempt) seal(ctx context.Context) error {
	b := a.open
	if b == nil {
		return nil
	}
	if err := a.checkSettings(ctx); err != nil {
		return err
	}
	a.account()
	decoded := a.decoder.Seal()
	b.rows, b.rejects, b.rejectBytes = decoded.Rows, decoded.Rejects, decoded.RejectBytes
	spec, err := commit.SpecFor(a.began, a.settings.PartitionBy, b.rows.Schema, a.specs)
	if err != nil {
		return fault.At(stageEncode, err)
	}
	b.change = commit.Change{
		Kind:   commit.Batch,
		Shape:  commit.Shape{Columns: b.rows.Schema, LastColumnID: b.rows.LastID, Before: a.columns, LastColumnIDBefore: a.lastID, Spec: spec, SpecChosen: len(a.settings.PartitionBy) > 0},
		Counts: commit.Counts{Rows: b.rows.Events, Rejected: int64(len(b.rejects)), Rescued: b.rows.Rescued},
	}
	b.change.Checkpoints = a.state.Checkpoints
	b.change.Shard = a.shard
	b.change.Retire = b.retire
	if b.retire != nil {
		a.state.Retired = b.retire.Through
	} else {
		b.change.Moves = b.input.Moves(a.state, b.last)
		b.change.Source = &events.Source{Stream: b.input.Stream, FirstSequence: b.first, LastSequence: b.last.Sequence, Messages: &b.tally.taken}
		if b.input.Stream != events.IngestStream || a.settings.Shards > 1 {
			b.change.Filters = b.input.Filters
		}
	}
	for name, count := range b.rows.Misfits {
		if count > b.rows.Misfits[b.change.Misfit] {
			b.change.Misfit = name
		}
	}
	a.state, a.columns, a.lastID = a.state.Moved(b.change.Moves), b.rows.Schema, b.rows.LastID
	if !slices.ContainsFunc(a.specs, func(s partition.Spec) bool { return s.ID == spec.ID }) {
		a.specs = append(a.specs, spec)
		a.reserveNames()
	}
	a.open = nil
	a.memory.resize(a.squeezed, 0)
	a.unended.Add(1)
	a.sealed <- b
	return ctx.Err()
}

// end gives back what a sealed batch holds, whether or not it committed.
func (a *attempt) end(b *batch) {
	a.releaseData(b)
	a.hold(-b.held)
	a.unended.Add(-1)
	a.ended.Raise()
}

// releaseData gives back the memory of a batch's rows and files. A commit that then waits for a hook or a lock holds little.
func (a *attempt) releaseData(b *batch) {
	// The budget counts a plain batch's files. Those of a keyed batch are made at its commit, so there it counts the rows.
	freed := int64(b.rows.Rows.Size())
	b.rows.Rows.Release()
	for _, file := range b.files {
		if !a.keyed() {
			freed += file.data.held()
		}
		file.data.release()
	}
	freed = min(freed, b.held)
	b.held -= freed
	a.hold(-freed)
}
