package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// PoisonSubject gets a copy of each event that a service's handler could not take.
const PoisonSubject = "lakemill.poison"

// follower is one call of Follow.
type follower struct {
	subjects []string
	handle   func(subject string, body []byte) error
}

// Follow calls handle with each new event on the subjects, until the context ends. Events can be
// missed while the bus is away, and can come twice, so a handler only wakes a worker that would look
// by itself sooner or later. All handlers of a connection take turns, so none may block.
func (b *Bus) Follow(ctx context.Context, subjects []string, handle func(subject string, body []byte) error) error {
	// mu keeps handle from running after Follow has returned.
	var mu sync.Mutex
	whileFollowing := func(subject string, body []byte) error {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			return nil
		}
		return handle(subject, body)
	}
	leave := b.followers.join(ctx, follower{subjects, whileFollowing}, b.serveFollowers)
	<-ctx.Done()
	leave()
	mu.Lock()
	defer mu.Unlock()
	return nil
}

func (b *Bus) serveFollowers(ctx context.Context) {
	for ok := true; ok; ok = notify.Sleep(ctx, requestTimeout) {
		if err := b.routeEvents(ctx); err != nil && ctx.Err() == nil {
			b.Log.Warn("cannot follow events", "error", fault.Describe(err))
		}
	}
}

// routeEvents takes the events of one push consumer through a Watermill router to the followers.
func (b *Bus) routeEvents(ctx context.Context) error {
	logger := watermill.NewSlogLogger(slog.New(slog.DiscardHandler))
	// The subscription is a plain one on the consumer's delivery subject, so it outlives a consumer
	// that must be made again. Each message is still acknowledged by hand.
	subscriber, err := newSubscriber(b.Conn, logger)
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
	retry := middleware.Retry{MaxRetries: 2, InitialInterval: 10 * time.Millisecond}
	router.AddMiddleware(poison, retry.Middleware, middleware.Recoverer)
	consumer := &pushConsumer{stream: b.Stream(events.EventStream), inbox: b.Conn.NewInbox()}
	router.AddConsumerHandler("follow", consumer.inbox, subscriber, b.dispatch)

	var keeping sync.WaitGroup
	defer keeping.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keeping.Go(func() { b.keepConsumer(ctx, consumer) })
	return router.Run(ctx)
}

// dispatch gives an event to each follower that asked for its subject.
func (b *Bus) dispatch(m *message.Message) error {
	subject := m.Metadata.Get(subjectKey)
	var failures []error
	for _, f := range b.followers.list() {
		if !matchesAny(f.subjects, subject) {
			continue
		}
		if err := f.handle(subject, m.Payload); err != nil {
			b.Log.Warn("cannot take an event", "subject", subject, "error", err)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// keepConsumer makes the consumer again when it is lost, or when the followers want further subjects.
func (b *Bus) keepConsumer(ctx context.Context, consumer *pushConsumer) {
	defer consumer.close()
	wasRefused := false
	for ctx.Err() == nil {
		changed := b.followers.changed.Next()
		var subjects []string
		for _, f := range b.followers.list() {
			subjects = append(subjects, f.subjects...)
		}
		err := consumer.ensure(ctx, subjects)
		// A bus that is away, or has lost its streams, is reported by others.
		isRefused := errors.Is(err, ErrConsumerLimit) || errorCode(err) != 0 && !errors.Is(err, jetstream.ErrStreamNotFound)
		if isRefused && !wasRefused {
			b.Log.Warn("cannot follow events, so changes are noticed later", "error", fault.Describe(err))
		}
		wasRefused = isRefused
		select {
		case <-changed:
		case <-time.After(requestTimeout):
		case <-ctx.Done():
		}
	}
}

// pushConsumer delivers new messages to an inbox.
type pushConsumer struct {
	stream Stream
	inbox  string
	// name is "" until a consumer is made. subjects are those that it was made for.
	name     string
	subjects []string
}

// ensure sees to it that a consumer exists which delivers at least the subjects.
func (c *pushConsumer) ensure(ctx context.Context, subjects []string) error {
	if len(subjects) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	js := c.stream.bus.JS
	wantsMore := slices.ContainsFunc(subjects, func(subject string) bool { return !slices.Contains(c.subjects, subject) })
	if !wantsMore {
		_, err := js.PushConsumer(ctx, c.stream.Name, c.name)
		if err == nil {
			return nil
		}
		// A consumer whose server has left the cluster gives no answer at all, so the next call makes one.
		if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			c.subjects = nil
			return err
		}
	}
	name, err := c.create(ctx, subjects, true)
	if errors.Is(err, errSeveralFilters) {
		name, err = c.create(ctx, subjects, false)
	}
	if err != nil {
		return err
	}
	// The old consumer goes second, so that no event falls between the two.
	c.close()
	c.name = name
	c.subjects = subjects
	return nil
}

// create leaves max_ack_pending and inactive_threshold to the server, which knows its limits. By default
// it removes the consumer five seconds after this process has gone.
func (c *pushConsumer) create(ctx context.Context, subjects []string, allowSeveral bool) (name string, err error) {
	config := jetstream.ConsumerConfig{
		Name:           "follow-" + rand.Text(),
		DeliverSubject: c.inbox,
		DeliverPolicy:  jetstream.DeliverNewPolicy,
		AckPolicy:      jetstream.AckExplicitPolicy,
		MemoryStorage:  true,
		Replicas:       1,
	}
	if several := disjoint(subjects); allowSeveral && len(several) > 1 {
		config.FilterSubjects = several
	} else {
		config.FilterSubject = cover(subjects)
	}
	consumer, err := c.stream.bus.JS.CreatePushConsumer(ctx, c.stream.Name, config)
	if err != nil {
		return "", c.stream.explainNoConsumer(err)
	}
	if config.FilterSubjects != nil && !handlesSeveralFilters(consumer.CachedInfo().Config.Metadata) {
		c.stream.remove(ctx, config.Name)
		return "", errSeveralFilters
	}
	return config.Name, nil
}

func (c *pushConsumer) close() {
	if c.name != "" {
		c.stream.Forget(c.name)
	}
}
