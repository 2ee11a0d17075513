package bus

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// PoisonSubject gets a copy of each event that a service's handler could not take.
const PoisonSubject = "lakemill.poison"

// Handler takes the events of one kind. On makes one.
type Handler struct {
	kind   events.Kind
	handle message.NoPublishHandlerFunc
}

// On returns a handler that decodes each event of a kind as a T. An event that is no T goes to PoisonSubject.
func On[T any](kind events.Kind, handle func(subject string, event T)) Handler {
	decode := func(m *message.Message) error {
		var event T
		if err := json.Unmarshal(m.Payload, &event); err != nil {
			return err
		}
		handle(m.Metadata.Get(subjectKey), event)
		return nil
	}
	return Handler{kind: kind, handle: decode}
}

// follower is one call of Follow.
type follower struct {
	subjects []string
	handle   message.NoPublishHandlerFunc
}

// Follow gives each new event to the handler of its kind, until the context ends. Events can be
// missed while the bus is away, and can come twice, so a handler only wakes a worker that would look
// by itself sooner or later. All handlers of a connection take turns, so none may block.
func (b *Bus) Follow(ctx context.Context, handlers ...Handler) {
	var subjects []string
	byKind := map[events.Kind]message.NoPublishHandlerFunc{}
	for _, handler := range handlers {
		subjects = append(subjects, handler.kind.All())
		byKind[handler.kind] = handler.handle
	}

	// handling is held while a handler runs, so that Follow can wait for the last one.
	var handling sync.Mutex
	whileFollowing := func(m *message.Message) error {
		handling.Lock()
		defer handling.Unlock()
		if ctx.Err() != nil {
			return nil
		}
		kind, _ := events.ParseSubject(m.Metadata.Get(subjectKey))
		return byKind[kind](m)
	}

	leave := b.followers.join(ctx, follower{subjects, whileFollowing}, b.serveFollowers)
	<-ctx.Done()
	leave()
	handling.Lock()
	defer handling.Unlock()
}

// serveFollowers runs the connection's router, and starts it again if it fails.
func (b *Bus) serveFollowers(ctx context.Context) {
	notify.Every(ctx, requestTimeout, func() {
		err := b.routeEvents(ctx)
		if err != nil && ctx.Err() == nil {
			b.Log.Warn("cannot follow events", "error", fault.Describe(err))
		}
	})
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
	router.AddMiddleware(poison, retry.Middleware)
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
		err := fault.Guard(func() error { return f.handle(m) })
		if err != nil {
			b.Log.Warn("cannot take an event", "subject", subject, "error", err)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
