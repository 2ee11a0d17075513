package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

// AskEach sends an empty request to an endpoint that all of a service's replicas answer, and returns their replies.
// If fewer than replicas give one within a few seconds, it returns those beside an error.
func AskEach[Reply any](ctx context.Context, b *Bus, service, subject string, replicas int) ([]Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answers, err := b.Conn.SubscribeSync(b.Conn.NewInbox())
	if err != nil {
		return nil, Explain(err)
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := b.Conn.PublishRequest(subject, answers.Subject, []byte("{}")); err != nil {
		return nil, Explain(err)
	}

	var replies []Reply
	var failures []error
	for answered := range replicas {
		answer, err := answers.NextMsgWithContext(ctx)
		if err != nil {
			failures = append(failures, fmt.Errorf("%w from %d of %d replicas of %s", ErrNoAnswer, replicas-answered, replicas, service))
			break
		}
		var reply Reply
		if err := b.decodeAnswer(ctx, answer, &reply); err != nil {
			failures = append(failures, fmt.Errorf("a replica of %s: %w", service, err))
			continue
		}
		replies = append(replies, reply)
	}
	return replies, errors.Join(failures...)
}

// decodeAnswer fetches the rest of an answer, and reads its JSON. An answer that is an error is returned as one.
func (b *Bus) decodeAnswer(ctx context.Context, answer *nats.Msg, reply any) error {
	body, err := b.receiveRest(ctx, answer.Header, answer.Data)
	if err != nil {
		return err
	}
	if answer.Header.Get(micro.ErrorHeader) != "" {
		return errors.New(string(body))
	}
	return json.Unmarshal(body, reply)
}
