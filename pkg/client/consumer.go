package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

// eventConsumer gives the event stream's messages on some subjects, in order, within the limits of the server.
type eventConsumer struct {
	stream   jetstream.Stream
	consumer jetstream.Consumer
	messages jetstream.MessagesContext
	// subjects are literal, or end in ">".
	subjects []string
}

// openConsumer starts after a sequence.
func openConsumer(ctx context.Context, stream jetstream.Stream, subjects []string, after uint64) (*eventConsumer, error) {
	limits := stream.CachedInfo().Config
	config := jetstream.OrderedConsumerConfig{
		// A fixed start holds also if the consumer must be made again before its first event.
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   after + 1,
		// Until then, the consumer of a process that was killed counts against max_consumers.
		InactiveThreshold: time.Minute,
	}
	if limit := limits.ConsumerLimits.InactiveThreshold; limit > 0 {
		config.InactiveThreshold = min(config.InactiveThreshold, limit)
	}
	if len(subjects) == 1 || handlesSeveralFilters(limits.Metadata) {
		config.FilterSubjects = subjects
	}
	consumer, err := stream.OrderedConsumer(ctx, config)
	if errors.Is(err, jetstream.ErrMaximumConsumersLimit) {
		return nil, fmt.Errorf("cannot subscribe: %w; raise max_consumers of the stream %s or of the NATS account, or end other subscriptions",
			err, events.EventStream)
	}
	if err != nil {
		return nil, err
	}
	batch := jetstream.DefaultMaxMessages
	if limit := consumer.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		batch = min(batch, limit)
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(batch))
	return &eventConsumer{stream: stream, consumer: consumer, messages: messages, subjects: subjects}, err
}

// handlesSeveralFilters reads the metadata of a stream. Servers up to 2.12.3 can pass over messages of
// a consumer with several filters, and none of them has an API level above 2.
func handlesSeveralFilters(metadata map[string]string) bool {
	level, err := strconv.Atoi(metadata["_nats.level"])
	return err == nil && level > 2
}

// next drops what a consumer without filters delivers besides.
func (c *eventConsumer) next(ctx context.Context) (jetstream.Msg, error) {
	for {
		m, err := c.messages.Next(jetstream.NextContext(ctx))
		if err != nil || c.wants(m.Subject()) {
			return m, err
		}
	}
}

func (c *eventConsumer) wants(subject string) bool {
	return slices.ContainsFunc(c.subjects, func(filter string) bool {
		prefix, isOpen := strings.CutSuffix(filter, ">")
		return subject == filter || isOpen && strings.HasPrefix(subject, prefix)
	})
}

// close removes the consumer, to free its place under max_consumers. If that fails, the server does so later.
func (c *eventConsumer) close() {
	c.messages.Stop()
	if info := c.consumer.CachedInfo(); info != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = c.stream.DeleteConsumer(ctx, info.Name)
	}
}
