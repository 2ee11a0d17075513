package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// This file has how much memory a message may take, which its size does not tell: 200 kB of gzip can be 20 million rows.
//
// A message is first decoded with the usual room, which is that of a batch. If that is too little, the decoder takes it
// back. The message is then heavy: it is decoded again with room as large as --memory, and rejected whole if that is
// too little as well. A replica has one batch with a heavy message at a time, from its decoding until its files are
// stored.

// leastHeavyRoom keeps a small --memory from rejecting messages of ordinary size.
const leastHeavyRoom = 256 << 20

// smallRoom is enough for most messages of this size that are not compressed.
func smallRoom(bodyBytes int) int64 { return 512<<10 + 8*int64(bodyBytes) }

// usualRoom is the room of a message's first try. It is small while the budget is far overdrawn, so that messages of
// many tables that all unpack to much are taken one at a time.
func (m *Memory) usualRoom(bodyBytes int) int64 {
	if m.Budget.Used() > m.Budget.Limit*5/4 {
		return smallRoom(bodyBytes)
	}
	return max(m.fullBatch(), smallRoom(0))
}

// tooHeavy is the reason to reject a message for which heavyRoom is too little.
func (m *Memory) tooHeavy() string {
	return fmt.Sprintf("it is past the limit of %d MiB for decoding one message; "+
		"send smaller messages, or raise --memory and replay", m.heavyRoom>>20)
}

// unchangedRoom bounds the values that a batch's updates left out as unchanged, and that its rows get from the table.
// Nothing in the messages tells their size. A batch that cannot be made smaller gets more.
func (m *Memory) unchangedRoom(b *batch) int64 {
	isOneSegment := b.segments != nil && b.segments.count == 1
	if b.canSplit() && !isOneSegment {
		return m.fullBatch()
	}
	return m.heavyRoom / 4
}

// tooManyUnchanged is the error for a batch that is past its unchangedRoom.
func (b *batch) tooManyUnchanged() error {
	if b.canSplit() {
		return b.split()
	}
	return fault.Permanentf("raise --memory to four times the size of those values, and send fewer updates in a message",
		"the updates of one message left out more than %d MiB of values as unchanged", b.unchangedRoom>>20)
}

// turn is one holder's place among the few who may do something at once. It is for one goroutine at a time.
type turn struct {
	// places has an element for each turn that is held.
	places chan struct{}
	held   bool
}

// take waits for a place, unless the turn has one.
func (t *turn) take(ctx context.Context) error {
	if t.held {
		return nil
	}
	select {
	case t.places <- struct{}{}:
		t.held = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end frees the turn's place, if it has one.
func (t *turn) end() {
	if t.held {
		t.held = false
		<-t.places
	}
}

// decodeMessage adds a message of a stream to the open batch. If it is heavy, it gets a batch of its own: reopen must
// then open a batch that begins with it.
func (d *decodeStage) decodeMessage(ctx context.Context, m *decode.Message, reopen func()) error {
	err := d.decodeUsual(ctx, m)
	if !errors.Is(err, decode.ErrNoRoom) {
		return err
	}
	if d.open.tally.delivered > 0 {
		if err := d.seal(ctx); err != nil {
			return err
		}
		reopen()
	}

	if err := d.becomeHeavy(ctx); err != nil {
		return err
	}
	rejected, err := d.memory.decodeHeavy(ctx, d.decoder, m)
	if rejected {
		d.open.heavy.end()
	}
	return err
}

// decodeHeavy gives a message all the room that one may have, and reports whether it had to reject it whole.
func (m *Memory) decodeHeavy(ctx context.Context, decoder *decode.Decoder, message *decode.Message) (rejected bool, err error) {
	message.Room = m.heavyRoom
	err = decoder.Decode(message)
	switch {
	case !errors.Is(err, decode.ErrNoRoom):
		return false, err
	case message.Form == decode.SectionForm:
		return false, m.decodeApart(ctx, decoder, message)
	}
	decoder.Reject(message, m.tooHeavy())
	return true, nil
}

// sectionFull is the reason to reject routed events that did not fit beside the earlier ones of their section.
const sectionFull = "it needs more memory than the events that were routed with it have left; replay it, or raise --memory and replay"

// decodeApart decodes a section that is too heavy entry by entry, so that one publisher's message takes no other's with it
// into the rejects. The entries must commit together, so they share the room of one heavy message.
func (m *Memory) decodeApart(ctx context.Context, decoder *decode.Decoder, section *decode.Message) error {
	limit := decoder.Weight() + m.heavyRoom
	return section.Entries(func(entry decode.Message) error {
		entry.Room = max(limit-decoder.Weight(), 1)
		err := decoder.Decode(&entry)
		if errors.Is(err, decode.ErrNoRoom) {
			decoder.Reject(&entry, sectionFull)
		} else if err != nil {
			return err
		}
		return ctx.Err()
	})
}

// decodeUsual gives a message the usual room. Only as many tables as there are cores do that at once with messages that
// may fill it, since the budget learns of the rows only afterwards.
func (d *decodeStage) decodeUsual(ctx context.Context, m *decode.Message) error {
	if !m.MayBeLarge() {
		m.Room = d.memory.usualRoom(len(m.Body))
		return d.decoder.Decode(m)
	}
	if err := d.large.take(ctx); err != nil {
		return err
	}
	defer d.large.end()
	m.Room = d.memory.usualRoom(len(m.Body))
	err := d.decoder.Decode(m)
	d.reportSize()
	return err
}

// becomeHeavy waits until the open batch is the replica's one heavy batch. It first lets the table's own batches commit,
// since a commit that hangs would otherwise keep the heavy messages of all other tables waiting.
func (d *decodeStage) becomeHeavy(ctx context.Context) error {
	if err := d.inFlight.drain(ctx); err != nil {
		return err
	}
	d.open.heavy.places = d.memory.heavy
	return d.open.heavy.take(ctx)
}

// isFull reports whether the open batch must take no further message.
func (d *decodeStage) isFull() bool {
	// A checkpoint between two parts of a segment would have postgres-source send it again after a restart.
	if d.postgres != nil && d.postgres.awaitsPart && !d.open.heavy.held {
		return false
	}
	if d.open.heavy.held || d.planner.split.ends(d.open) || d.open.segments.isFull() {
		return true
	}
	full := d.memory.fullBatch()
	return d.decoder.Size() >= full || d.decoder.Weight() >= 2*full
}
