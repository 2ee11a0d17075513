package source

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	// queueBytes is how much may wait for one table before it holds up its feed.
	queueBytes = 2 * pullBytes
	// Backlog is the cost of waiting messages from which their table is slower than its feed.
	Backlog = queueBytes / 3
)

// Message is one message of a stream.
type Message struct {
	*nats.Msg
	Sequence uint64
	// Nanos is when the stream stored it.
	Nanos int64
	// LastHole is the last sequence before this message that no consumer of the tap was given a message for.
	// A range that begins after it cannot hold a message that was passed over.
	LastHole uint64
}

// Point identifies the message.
func (m Message) Point() checkpoint.Point {
	return checkpoint.Point{Sequence: m.Sequence, Time: time.Unix(0, m.Nanos)}
}

// Before is the mark of all that the stream stored before the message.
func (m Message) Before() checkpoint.Point {
	return checkpoint.Point{Sequence: m.Sequence - 1, Time: time.Unix(0, m.Nanos-1)}
}

// cost is about what the message takes in memory.
func (m Message) cost() int64 { return int64(m.Size()) + 200 }

// Subscription is where one table's messages from one stream arrive: each once, in order, with none missing.
type Subscription struct {
	// Ready is raised when there is something to Take.
	Ready notify.Signal

	table  events.Table
	start  *checkpoint.Start
	budget *Budget
	// room is raised when the queue has been taken.
	room notify.Signal

	mu     sync.Mutex
	queue  []Message
	bytes  int64
	err    error
	closed bool
	// scanned is the mark up to which every message of a user's stream has been queued, and none was dropped unread.
	scanned checkpoint.Point

	// The rest belongs to the feed that the tap is in.

	// cursor is the sequence up to which every message has been queued, and anchor a message at or
	// before it that tells whether the stream is still the same.
	cursor uint64
	anchor checkpoint.Point
	// lastHole is Message.LastHole at the cursor.
	lastHole uint64
	staged   []Message
	// heldUp is how long the feed has waited for this tap since it last caught up.
	heldUp time.Duration
}

func newTap(table events.Table, start *checkpoint.Start, budget *Budget) *Subscription {
	return &Subscription{
		Ready: notify.NewSignal(), room: notify.NewSignal(), table: table, start: start, budget: budget,
		cursor: start.Unread(), anchor: start.StreamIdentity().Point, scanned: checkpoint.Point{Sequence: start.After, Time: start.Since},
	}
}

// Take returns the waiting messages, with their cost, which the caller gives back to the budget. spent
// is a slice to use again. After an error, which comes with the last messages, no more will come.
func (t *Subscription) Take(spent []Message) (messages []Message, cost int64, err error) {
	clear(spent)
	t.mu.Lock()
	defer t.mu.Unlock()
	messages, cost = t.queue, t.bytes
	t.queue, t.bytes = spent[:0], 0
	t.room.Raise()
	return messages, cost, t.err
}

// Close drops what is waiting, and takes the tap out of its feed.
func (t *Subscription) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.budget.Add(-t.bytes)
	t.queue, t.bytes, t.closed = nil, 0, true
	t.room.Raise()
}

func (t *Subscription) setScanned(mark checkpoint.Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil && mark.Sequence >= t.scanned.Sequence {
		t.scanned = mark
	}
}

func (t *Subscription) scannedMark() checkpoint.Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scanned
}

// Scanned is a mark on a user's stream up to which every message has been taken.
func (t *Subscription) Scanned() checkpoint.Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queue) > 0 {
		return t.queue[0].Before()
	}
	return t.scanned
}

func (t *Subscription) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = err
	}
	t.Ready.Raise()
}

// state reports whether the tap has ended, and whether its queue is full.
func (t *Subscription) state() (ended, full bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed || t.err != nil, t.bytes >= queueBytes
}

// deliver queues what the feed has staged.
func (t *Subscription) deliver() {
	var cost int64
	for _, m := range t.staged {
		cost += m.cost()
	}
	t.mu.Lock()
	if !t.closed && t.err == nil {
		t.queue, t.bytes = append(t.queue, t.staged...), t.bytes+cost
		t.budget.Add(cost)
	}
	t.mu.Unlock()
	clear(t.staged)
	t.staged = t.staged[:0]
	t.Ready.Raise()
}

// moveAnchor never moves back.
func (t *Subscription) moveAnchor(to checkpoint.Point) {
	if to.Sequence >= t.anchor.Sequence {
		t.anchor = to
	}
}
