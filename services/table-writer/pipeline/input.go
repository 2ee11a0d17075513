package pipeline

import (
	"context"
	"slices"
	"sync"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// subscription is what the source stage needs of a source.Subscription.
type subscription interface {
	Take(spent []source.Message) (messages []source.Message, cost int64, err error)
	Scanned() checkpoint.Point
	Behind() bool
	Close()
}

// input is one stream that a run reads.
type input struct {
	start        *checkpoint.Start
	subscription subscription
	// folder is nil unless the input is the ingest stream of shard 0 of several.
	folder *checkpoint.Folder
	// ready is raised when the subscription has something to take.
	ready notify.Signal
	// spent is the slice of the last Take, which the next one uses again.
	spent []source.Message

	// position is the last message that went into a batch, or else where reading began.
	position uint64
	// fetched is the last message that came from the subscription. It is past position if the run ended before that
	// message went into a batch.
	fetched uint64
	// scanned is the sequence up to which the warehouse says that the stream has nothing more for the table.
	scanned uint64
}

func newInput(start *checkpoint.Start) *input {
	return &input{start: start, position: start.Unread(), fetched: start.Unread(), scanned: start.After}
}

// subscribe begins the delivery of an input's messages.
func (p *Pipeline) subscribe(start *checkpoint.Start) (subscription, notify.Signal) {
	sub := p.shared.Reader.Subscribe(p.table.Name, start)
	return sub, sub.Ready
}

// inputQueue tells the source stage which of its inputs has messages, for any number of inputs. Only the inputs pass
// through it. Their messages wait in the subscriptions, which are bounded, and are taken many at a time.
type inputQueue struct {
	// ready gives each input that has something to take.
	ready chan *input
	// postponed are the inputs that came from ready while a batch of another stream was open, oldest first.
	postponed []*input

	stop       context.CancelFunc
	forwarders sync.WaitGroup
}

// newInputQueue starts a goroutine for each input, which close ends.
func newInputQueue(inputs []*input) *inputQueue {
	ctx, stop := context.WithCancel(context.Background())
	q := &inputQueue{ready: make(chan *input), stop: stop}
	for _, in := range inputs {
		q.forwarders.Go(func() { q.forward(ctx, in) })
	}
	return q
}

func (q *inputQueue) forward(ctx context.Context, in *input) {
	for {
		select {
		case <-in.ready:
		case <-ctx.Done():
			return
		}
		select {
		case q.ready <- in:
		case <-ctx.Done():
			return
		}
	}
}

func (q *inputQueue) close() {
	q.stop()
	q.forwarders.Wait()
}

// postpone keeps an input for nextPostponed.
func (q *inputQueue) postpone(in *input) {
	if !slices.Contains(q.postponed, in) {
		q.postponed = append(q.postponed, in)
	}
}

// nextPostponed removes and returns the input that has waited longest, or nil.
func (q *inputQueue) nextPostponed() *input {
	if len(q.postponed) == 0 {
		return nil
	}
	in := q.postponed[0]
	q.postponed = slices.Delete(q.postponed, 0, 1)
	return in
}
