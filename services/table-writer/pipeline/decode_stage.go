package pipeline

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/once"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// decodeStage turns messages into the rows of the open batch, and hands each batch to the encode stage once it is sealed.
//
// After any error the open batch may hold a part of a message. It must then be dropped, and never sealed.
type decodeStage struct {
	decoder  *decode.Decoder
	planner  *planner
	memory   *Memory
	inFlight *inFlight
	sealed   chan<- *batch
	// cores tells how many cores are free for parallel decoding.
	cores Cores
	watch *settingsWatch
	// large is held while a message that may be large is decoded.
	large *turn
	// inbox has the events that other tables route to this one, and bus the messages of rejects that have no body.
	inbox inbox
	bus   *bus.Bus
	// veto is a batch of an earlier run whose messages must be rejected, or nil.
	veto *veto

	// postgres is nil unless the table mirrors one of PostgreSQL's.
	postgres *postgresMirror
	// ledger is that of `publish --once`, with the open batch's pieces. It is nil until the run meets a piece.
	ledger once.Ledger
	// open is the batch that is being filled, or nil.
	open *batch
	// due fires at the open batch's deadline, and memoryPressure is raised when that batch must give memory back.
	due            *time.Timer
	memoryPressure notify.Signal
}

// veto is the end of a batch that a hook sent to the rejects.
type veto struct {
	stream string
	last   checkpoint.Point
	reason string
}

// covers reports whether a message was in the batch. It goes by time too, since a stream that was made again has the
// same sequences.
func (v *veto) covers(stream string, m source.Message) bool {
	return v != nil && v.stream == stream && m.Sequence <= v.last.Sequence && m.Nanos <= v.last.Time.UnixNano()
}

func newDecodeStage(decoder *decode.Decoder, planner *planner, memory *Memory, inFlight *inFlight, sealed chan<- *batch) *decodeStage {
	return &decodeStage{
		decoder:        decoder,
		planner:        planner,
		memory:         memory,
		inFlight:       inFlight,
		sealed:         sealed,
		watch:          &settingsWatch{},
		large:          &turn{places: memory.large},
		due:            time.NewTimer(time.Hour),
		memoryPressure: notify.NewSignal(),
	}
}

// accepts reports whether an input's messages can be added now. A batch is of one input only.
func (d *decodeStage) accepts(in *input) bool { return d.open == nil || d.open.input == in }

// add decodes messages into the open batch, and seals that whenever it is full. cost is the messages' memory.
func (d *decodeStage) add(ctx context.Context, in *input, messages []source.Message, cost int64) error {
	var parallel *decode.Parallel
	// So much waits only when decoding holds the table back.
	if cost >= source.Backlog && d.postgres == nil {
		parallel = d.decoder.DecodeParallel(bodiesOf(messages), d.cores.free())
		defer parallel.Release()
	}

	defer d.inbox.release()
	start := in.start
	for i, m := range messages {
		if d.open == nil {
			d.openBatch(in, m)
		}
		point := m.Point()
		vetoed := d.veto.covers(start.Stream, m)

		if !start.Passed(m.Sequence, m.Nanos, m.Subject) {
			message := decode.Message{
				Stream: start.Stream, Subject: m.Subject, Sequence: m.Sequence, Time: point.Time, Header: m.Header, Body: m.Data,
				Predecoded: parallel.At(i),
			}
			if vetoed {
				message.Refuse = d.veto.reason
			}
			if d.postgres != nil {
				message.Refuse = takesOnlySegments
				d.postgres.awaitsPart = false
			}
			var err error
			reopen := func() { d.openBatch(in, m) }
			switch {
			case segment.IsPart(d.inbox.table, start.Stream, m.Subject, m.Header):
				err = d.takePart(ctx, &message, reopen)
			case parcel.IsNotice(start.Stream, m.Msg):
				err = d.takeNotice(ctx, m, &message, reopen)
			case d.isPiece(&message):
				err = d.takePiece(ctx, &message, reopen)
			default:
				err = d.decodeMessage(ctx, &message, reopen)
			}
			if err != nil {
				return fault.At(StageDecode, err)
			}
			d.open.tally.taken++
			in.folder.Took(m.Subject)
		}
		b := d.open
		b.tally.delivered++
		b.tally.lastHole = m.LastHole
		b.last = point
		in.position = m.Sequence

		endsVeto := vetoed && m.Sequence == d.veto.last.Sequence
		if d.isFull() || endsVeto {
			if err := d.seal(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func bodiesOf(messages []source.Message) [][]byte {
	bodies := make([][]byte, len(messages))
	for i, m := range messages {
		bodies[i] = m.Data
	}
	return bodies
}

func (d *decodeStage) openBatch(in *input, first source.Message) {
	interval := d.planner.settings.CommitInterval
	d.open = &batch{
		input:      in,
		firstNanos: first.Nanos,
		first:      first.Sequence,
		before:     first.Before(),
		tally:      tally{after: in.position},
		due:        time.Now().Add(interval),
	}
	d.due.Reset(interval)
}

// reportSize brings the open batch's share of the memory up to date, which may raise memoryPressure.
func (d *decodeStage) reportSize() {
	if d.open == nil {
		return
	}
	d.inFlight.resize(d.open, d.decoder.Held())
	d.memory.resizeOpen(d.memoryPressure, d.open.held)
}

// relieve answers memoryPressure. It packs the open batch if that frees a quarter of it, and otherwise seals it. Packing
// costs far less than a commit, and so many busy tables make several times fewer commits.
func (d *decodeStage) relieve(ctx context.Context) error {
	// A batch that is merged is unpacked for its whole commit, and nothing bounds how many of those there are at once.
	if d.open == nil || usesIndex(d.open.under(d.planner.settings)) || d.decoder.Size() > d.memory.largestPacked {
		return d.seal(ctx)
	}
	before := d.decoder.Held()
	d.decoder.Pack()
	if d.decoder.Held() > before*3/4 {
		return d.seal(ctx)
	}
	d.reportSize()
	return nil
}

// dropOpen gives back the open batch's memory. If that had rows, the stage is of no use afterwards: the decoder keeps them.
func (d *decodeStage) dropOpen() {
	if d.open != nil {
		d.inFlight.resize(d.open, 0)
		d.open.heavy.end()
		d.open.place.leave()
	}
	d.inFlight.queued.Store(false)
	d.memory.resizeOpen(d.memoryPressure, 0)
	d.open = nil
}

// seal plans the commit of the open batch, if there is one, and waits until the encode stage takes it.
func (d *decodeStage) seal(ctx context.Context) error {
	b := d.open
	if b == nil {
		return nil
	}
	if err := d.watch.check(ctx); err != nil {
		return err
	}

	if b.input != nil {
		var err error
		b.fold, err = b.input.folder.Seal(ctx, d.planner.state, b.last)
		if err != nil {
			return fault.At(StageSource, err)
		}
	}

	d.inFlight.resize(b, d.decoder.Held())
	decoded := d.decoder.Seal()
	b.rows = decoded.Rows
	b.rejects = decoded.Rejects
	b.rejectBytes = decoded.RejectBytes
	b.filtered = decoded.Filtered
	b.fieldNames = decoded.FieldNames
	b.routed = decoded.Routed
	newSpec, err := d.planner.plan(b)
	if err != nil {
		return fault.At(StageEncode, err)
	}
	if len(b.dataFiles(d.planner.settings).spec.Fields) > 0 {
		b.mostPartitions = d.memory.mostPartitions(b.rows.Schema)
	}
	b.unchangedRoom = d.memory.unchangedRoom(b)
	if newSpec {
		reservePartitionNames(d.decoder, d.planner)
	}

	d.open = nil
	d.memory.resizeOpen(d.memoryPressure, 0)
	d.inFlight.begin()
	d.inFlight.queued.Store(false)
	d.sealed <- b
	return ctx.Err()
}
