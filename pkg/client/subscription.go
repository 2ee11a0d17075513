package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

// Filter chooses what to subscribe to. Its zero value is every new event.
type Filter struct {
	// Table limits the events to one table's, and those of the job.
	Table string
	// Kinds limits their kinds.
	Kinds []events.Kind
	// FromStart begins with the oldest event that the bus still has.
	FromStart bool
}

// Event is one announcement.
type Event struct {
	Kind    events.Kind
	Subject string
	// Table is empty for an event of the job.
	Table events.Table
	// Body is the JSON of the type that package events has for the kind.
	Body json.RawMessage
}

// Commit reads the body of a commit event.
func (e Event) Commit() (commit events.Commit, err error) {
	if e.Kind != events.KindCommit {
		return commit, fmt.Errorf("%s is no commit event", e.Subject)
	}
	err = json.Unmarshal(e.Body, &commit)
	return commit, err
}

// Subscription gives events in the order of their announcement, across reconnects. It is for one
// goroutine.
type Subscription struct{ messages jetstream.MessagesContext }

// Subscribe returns once no later event can be missed.
func (c *Client) Subscribe(ctx context.Context, filter Filter) (*Subscription, error) {
	config := jetstream.OrderedConsumerConfig{}
	kinds := filter.Kinds
	if len(kinds) == 0 {
		kinds = events.Announced()
	}
	for _, kind := range kinds {
		subject := kind.All()
		if filter.Table != "" && kind != events.KindJob {
			table, err := events.ParseTable(filter.Table)
			if err != nil {
				return nil, err
			}
			subject = kind.Subject(table)
		}
		config.FilterSubjects = append(config.FilterSubjects, subject)
	}
	stream, err := c.js.Stream(ctx, events.EventStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("the bus has no stream %s; start lakemill with `lakemill up`", events.EventStream)
	} else if err != nil {
		return nil, err
	}
	// A fixed start holds also if the consumer must be made again before its first event.
	if !filter.FromStart {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, stream.CachedInfo().State.LastSeq+1
	}
	consumer, err := stream.OrderedConsumer(ctx, config)
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages()
	return &Subscription{messages}, err
}

// Next waits for an event.
func (s *Subscription) Next(ctx context.Context) (Event, error) {
	m, err := s.messages.Next(jetstream.NextContext(ctx))
	if err != nil {
		return Event{}, err
	}
	kind, table := events.ParseSubject(m.Subject())
	return Event{Kind: kind, Subject: m.Subject(), Table: table, Body: m.Data()}, nil
}

// Close ends the subscription.
func (s *Subscription) Close() { s.messages.Stop() }
