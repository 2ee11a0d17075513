package pipeline

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// replayFull is the reason to keep a reject for which the others of its file have left no room.
const replayFull = "the replay had no memory left for it; replay again"

// errMends ends the search for a reject that a replay would change.
var errMends = errors.New("the replay changes a reject")

// replayRejects takes the place of the source stage. It sends the table's rejects through the decode stage, a whole
// reject file at a time.
//
// The commit that adds their rows also retires their files, and what is refused again goes into that commit's own
// reject file. So however a replay ends, each reject lands once. A replay that would change nothing commits nothing.
func replayRejects(ctx context.Context, head *catalog.Table, decoding *decodeStage, progress *task.Progress) error {
	defer decoding.dropOpen()
	unchanged, err := decoding.countUnchanged(ctx, head)
	if err == nil {
		progress.Update(func(r *task.Report) { r.Rejected += unchanged })
	}
	if !errors.Is(err, errMends) {
		return err
	}

	err = rejects.Files(ctx, head, func(snapshot *catalog.Snapshot, file rejects.File) error {
		return decoding.addRejects(ctx, snapshot.Sequence, file)
	})
	if err != nil {
		return err
	}
	return decoding.seal(ctx)
}

// countUnchanged counts the table's rejects, if each would be refused again for the same reason. Otherwise it returns
// errMends. It leaves the decoder as it was.
func (d *decodeStage) countUnchanged(ctx context.Context, head *catalog.Table) (count int64, err error) {
	d.open = &batch{}
	defer d.dropOpen()
	err = rejects.List(ctx, head, func(r rejects.Reject) error {
		m, err := d.messageOf(ctx, r)
		if err != nil {
			return err
		}
		if m == nil {
			return errMends
		}
		var reason string
		err = d.readReject(ctx, m, d.memory.heavyRoom, func(m *decode.Message) (err error) {
			reason, err = d.decoder.Refusal(m)
			return err
		})
		d.open.heavy.end()
		switch {
		case errors.Is(err, decode.ErrNoRoom):
			reason = d.memory.tooHeavy()
			if !m.FromWarehouse {
				reason = r.Reason // a reject with no body would be made again
			}
		case err != nil:
			return fault.At(StageDecode, err)
		}
		if reason != r.Reason {
			return errMends
		}
		count++
		return ctx.Err()
	})
	return count, err
}

// addRejects decodes the reject file of the snapshot with a sequence number into the open batch, and seals that if it
// is full. The file's rejects must commit together, so they share the room of one heavy message.
func (d *decodeStage) addRejects(ctx context.Context, sequenceNumber int64, file rejects.File) error {
	if d.open == nil {
		d.open = &batch{retire: &commit.Retirement{From: d.planner.state.Retired}}
	}
	weightBefore := d.decoder.Weight()
	eventsBefore := d.decoder.Events()
	err := file.Each(func(r rejects.Reject) error {
		d.open.retire.Count++
		m, err := d.messageOf(ctx, r)
		if err != nil || m == nil {
			return err
		}
		left := d.memory.heavyRoom - (d.decoder.Weight() - weightBefore)
		// Until a reject of the file has landed, the next one gets all the room. So each replay gets further.
		if d.decoder.Events() == eventsBefore {
			left = d.memory.heavyRoom
		}
		if left <= 0 {
			d.decoder.Reject(m, replayFull)
			return nil
		}

		err = d.readReject(ctx, m, left, d.decoder.Decode)
		switch {
		case !errors.Is(err, decode.ErrNoRoom):
			return fault.At(StageDecode, err)
		case left < d.memory.heavyRoom:
			d.decoder.Reject(m, replayFull)
		default:
			d.decoder.Reject(m, d.memory.tooHeavy())
		}
		return nil
	})
	if err != nil {
		return err
	}
	d.open.retire.Through = sequenceNumber

	if d.isFull() {
		return d.seal(ctx)
	}
	return nil
}

// readReject reads a reject with the usual room, or else with heavyRoom as a part of a heavy batch.
func (d *decodeStage) readReject(ctx context.Context, m *decode.Message, heavyRoom int64, read func(*decode.Message) error) error {
	if !d.isFull() {
		m.Room = d.memory.usualRoom(len(m.Body))
		if err := read(m); !errors.Is(err, decode.ErrNoRoom) {
			return err
		}
	}
	if !d.open.heavy.held {
		if err := d.becomeHeavy(ctx); err != nil {
			return err
		}
	}
	m.Room = heavyRoom
	return read(m)
}

// messageOf is what a replay reads for a reject. For one that was stored without its body, that is the message itself, as
// long as its stream has it. It is nil for a value that the table's bucket has since replaced or removed.
func (d *decodeStage) messageOf(ctx context.Context, r rejects.Reject) (*decode.Message, error) {
	if s := d.planner.settings; s.Bucket != "" && r.Stream == s.SourceStream {
		return currentValue(ctx, d.bus.Stream(r.Stream), r)
	}
	m := &decode.Message{
		Stream: r.Stream, Subject: r.Subject, Sequence: r.Sequence, Time: r.Time, Header: r.Headers, Body: r.Body,
		Form: r.Form, FromWarehouse: true,
	}
	if r.Form == "" || !decode.LacksWholeBody(r.Form) {
		return m, nil
	}
	stored, err := d.bus.Stream(r.Stream).At(ctx, r.Sequence)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fault.At(StageSource, err)
	}
	// On a stream that was made again, the sequence is another message's.
	if !stored.Time.Equal(r.Time) {
		return m, nil
	}
	m, err = storedMessage(r.Stream, stored)
	return m, fault.At(StageSource, err)
}
