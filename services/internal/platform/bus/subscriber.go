package bus

import (
	"context"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
)

// subscriber is watermill-nats' subscriber for one subscription on a connection that others use too.
//
// When its context ends, the library closes its channel without waiting for a NATS callback that is about to send
// on it, which can panic. So the library's context ends only once no callback can come that far. Each callback
// first unmarshals its message, and that is where they are counted and turned away.
type subscriber struct {
	library message.Subscriber

	mu       sync.Mutex
	admitted int
	closing  bool
}

func newSubscriber(conn *nats.Conn, logger watermill.LoggerAdapter) (*subscriber, error) {
	s := &subscriber{}
	config := wmnats.SubscriberSubscriptionConfig{Unmarshaler: s, JetStream: wmnats.JetStreamConfig{Disabled: true, AckAsync: true}}
	var err error
	s.library, err = wmnats.NewSubscriberWithNatsConn(conn, config, logger)
	return s, err
}

// Unmarshal implements wmnats.Unmarshaler.
func (s *subscriber) Unmarshal(in *nats.Msg) (*message.Message, error) {
	m, err := marshaler{}.Unmarshal(in)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return nil, errors.New("the subscription is ending")
	}
	s.admitted++
	return m, nil
}

// admitNoMore returns how many messages the library has sent, or is about to.
func (s *subscriber) admitNoMore() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	return s.admitted
}

// Subscribe implements message.Subscriber. The subscription ends with the context.
func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	subscribed, unsubscribe := context.WithCancel(context.WithoutCancel(ctx))
	from, err := s.library.Subscribe(subscribed, topic)
	if err != nil {
		unsubscribe()
		return nil, err
	}
	to := make(chan *message.Message)
	go func() {
		defer close(to)
		defer unsubscribe()
		received := forward(ctx, from, to)
		for range s.admitNoMore() - received {
			<-from
		}
	}()
	return to, nil
}

// forward passes messages on until the context ends, and returns how many it has received.
func forward(ctx context.Context, from <-chan *message.Message, to chan<- *message.Message) (received int) {
	for {
		select {
		case m := <-from:
			received++
			select {
			case to <- m:
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return received
		}
	}
}

// Close implements message.Subscriber. The library's own would drain the shared connection.
func (*subscriber) Close() error { return nil }
