package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// ErrConsumerLimit means that a stream has as many consumers as its own or its account's max_consumers allows.
var ErrConsumerLimit = errors.New("max_consumers is reached")

// abandonedAfter is how long the server keeps a consumer that nobody reads.
const abandonedAfter = 30 * time.Second

// Consume makes a pull consumer that starts after a sequence and takes no acknowledgements. The
// server removes it once it is left alone.
//
// The consumer delivers at least the messages that match the filters, and the caller drops the rest.
// The filters may overlap or repeat. The returned Config has the filters that were used, and the limits
// that the server puts on a pull.
func (s Stream) Consume(ctx context.Context, after uint64, filters []string) (*jetstream.ConsumerInfo, error) {
	consumer, err := s.consume(ctx, after, filters, false)
	if err != nil {
		return nil, err
	}
	return consumer.CachedInfo(), nil
}

// consume is Consume with the choice of leaving out the bodies. A single filter is used as it is.
func (s Stream) consume(ctx context.Context, after uint64, filters []string, headersOnly bool) (jetstream.Consumer, error) {
	config := consumerAfter(after)
	config.HeadersOnly = headersOnly
	if several := disjoint(filters); len(several) > 1 {
		consumer, err := s.createWithSeveral(ctx, config, several)
		if !errors.Is(err, errSeveralFilters) {
			return consumer, err
		}
	}
	if one := cover(filters); one != ">" {
		config.FilterSubject = one
	}
	return s.create(ctx, config)
}

func consumerAfter(after uint64) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       after + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: abandonedAfter,
	}
}

var errSeveralFilters = errors.New("the server is not known to handle several filters")

// createWithSeveral makes a consumer with filters that do not overlap, or returns errSeveralFilters.
func (s Stream) createWithSeveral(ctx context.Context, config jetstream.ConsumerConfig, filters []string) (jetstream.Consumer, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return nil, err
	}
	if !handlesSeveralFilters(info.Config.Metadata) {
		return nil, errSeveralFilters
	}
	config.FilterSubjects = filters
	consumer, err := s.create(ctx, config)
	if err != nil {
		return nil, err
	}
	// While a cluster is being upgraded, the consumer can be on an older server than the stream's leader.
	if made := consumer.CachedInfo(); !handlesSeveralFilters(made.Config.Metadata) {
		s.remove(ctx, made.Name)
		return nil, errSeveralFilters
	}
	return consumer, nil
}

// create makes the consumer under a new name.
func (s Stream) create(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The name is short, since it comes with every message.
	config.Name = "lakemill-" + rand.Text()[:10]
	consumer, err := s.bus.JS.CreateConsumer(ctx, s.Name, config)
	if errorCode(err) == codeInactiveThreshold {
		// A consumer that names no threshold gets that of the stream's consumer_limits.
		config.InactiveThreshold = 0
		consumer, err = s.bus.JS.CreateConsumer(ctx, s.Name, config)
	}
	if err != nil {
		return nil, s.explainNoConsumer(err)
	}
	return consumer, nil
}

func (s Stream) explainNoConsumer(err error) error {
	if errors.Is(err, jetstream.ErrMaximumConsumersLimit) {
		return fault.New(fault.Retryable, fmt.Errorf("cannot make a consumer on the stream %s: %w", s.Name, ErrConsumerLimit),
			"raise max_consumers of the stream or of the NATS account, or remove consumers that are not in use")
	}
	return Explain(fmt.Errorf("cannot make a consumer on the stream %s: %w", s.Name, err))
}

// Forget asks for a consumer's removal, without waiting for it.
func (s Stream) Forget(consumer string) {
	_ = s.bus.Conn.PublishRequest(s.bus.API("CONSUMER.DELETE."+s.Name+"."+consumer), s.bus.Conn.NewInbox(), nil)
}

// remove waits for a consumer's removal, so that the next one can have its place under max_consumers.
// If that fails, the server removes the consumer later.
func (s Stream) remove(ctx context.Context, consumer string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.bus.JS.DeleteConsumer(ctx, s.Name, consumer)
}

// Count returns how many messages after a sequence match any of the filters. It holds one consumer at a time.
func (s Stream) Count(ctx context.Context, after uint64, filters []string) (uint64, error) {
	filters = withoutCovered(filters)
	if len(filters) > 1 && slices.Equal(filters, disjoint(filters)) {
		consumer, err := s.createWithSeveral(ctx, consumerAfter(after), filters)
		if err == nil {
			return s.takePending(ctx, consumer), nil
		}
		if !errors.Is(err, errSeveralFilters) {
			return 0, err
		}
	}
	var total uint64
	for i, filter := range filters {
		var shared []string
		for _, earlier := range filters[:i] {
			if subject.Overlap(earlier, filter) {
				shared = append(shared, intersection(earlier, filter))
			}
		}
		counted, err := s.Count(ctx, after, shared)
		if err != nil {
			return 0, err
		}
		consumer, err := s.consume(ctx, after, []string{filter}, false)
		if err != nil {
			return 0, err
		}
		// The stream can lose messages between the two counts.
		total += max(s.takePending(ctx, consumer), counted) - counted
	}
	return total, nil
}

// takePending removes a new consumer, and returns how many messages it had before it.
func (s Stream) takePending(ctx context.Context, consumer jetstream.Consumer) uint64 {
	info := consumer.CachedInfo()
	s.remove(ctx, info.Name)
	return info.NumPending
}
