package send

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/ingest/once"
)

const (
	// pieceBytes is how much goes into one message, if the bus allows it.
	pieceBytes = 512 << 10
	// pieceHeaderRoom is what a piece's headers take of the bus's limit, beside the types.
	pieceHeaderRoom = 512
)

// cutter cuts one file into pieces, and sends them. Unlike client.Publisher it keeps broken text in its place, since a
// piece is a range of events.
type cutter struct {
	*backfill
	// skip is how many of the file's events the table has.
	skip   int64
	digest once.Digest
	// next is the piece whose events are in body. It may also cover events that were too large to send.
	next once.Piece
	body []byte
	// tooLarge counts those events.
	tooLarge int64
	// largest is the size of the largest body that the bus takes.
	largest int
}

// send sends a file from a position on, and records where it ends.
func (b *backfill) send(ctx context.Context, file source, at position) error {
	name := once.HashName(file.address)
	if at.events > 0 && b.ledger[at.key].Name != name {
		b.copies[file.name] = true
	}
	if at.whole {
		b.ends[file.address] = at.fileEnd
		b.files.advance(file.size)
		return nil
	}
	c := cutter{backfill: b, skip: at.events, largest: int(b.bus.Conn.MaxPayload()) - pieceHeaderRoom}
	c.next = once.Piece{File: at.key, Name: name, Run: b.runs[len(b.runs)-1], Starts: true, Alike: b.ledger.Alike(at.key)}
	reader := &b.files
	if len(b.runs) > 1 {
		reader = reader.silent()
	}
	if err := reader.readFile(ctx, file, func(event fileEvent) error { return c.add(ctx, event) }); err != nil {
		return err
	}
	if err := c.cut(ctx); err != nil {
		return err
	}
	b.ends[file.address] = fileEnd{key: at.key, events: c.next.From, digest: c.next.Before}
	return nil
}

func (c *cutter) add(ctx context.Context, event fileEvent) error {
	if event.first {
		if err := c.declare(ctx, event.Types); err != nil {
			return err
		}
	}
	if c.digest.Events < c.skip {
		c.digest.Add(event.JSON)
		if c.digest.Events == c.skip {
			c.next.From = c.skip
			c.next.Before = c.digest.String()
		}
		return nil
	}

	var flaw error
	switch {
	case len(event.JSON) >= c.largest:
		c.digest.Add(event.JSON)
		c.tooLarge++
		c.note(event, fmt.Errorf("%w: it has %d bytes, and the server takes %d", client.ErrTooLarge, len(event.JSON), c.largest))
		return nil
	case !c.files.raw && (!json.Valid(event.JSON) || !utf8.Valid(event.JSON)):
		flaw = client.ErrNotJSON
	}
	c.note(event, flaw)

	alone := c.files.raw || flaw != nil
	if alone || len(c.body)+len(event.JSON) >= min(pieceBytes, c.largest) {
		if err := c.cut(ctx); err != nil {
			return err
		}
	}
	c.digest.Add(event.JSON)
	if alone {
		return c.sendPiece(ctx, event.JSON)
	}
	c.body = append(c.body, event.JSON...)
	c.body = append(c.body, '\n')
	return nil
}

// note reports a flawed event in the first round only, since later rounds read the same events again.
func (c *cutter) note(event fileEvent, flaw error) {
	if len(c.runs) == 1 {
		_ = c.countFlaw(event, flaw) // it returns only an error that is no flaw
	}
}

// declare gives the file's types to the messages from here on.
func (c *cutter) declare(ctx context.Context, types map[string]string) error {
	header, marshalErr := json.Marshal(types)
	c.largest -= len(header)
	declareErr := c.publisher.Declare(ctx, types)
	return errors.Join(marshalErr, declareErr)
}

// cut sends the events that are in hand.
func (c *cutter) cut(ctx context.Context) error {
	if len(c.body) == 0 {
		return nil
	}
	body := c.body
	c.body = c.body[:0]
	return c.sendPiece(ctx, body)
}

func (c *cutter) sendPiece(ctx context.Context, body []byte) error {
	piece := c.next
	piece.To = c.digest.Events
	piece.After = c.digest.String()
	if err := c.publisher.SendWithHeader(ctx, body, once.Header, piece.String()); err != nil {
		return err
	}
	c.ledger.Add(piece)
	if len(c.runs) == 1 {
		c.passedOver += c.tooLarge
	}
	c.tooLarge = 0
	c.next.Starts = false
	c.next.Alike = ""
	c.next.From = piece.To
	c.next.Before = piece.After
	return nil
}
