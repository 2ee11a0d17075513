package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/retry"

	"github.com/lakemill/lakemill/events"
)

// Event is something to announce.
type Event struct {
	Kind    events.Kind
	Subject string
	// ID is the same each time that one event is published, so that the server and subscribers can drop repeats.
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

// publisher returns a Watermill publisher. With jetStream it waits until a stream has stored each message.
func (b *Bus) publisher(ctx context.Context, jetStream bool) (message.Publisher, error) {
	config := wmnats.PublisherPublishConfig{
		Marshaler:         marshaler{},
		SubjectCalculator: wmnats.DefaultSubjectCalculator,
		JetStream:         wmnats.JetStreamConfig{Disabled: !jetStream, PublishOptions: []nats.PubOpt{nats.Context(ctx)}},
	}
	return wmnats.NewPublisherWithNatsConn(b.Conn, config, nil)
}

// Publish returns once the event is stored. The error has ErrFull in its chain if the bus has no room for it.
func (b *Bus) Publish(ctx context.Context, event Event) error {
	m, err := event.message()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = b.publishWhenRoom(ctx, event, m)
	switch {
	case err == nil:
		return nil
	case errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence, errorCode(err) == codePublishInFlight:
		return ErrOvertaken
	case isOutOfRoom(err):
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	return Explain(fmt.Errorf("cannot publish on %s: %w", event.Subject, err))
}

// message is the event as a CloudEvent in binary mode: the attributes are headers, and the body is JSON.
func (e Event) message() (*message.Message, error) {
	body, err := json.Marshal(e.Body)
	if err != nil {
		return nil, err
	}
	m := message.NewMessage(e.ID, body)
	m.Metadata = message.Metadata{
		"ce-specversion":     "1.0",
		"ce-id":              e.ID,
		"ce-type":            e.Kind.Type(),
		"ce-source":          "/lakemill",
		"ce-subject":         e.Subject,
		"ce-time":            time.Now().UTC().Format(time.RFC3339Nano),
		"ce-datacontenttype": "application/json",
	}
	if e.After != nil {
		m.Metadata.Set(nats.ExpectedLastSubjSeqHdr, strconv.FormatUint(*e.After, 10))
	}
	return m, nil
}

// publishWhenRoom lets the announcement of a commit wait a little on a full bus, since the messages of
// that very commit are about to be purged. It asks often, because publishers want the same room.
func (b *Bus) publishWhenRoom(ctx context.Context, event Event, m *message.Message) error {
	publisher, err := b.publisher(ctx, true)
	if err != nil {
		return err
	}
	publish := func() error { return publisher.Publish(event.Subject, m) }
	if event.Kind != events.KindCommit && event.Kind != events.KindFileAdded {
		return publish()
	}
	policy := retry.Policy{Pause: 10 * time.Millisecond, MaxTime: 3 * time.Second, When: isOutOfRoom}
	return policy.Do(ctx, publish)
}
