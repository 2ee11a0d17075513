package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

// Filter chooses what to subscribe to. Its zero value is every new event.
type Filter struct {
	// Table limits the events to one table's, and those of the job.
	Table string
	// Kinds limits their kinds.
	Kinds []events.Kind
	// FromStart begins with the oldest event that the bus still has. With a Name, that is only the first time.
	FromStart bool
	// Name, if set, makes the subscription resume after the last event that was handled under that name.
	// It is 1 to 64 of a-z, A-Z, 0-9, _ and -, and for one process at a time.
	Name string
}

// Event is one announcement.
type Event struct {
	Kind    events.Kind
	Subject string
	// Table is empty for an event of the job.
	Table events.Table
	// Body is the JSON of the type that package events has for the kind.
	Body json.RawMessage
	// Gap is set on a commit event if the commits just before it were never given, because the bus no
	// longer had them. `lakemill log` still lists them.
	Gap bool
}

func decode[T any](e Event, kind events.Kind) (body T, err error) {
	if e.Kind != kind {
		return body, fmt.Errorf("%s is no %s event", e.Subject, kind)
	}
	err = json.Unmarshal(e.Body, &body)
	return body, err
}

// Commit reads the body of a commit event.
func (e Event) Commit() (events.Commit, error) { return decode[events.Commit](e, events.KindCommit) }

// FileAdded reads the body of a file-added event.
func (e Event) FileAdded() (events.FileAdded, error) {
	return decode[events.FileAdded](e, events.KindFileAdded)
}

// Failure reads the body of a failure event.
func (e Event) Failure() (events.Failure, error) {
	return decode[events.Failure](e, events.KindFailure)
}

// Subscription gives events in the order of their announcement, across reconnects. A commit or a file
// that is announced twice is given once. It is for one goroutine.
type Subscription struct {
	consumer *eventConsumer
	bookmark *bookmark
	// given is the event that Next returned last, until it is Done.
	given *step
}

// Subscribe returns once no later event can be missed.
func (c *Client) Subscribe(ctx context.Context, filter Filter) (*Subscription, error) {
	subjects, err := filter.subjects()
	if err != nil {
		return nil, err
	}
	stream, err := c.js.Stream(ctx, events.EventStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("the bus has no stream %s; start lakemill with `lakemill up`", events.EventStream)
	}
	isDisabled := errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
	if isDisabled || errors.Is(err, nats.ErrNoResponders) {
		return nil, fmt.Errorf("JetStream does not answer: %w; if it is in another domain, name that with --nats-domain or NewInDomain", err)
	}
	if err != nil {
		return nil, err
	}
	b, err := openBookmark(ctx, c.js, filter, stream.CachedInfo())
	if err != nil {
		return nil, err
	}
	consumer, err := openConsumer(ctx, stream, subjects, b.cursor.Sequence)
	if err != nil {
		return nil, err
	}
	return &Subscription{consumer: consumer, bookmark: b}, nil
}

func (f Filter) subjects() (subjects []string, err error) {
	kinds := f.Kinds
	if len(kinds) == 0 {
		kinds = events.Announced()
	}
	for _, kind := range kinds {
		subject := kind.All()
		if !slices.Contains(events.Announced(), kind) {
			return nil, fmt.Errorf("lakemill announces no events of the kind %q", kind)
		} else if f.Table != "" && kind != events.KindJob {
			table, err := events.ParseTable(f.Table)
			if err != nil {
				return nil, err
			}
			subject = kind.Subject(table)
		}
		subjects = append(subjects, subject)
	}
	return slices.Compact(slices.Sorted(slices.Values(subjects))), nil
}

// Next first takes the event before as Done, and then waits for another.
func (s *Subscription) Next(ctx context.Context) (Event, error) {
	for {
		if err := s.Done(ctx); err != nil {
			return Event{}, err
		}
		m, err := s.consumer.next(ctx)
		if err != nil {
			return Event{}, err
		}
		metadata, err := m.Metadata()
		if err != nil {
			return Event{}, err
		}
		kind, table := events.ParseSubject(m.Subject())
		event := Event{Kind: kind, Subject: m.Subject(), Table: table, Body: m.Data()}
		s.given = s.bookmark.place(&event, metadata.Sequence.Stream)
		if !s.given.repeat {
			return event, nil
		}
	}
}

// Done records that the last event has been handled. A named subscription that ends before that is given
// the event again, so its handling must be safe to repeat.
func (s *Subscription) Done(ctx context.Context) error {
	if s.given == nil {
		return nil
	}
	err := s.bookmark.advance(ctx, s.given)
	if err == nil {
		s.given = nil
	}
	return err
}

// Close ends the subscription. It does not take the last event as Done.
func (s *Subscription) Close() { s.consumer.close() }
