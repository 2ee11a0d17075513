package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// readerBatch is how many messages a Reader asks for at once, unless the server allows fewer.
	readerBatch = 512
	// readerInfoTimeout is short, because a consumer whose server has left the cluster gives no answer at all.
	readerInfoTimeout = 2 * time.Second
)

var errSkipped = errors.New("events were lost on their way")

// Reader reads a stream of events in order, with none missing, from a cursor that its owner keeps.
// It acknowledges nothing. If its consumer's deliveries skip, it makes a new one at the cursor.
type Reader struct {
	stream  Stream
	filters []string
	// cursor is the sequence of the last message that was read.
	cursor uint64

	// consumer is nil until it is needed. received counts the messages that have come from it.
	consumer jetstream.Consumer
	received uint64
}

// Delivered is a message that a Reader has read.
type Delivered struct {
	Subject  string
	Sequence uint64
	// Time is when the stream stored the message.
	Time time.Time
	Body []byte
}

// Reader returns a reader that starts after a sequence. It asks the server for nothing until Drain.
func (s Stream) Reader(after uint64, filters ...string) *Reader {
	return &Reader{stream: s, filters: filters, cursor: after}
}

// Close removes the consumer. The reader can still be used.
func (r *Reader) Close() {
	if r.consumer != nil {
		r.stream.Forget(r.consumer.CachedInfo().Name)
	}
	r.consumer = nil
}

// Drain calls each with the unread messages that the stream has now.
func (r *Reader) Drain(ctx context.Context, each func(Delivered)) error {
	err := r.drainConsumer(ctx, each)
	if err != nil {
		// A consumer does not outlive a restart of its server, so a new one gets one try.
		err = r.drainConsumer(ctx, each)
	}
	if err != nil {
		return Explain(err)
	}
	return nil
}

// drainConsumer drops the consumer if it fails.
func (r *Reader) drainConsumer(ctx context.Context, each func(Delivered)) error {
	for {
		more, err := r.fetch(ctx, each)
		if err != nil {
			r.Close()
			return err
		}
		if !more {
			return nil
		}
	}
}

func (r *Reader) fetch(ctx context.Context, each func(Delivered)) (more bool, err error) {
	batch, err := r.checkConsumer(ctx)
	if err != nil {
		return false, err
	}
	// An empty fetch also keeps the consumer from being taken as abandoned.
	messages, err := r.consumer.FetchNoWait(batch)
	if err != nil {
		return false, err
	}
	count := 0
	for m := range messages.Messages() {
		count++
		r.received++
		meta, err := m.Metadata()
		if err != nil || meta.Sequence.Consumer != r.received {
			return false, errSkipped
		}
		if matchesAny(r.filters, m.Subject()) {
			each(Delivered{Subject: m.Subject(), Sequence: meta.Sequence.Stream, Time: meta.Timestamp, Body: m.Data()})
		}
		r.cursor = meta.Sequence.Stream
	}
	return count == batch, messages.Error()
}

// checkConsumer makes the consumer if there is none, and confirms that all which it has sent has arrived.
// It returns how many messages one fetch may ask for.
func (r *Reader) checkConsumer(ctx context.Context) (batch int, err error) {
	if r.consumer == nil {
		r.consumer, err = r.stream.consume(ctx, r.cursor, r.filters, false)
		if err != nil {
			return 0, err
		}
		r.received = 0
	}
	ctx, cancel := context.WithTimeout(ctx, readerInfoTimeout)
	defer cancel()
	info, err := r.consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	if info.Delivered.Consumer != r.received {
		return 0, errSkipped
	}
	if limit := info.Config.MaxRequestBatch; limit > 0 {
		return min(readerBatch, limit), nil
	}
	return readerBatch, nil
}
