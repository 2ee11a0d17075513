package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/wake"
)

// Event is something to announce.
type Event struct {
	Kind    events.Kind
	Subject string
	// ID is the same on a repeat.
	ID   string
	Body any
	// After, if set, is the stream sequence that the subject's last message must have.
	After *uint64
}

// ErrOvertaken means that someone else published on the subject first.
var ErrOvertaken = errors.New("another event came first")

// subjectKey carries a message's subject in Watermill's metadata.
const subjectKey = "lakemill-subject"

// marshaler maps Watermill's messages to plain NATS ones: the metadata are the headers, and the
// UUID is the id by which JetStream drops repeats.
type marshaler struct{}

func (marshaler) Marshal(topic string, m *message.Message) (*nats.Msg, error) {
	out := nats.NewMsg(topic)
	for name, value := range m.Metadata {
		out.Header.Set(name, value)
	}
	out.Header.Set(nats.MsgIdHdr, m.UUID)
	out.Data = m.Payload
	return out, nil
}

func (marshaler) Unmarshal(in *nats.Msg) (*message.Message, error) {
	m := message.NewMessage(in.Header.Get(nats.MsgIdHdr), in.Data)
	m.Metadata.Set(subjectKey, in.Subject)
	return m, nil
}

func (b *Bus) publisher(ctx context.Context, jetStream bool) (message.Publisher, error) {
	return wmnats.NewPublisherWithNatsConn(b.Conn, wmnats.PublisherPublishConfig{
		Marshaler: marshaler{}, SubjectCalculator: wmnats.DefaultSubjectCalculator,
		JetStream: wmnats.JetStreamConfig{Disabled: !jetStream, PublishOptions: []nats.PubOpt{nats.Context(ctx)}},
	}, nil)
}

// Publish returns once the event is stored.
func (b *Bus) Publish(ctx context.Context, event Event) error {
	body, err := json.Marshal(event.Body)
	if err != nil {
		return err
	}
	m := message.NewMessage(event.ID, body)
	m.Metadata = message.Metadata{
		"ce-specversion": "1.0", "ce-id": event.ID, "ce-type": event.Kind.Type(), "ce-source": "/lakemill", "ce-subject": event.Subject,
		"ce-time": time.Now().UTC().Format(time.RFC3339Nano), "ce-datacontenttype": "application/json",
	}
	if event.After != nil {
		m.Metadata.Set(nats.ExpectedLastSubjSeqHdr, strconv.FormatUint(*event.After, 10))
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	publisher, err := b.publisher(ctx, true)
	if err == nil {
		err = publisher.Publish(event.Subject, m)
	}
	// A cluster answers with the second code while another publish on the subject is in flight.
	if api, ok := errors.AsType[*nats.APIError](err); ok && (api.ErrorCode == nats.JSErrCodeStreamWrongLastSequence || api.ErrorCode == 10164) {
		return ErrOvertaken
	} else if err != nil {
		return Explain(fmt.Errorf("cannot publish on %s: %w", event.Subject, err))
	}
	return nil
}

// PoisonSubject gets a copy of each event that a service's handler could not take.
const PoisonSubject = "lakemill.poison"

// Follow calls handle with each new event on the subjects, through a Watermill router, until the
// context ends. Events can be missed while the bus is away, so a handler only wakes a worker that
// would look by itself sooner or later.
func (b *Bus) Follow(ctx context.Context, subjects []string, handle func(subject string, body []byte) error) error {
	config := jetstream.ConsumerConfig{
		Durable: "follow-" + rand.Text(), DeliverSubject: b.Conn.NewInbox(), FilterSubjects: subjects, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 256, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	}
	defer b.Stream(events.EventStream).Forget(config.Durable)
	logger := watermill.NewSlogLogger(slog.New(slog.DiscardHandler))
	// The subscription is a plain one on the consumer's delivery subject, so it outlives a consumer
	// that must be made again. Each message is still acknowledged by hand.
	subscriber, err := wmnats.NewSubscriberWithNatsConn(b.Conn, wmnats.SubscriberSubscriptionConfig{
		Unmarshaler: marshaler{}, JetStream: wmnats.JetStreamConfig{Disabled: true, AckAsync: true},
	}, logger)
	if err != nil {
		return err
	}
	poisoned, err := b.publisher(ctx, false)
	if err != nil {
		return err
	}
	poison, err := middleware.PoisonQueue(poisoned, PoisonSubject)
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{CloseTimeout: requestTimeout}, logger)
	if err != nil {
		return err
	}
	router.AddMiddleware(poison, middleware.Retry{MaxRetries: 2, InitialInterval: 10 * time.Millisecond}.Middleware, middleware.Recoverer)
	router.AddConsumerHandler("follow", config.DeliverSubject, sharedConnection{subscriber}, func(m *message.Message) error {
		err := handle(m.Metadata.Get(subjectKey), m.Payload)
		if err != nil {
			b.Log.Warn("cannot take an event", "subject", m.Metadata.Get(subjectKey), "error", err)
		}
		return err
	})
	ctx, cancel := context.WithCancel(ctx)
	kept := make(chan struct{})
	go func() {
		defer close(kept)
		for ok := true; ok; ok = wake.Sleep(ctx, requestTimeout) {
			attempt, cancel := context.WithTimeout(ctx, requestTimeout)
			_, _ = b.JS.CreateOrUpdatePushConsumer(attempt, events.EventStream, config)
			cancel()
		}
	}()
	defer func() { cancel(); <-kept }()
	return router.Run(ctx)
}

// sharedConnection keeps the router from closing the connection together with its subscriber, whose
// subscription ends with the context.
type sharedConnection struct{ message.Subscriber }

func (sharedConnection) Close() error { return nil }
