package bus

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Store publishes messages in their order, and returns once their streams have stored them all. After an error any of
// them may be missing. The error has ErrFull in its chain if the bus has no room.
func (b *Bus) Store(ctx context.Context, messages []*nats.Msg) error {
	const atOnce = 256
	for some := range slices.Chunk(messages, atOnce) {
		if err := b.storeTogether(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bus) storeTogether(ctx context.Context, messages []*nats.Msg) error {
	// An acknowledgement that never comes is kept by its publisher, so each call has a publisher of its own.
	publisher, err := jetstream.New(b.Conn, jetstream.WithPublishAsyncTimeout(requestTimeout))
	if err != nil {
		return err
	}
	defer publisher.CleanupPublisher()

	var acks []jetstream.PubAckFuture
	for _, m := range messages {
		ack, err := publisher.PublishMsgAsync(m)
		if err != nil {
			return explainStore(m, err)
		}
		acks = append(acks, ack)
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return explainStore(ack.Msg(), err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func explainStore(m *nats.Msg, err error) error {
	if isOutOfRoom(err) {
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	return Explain(fmt.Errorf("cannot publish on %s: %w", m.Subject, err))
}
