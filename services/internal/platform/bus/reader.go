package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Reader reads a stream of events in order, with none missing, from a cursor that its owner keeps.
type Reader struct {
	stream  Stream
	filters []string
	cursor  uint64

	consumer jetstream.Consumer
	received uint64
}

// Reader starts after a sequence. It asks for nothing until Drain.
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

// Drain calls each with the messages that the stream has now. One that each refuses comes again
// with the next call.
func (r *Reader) Drain(ctx context.Context, each func(subject string, sequence uint64, body []byte) error) error {
	for retried := false; ; {
		more, err := r.fetch(ctx, each)
		if err == nil && !more {
			return nil
		}
		if err != nil {
			r.Close()
			// A consumer does not outlive a restart of its server, so one more try is due.
			if refusal, refused := errors.AsType[refusal](err); refused {
				return refusal.error
			} else if retried {
				return Explain(err)
			}
			retried = true
		}
	}
}

type refusal struct{ error }

func (r *Reader) fetch(ctx context.Context, each func(subject string, sequence uint64, body []byte) error) (more bool, err error) {
	if r.consumer == nil {
		if r.consumer, err = r.stream.consume(ctx, r.cursor, r.filters, false); err != nil {
			return false, err
		}
		r.received = 0
	}
	quick, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	info, err := r.consumer.Info(quick)
	if err != nil {
		return false, err
	}
	if info.Delivered.Consumer != r.received {
		return false, errSkipped
	}
	batch := 512
	if limit := info.Config.MaxRequestBatch; limit > 0 {
		batch = min(batch, limit)
	}
	// An empty fetch also keeps the consumer from being taken as abandoned.
	messages, err := r.consumer.FetchNoWait(batch)
	if err != nil {
		return false, err
	}
	count := 0
	for m := range messages.Messages() {
		meta, err := m.Metadata()
		if r.received++; err != nil || meta.Sequence.Consumer != r.received {
			return false, errSkipped
		}
		if matchesAny(r.filters, m.Subject()) {
			if err := each(m.Subject(), meta.Sequence.Stream, m.Data()); err != nil {
				return false, refusal{err}
			}
		}
		r.cursor, count = meta.Sequence.Stream, count+1
	}
	return count == batch, messages.Error()
}

var errSkipped = errors.New("events were lost on their way")
