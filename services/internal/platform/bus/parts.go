package bus

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// A request or a reply can be larger than one message: see events.RestHeader.

// Exchange sends a request and returns its reply, each of any size.
func (b *Bus) Exchange(ctx context.Context, subject string, body []byte) (*nats.Msg, error) {
	request := &nats.Msg{Subject: subject, Data: body, Header: nats.Header{}}
	_, withdraw, err := b.offerRest(request)
	if err != nil {
		return nil, err
	}
	defer withdraw()
	reply, err := b.Conn.RequestMsgWithContext(ctx, request)
	if err == nil {
		reply.Data, err = b.receiveRest(ctx, reply.Header, reply.Data)
	}
	return reply, err
}

// sendReply returns once the asker has fetched all of the reply, or has had a minute to.
func (b *Bus) sendReply(ctx context.Context, reply *nats.Msg) error {
	taken, withdraw, err := b.offerRest(reply)
	if err != nil {
		return err
	}
	defer withdraw()
	if err := b.Conn.PublishMsg(reply); err != nil || taken == nil {
		return err
	}
	select {
	case <-taken:
	case <-time.After(time.Minute):
	case <-ctx.Done():
	}
	return nil
}

// offerRest cuts a message down to what fits, and serves the rest until withdraw. taken is raised
// once all has been fetched, and is nil if the message fits as it is.
func (b *Bus) offerRest(m *nats.Msg) (taken notify.Signal, withdraw func(), err error) {
	const roomForHeaders, smallestPart = 4096, 1024
	part := max(int(b.Conn.MaxPayload())-roomForHeaders, smallestPart)
	if len(m.Data) <= part {
		return nil, func() {}, nil
	}
	rest := m.Data[part:]
	taken = notify.NewSignal()
	offer, err := b.Conn.Subscribe(b.Conn.NewInbox(), func(next *nats.Msg) {
		n := min(part, len(rest))
		_ = next.Respond(rest[:n]) // if this fails, the other side times out
		rest = rest[n:]
		if n == 0 {
			taken.Raise()
		}
	})
	if err != nil {
		return nil, nil, err
	}
	m.Data = m.Data[:part]
	m.Header.Set(events.RestHeader, offer.Subject)
	return taken, func() { _ = offer.Unsubscribe() }, nil
}

// receiveRest completes a body by fetching parts until an empty one comes.
func (b *Bus) receiveRest(ctx context.Context, header nats.Header, body []byte) ([]byte, error) {
	const largest = 1 << 30
	for subject := header.Get(events.RestHeader); subject != ""; {
		// Any other subject would let a client send requests with a service's permissions.
		if !strings.HasPrefix(subject, nats.InboxPrefix) || len(body) > largest {
			return nil, fmt.Errorf("%s must name an inbox, and a body may have 1 GiB", events.RestHeader)
		}
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		next, err := b.Conn.RequestWithContext(limited, subject, nil)
		cancel()
		if err != nil || len(next.Data) == 0 {
			return body, err
		}
		body = append(body, next.Data...)
	}
	return body, nil
}
