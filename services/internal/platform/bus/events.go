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

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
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

// Publish returns once the event is stored. The error has ErrFull in its chain if the bus has no room for it.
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
		err = publishWhenRoom(ctx, publisher, event, m)
	}
	if isOutOfRoom(err) {
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	// A cluster answers with the second code while another publish on the subject is in flight.
	if api, ok := errors.AsType[*nats.APIError](err); ok && (api.ErrorCode == nats.JSErrCodeStreamWrongLastSequence || api.ErrorCode == 10164) {
		return ErrOvertaken
	} else if err != nil {
		return Explain(fmt.Errorf("cannot publish on %s: %w", event.Subject, err))
	}
	return nil
}

// publishWhenRoom lets the announcement of a commit wait a little on a full bus, since the messages of
// that very commit are about to be purged. It asks often, because publishers want the same room.
func publishWhenRoom(ctx context.Context, publisher message.Publisher, event Event, m *message.Message) error {
	const patience, pause = 3 * time.Second, 10 * time.Millisecond
	mayWait := event.Kind == events.KindCommit || event.Kind == events.KindFileAdded
	for began := time.Now(); ; {
		err := publisher.Publish(event.Subject, m)
		if !mayWait || !isOutOfRoom(err) || time.Since(began) > patience || !notify.Sleep(ctx, pause) {
			return err
		}
	}
}
