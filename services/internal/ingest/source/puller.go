package source

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	pullMessages = 4096
	pullBytes    = 2 << 20
	// A consumer with no filter makes pulls that are from leastFactor to mostFactor times as large.
	leastFactor = 2
	mostFactor  = 8
	// pullWait is how long the server holds a pull open for messages.
	pullWait = time.Second
	// lateStatuses is room in the inbox for the statuses of earlier pulls.
	lateStatuses = 8
)

// puller fetches from one of the server's consumers by JetStream's pull protocol. nats.go's own iterators would parse
// each message's metadata into new objects, and stall on a message that is larger than one pull.
type puller struct {
	conn   *nats.Conn
	stream string
	// api is the subject of pull requests without its last token, which is the consumer's name.
	api      string
	consumer string
	// limits has the bounds that the server puts on one pull.
	limits jetstream.ConsumerConfig
	// factor multiplies the messages and the bytes of a pull.
	factor int
	// reconnects is the connection's count when the consumer was made. A reconnect can swallow deliveries.
	reconnects uint64

	inbox   string
	replies chan *nats.Msg
	sub     *nats.Subscription

	// pulls counts the requests, and received the messages of all of them.
	pulls    int
	received uint64
	// nextIsLarge is set when the next message does not fit in a pull's bytes.
	nextIsLarge bool
	// pending is how many more messages the consumer had when it gave the last one.
	pending uint64
}

// wholeStreamFactor enlarges the pulls of a consumer with no filter. The server rests between two pulls, and few
// consumers can have most of the stream, so theirs can take more memory. Waking a table costs as much as decoding
// several messages, so the pulls also grow with the number of subscriptions, up to a sixteenth of the budget.
func wholeStreamFactor(subscriptions int, budget int64) int {
	const messagesPerWake = 128
	wanted := subscriptions * messagesPerWake / pullMessages
	affordable := int(budget / 16 / pullBytes)
	return max(min(wanted, affordable, mostFactor), leastFactor)
}

func newPuller(b *bus.Bus, consumer *jetstream.ConsumerInfo, factor int) (*puller, error) {
	p := &puller{
		conn:       b.Conn,
		stream:     consumer.Stream,
		api:        b.API("CONSUMER.MSG.NEXT." + consumer.Stream),
		consumer:   consumer.Name,
		limits:     consumer.Config,
		factor:     factor,
		reconnects: b.Conn.Stats().Reconnects,
		inbox:      b.Conn.NewInbox(),
		replies:    make(chan *nats.Msg, factor*pullMessages+lateStatuses),
	}
	var err error
	p.sub, err = b.Conn.ChanSubscribe(p.inbox+".*", p.replies)
	return p, err
}

func (p *puller) close() { _ = p.sub.Unsubscribe() }

// pullRequest is the body of a pull. Bytes is 0 for no limit.
type pullRequest struct {
	Batch   int           `json:"batch"`
	Bytes   int           `json:"max_bytes"`
	Expires time.Duration `json:"expires"`
}

// nextRequest returns the largest request that the server allows.
func (p *puller) nextRequest() pullRequest {
	request := pullRequest{Batch: p.factor * pullMessages, Bytes: p.factor * pullBytes, Expires: pullWait}
	if limit := p.limits.MaxRequestBatch; limit > 0 {
		request.Batch = min(request.Batch, limit)
	}
	if limit := p.limits.MaxRequestMaxBytes; limit > 0 {
		request.Bytes = min(request.Bytes, limit)
	}
	if limit := p.limits.MaxRequestExpires; limit > 0 {
		request.Expires = min(request.Expires, limit)
	}
	if p.nextIsLarge {
		request.Batch = 1
		request.Bytes = 0
		p.nextIsLarge = false
	}
	return request
}

// pull makes one request, and stages what comes of it. However it ends, what was staged is then delivered.
func (p *puller) pull(ctx context.Context, c *consumer) error {
	request := p.nextRequest()
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	p.pulls++
	// A status comes to the request's own reply subject, so one that is late cannot end the next pull.
	reply := p.inbox + "." + strconv.Itoa(p.pulls)
	if err := p.conn.PublishRequest(p.api+"."+p.consumer, reply, body); err != nil {
		return err
	}
	current := startPull(p, c, request, reply)
	defer current.stopTimers()
	receiveErr := current.receive(ctx)
	if err := current.deliver(); err != nil {
		return err
	}
	return receiveErr
}

// lost makes the error for a consumer that must be replaced. The user sees it only if the next ones fare no better.
func (p *puller) lost(why string) error {
	return fault.New(fault.Retryable, fmt.Errorf("cannot read the stream %s: %w: %s", p.stream, errLost, why),
		"check the connection to NATS, and that lakemill may publish to "+p.api+".*")
}
