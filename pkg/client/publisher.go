package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

const (
	// packBytes is how much goes into one message. The bus does far more per message than per byte.
	packBytes = 512 << 10
	// ackTimeout is how long one try waits for its acknowledgement.
	ackTimeout = 5 * time.Second
	// retryFor stays well inside the two minutes in which JetStream knows a repeated message by its id.
	retryFor = 30 * time.Second
	// headerRoom is what a message's headers need of the server's limit.
	headerRoom = 128
)

var (
	// ErrNotJSON is returned for an event that was taken all the same. It becomes one of the table's rejects.
	ErrNotJSON = errors.New("not JSON")
	// ErrTooLarge is returned for an event that no message can hold. It was not taken.
	ErrTooLarge = errors.New("too large for a message")
)

// Publisher packs one table's events into messages, and sends them in order. A message whose
// acknowledgement is lost is sent again under the same id, so no event is stored twice. A Publisher
// is for one goroutine.
//
// Text that is not JSON goes into other messages, so that it cannot be read together with its neighbours. It is sent
// after the events that were taken around it, since the place of a reject among the rows makes no difference.
type Publisher struct {
	client *Client
	table  events.Table
	// pack is the next message, and id its id once it has been tried.
	pack   []byte
	id     string
	packed int64
	stored int64
	// broken is the text that is not JSON, which goes into other messages.
	broken brokenTexts
	// types is the header that the next messages get, or "".
	types string
	// once, if set, gives the messages ids that are the same in every process. messages counts them.
	once     string
	messages int
}

// Publisher returns a publisher for a table, which its first event creates.
func (c *Client) Publisher(name string) (*Publisher, error) {
	table, err := events.ParseTable(name)
	return &Publisher{client: c, table: table}, err
}

// Publish sends events, each a JSON object, and returns once JetStream has them all.
func (c *Client) Publish(ctx context.Context, table string, all ...[]byte) error {
	return c.PublishOnce(ctx, table, "", all...)
}

// PublishOnce is Publish that is safe to repeat after an error or a crash. Of calls with the same table,
// id and events, JetStream stores each event once, within the stream's duplicate window of two minutes.
func (c *Client) PublishOnce(ctx context.Context, table, id string, all ...[]byte) error {
	p, err := c.Publisher(table)
	if err != nil {
		return err
	}
	p.once = id
	var notJSON error
	for i, event := range all {
		err := p.Add(ctx, event)
		if errors.Is(err, ErrNotJSON) {
			notJSON = fmt.Errorf("event %d: %w", i+1, err)
		} else if err != nil {
			return errors.Join(err, notJSON)
		}
	}
	err = p.Sync(ctx)
	return errors.Join(err, notJSON)
}

// Stored counts the events that JetStream has acknowledged.
func (p *Publisher) Stored() int64 { return p.stored }

// Declare gives the types of new columns for the events that follow, by dotted name. They are spelled
// as in the setting lakemill.column.<path>.
func (p *Publisher) Declare(ctx context.Context, types map[string]string) error {
	header := ""
	if len(types) > 0 {
		text, err := json.Marshal(types)
		if err != nil {
			return err
		}
		header = string(text)
	}
	if header == p.types {
		return nil
	}
	// The events that were taken so far go under the header that they were taken with.
	if err := p.Sync(ctx); err != nil {
		return err
	}
	p.types = header
	return nil
}

// Add takes an event, and blocks while a full message is sent. After any error but ErrNotJSON the
// event was not taken, and the call can be repeated.
func (p *Publisher) Add(ctx context.Context, event []byte) error {
	limit, err := p.limitFor(event)
	if err != nil {
		return err
	}
	full := p.broken.count >= mostBroken || len(p.pack)+p.broken.bytes+len(event) >= min(packBytes, limit)
	if p.id != "" || full {
		if err := p.Sync(ctx); err != nil {
			return err
		}
	}
	if !json.Valid(event) || !utf8.Valid(event) {
		p.addBroken(event)
		return ErrNotJSON
	}
	p.pack = append(p.pack, event...)
	p.pack = append(p.pack, '\n')
	p.packed++
	return nil
}

// Send sends a body as it is, in a message of its own, after the events that were taken. It is for tables that read another
// format than JSON. After an error the message may be stored all the same.
func (p *Publisher) Send(ctx context.Context, body []byte) error {
	return p.SendWithHeader(ctx, body, "", "")
}

// SendWithHeader is Send with one further header, unless its name is "".
func (p *Publisher) SendWithHeader(ctx context.Context, body []byte, name, value string) error {
	if _, err := p.limitFor(body); err != nil {
		return err
	}
	if err := p.Sync(ctx); err != nil {
		return err
	}
	message := p.newMessage(p.nextID(), body)
	if name != "" {
		message.Header.Set(name, value)
	}
	if err := p.send(ctx, message); err != nil {
		return err
	}
	p.stored++
	return nil
}

// limitFor returns the size that a body must stay below, and ErrTooLarge if the text alone does not.
func (p *Publisher) limitFor(text []byte) (int, error) {
	limit := int(p.client.conn.MaxPayload()) - headerRoom - len(p.types)
	if len(text) >= limit {
		return 0, fmt.Errorf("%w: it has %d bytes, and the server takes %d", ErrTooLarge, len(text), p.client.conn.MaxPayload())
	}
	return limit, nil
}

// Sync returns once JetStream has every event that was taken. After an error it can be repeated.
func (p *Publisher) Sync(ctx context.Context) error {
	if err := p.sendPack(ctx); err != nil {
		return err
	}
	return p.sendBroken(ctx)
}

func (p *Publisher) sendPack(ctx context.Context) error {
	if p.packed == 0 {
		return nil
	}
	if p.id == "" {
		p.id = p.nextID()
	}
	if err := p.send(ctx, p.newMessage(p.id, p.pack)); err != nil {
		return err
	}
	p.stored += p.packed
	p.pack = p.pack[:0]
	p.packed = 0
	p.id = ""
	return nil
}

func (p *Publisher) newMessage(id string, body []byte) *nats.Msg {
	message := &nats.Msg{Subject: events.KindIngest.Subject(p.table), Data: body, Header: nats.Header{}}
	message.Header.Set(jetstream.MsgIDHeader, id)
	if p.types != "" {
		message.Header.Set(events.TypesHeader, p.types)
	}
	return message
}

func (p *Publisher) nextID() string {
	if p.once == "" {
		return rand.Text()
	}
	id := events.MessageID(p.table, fmt.Sprint(p.messages, " ", p.once))
	p.messages++
	return id
}

// send repeats a message under its id, for as long as its error is worth retrying.
func (p *Publisher) send(ctx context.Context, message *nats.Msg) error {
	began := time.Now()
	for {
		attempt, cancel := context.WithTimeout(ctx, ackTimeout)
		_, err := p.client.js.PublishMsg(attempt, message, jetstream.WithRetryAttempts(0))
		cancel()
		if err == nil {
			return nil
		}
		patience, reason := explain(err)
		if time.Since(began) >= patience {
			return fmt.Errorf("cannot publish to %s: %w; %s", p.table, err, reason)
		}
		if err := p.client.wait(ctx, reason); err != nil {
			return err
		}
	}
}

// explain says for how long an error is worth retrying, and what it means.
func explain(err error) (time.Duration, string) {
	const (
		accountFull    = 10002
		outOfResources = 10023
		storeFailed    = 10077
	)
	api, isAPI := errors.AsType[*jetstream.APIError](err)
	switch {
	case isAPI && (api.ErrorCode == storeFailed || api.ErrorCode == outOfResources || api.ErrorCode == accountFull):
		// The writer makes room within seconds, if the table is moving.
		return retryFor / 6, "the ingest stream is full; `lakemill status` shows the limit, and which table holds it"
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return retryFor / 3, "the bus has no ingest stream; start lakemill with `lakemill up`"
	case errors.Is(err, nats.ErrConnectionClosed), isAPI && api.Code == 400:
		return 0, "check the connection and the stream's limits"
	}
	return retryFor, "the bus does not answer; `lakemill status` shows whether it takes writes"
}
