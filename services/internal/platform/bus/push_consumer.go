package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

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
