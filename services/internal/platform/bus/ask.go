package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// ErrNoAnswer means that no replica of the service answered.
var ErrNoAnswer = errors.New("no answer")

// Request sends a request as JSON, and returns the reply's bytes. Without a deadline in the context
// it waits a few seconds. service names who should answer, for the error.
func (b *Bus) Request(ctx context.Context, service, subject string, request any) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	reply, err := b.Exchange(ctx, subject, body)
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, context.DeadlineExceeded):
		return nil, fault.New(fault.Retryable, fmt.Errorf("%w from %s", ErrNoAnswer, service), "start it with `lakemill up`, or by itself")
	case err != nil:
		return nil, Explain(fmt.Errorf("cannot ask %s: %w", service, err))
	case reply.Header.Get(micro.ErrorHeader) != "":
		var class fault.Class
		_, _ = fmt.Sscan(reply.Header.Get(classHeader), &class)
		return nil, fault.New(class, errors.New(string(reply.Data)), reply.Header.Get(hintHeader))
	}
	return reply.Data, nil
}

// Ask is Request with a reply in JSON.
func Ask[Reply any](ctx context.Context, b *Bus, service, subject string, request any) (reply Reply, err error) {
	body, err := b.Request(ctx, service, subject, request)
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}

// Replicas counts the replicas of each service that answer within a moment.
func (b *Bus) Replicas(ctx context.Context) (map[string]int, error) {
	answers, err := b.Conn.SubscribeSync(b.Conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := b.Conn.PublishRequest(micro.APIPrefix+".PING", answers.Subject, nil); err != nil {
		return nil, err
	}
	replicas := map[string]int{}
	for wait := time.Second; ctx.Err() == nil; wait = 200 * time.Millisecond {
		answer, err := answers.NextMsg(wait)
		if err != nil {
			break
		}
		var ping micro.Ping
		err = json.Unmarshal(answer.Data, &ping)
		if err == nil && ping.Metadata["product"] == "lakemill" {
			replicas[ping.Name]++
		}
	}
	return replicas, nil
}
