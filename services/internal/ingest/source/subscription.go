package source

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	// queueBytes is how much may wait for one table before it holds up its consumer.
	queueBytes = 2 * pullBytes
	// Backlog is the cost of waiting messages from which a table counts as slower than its consumer.
	Backlog = queueBytes / 3
)

// Subscription is the bounded queue in which one table's messages from one stream arrive: each once, in order,
// with none missing. A consumer's goroutine fills it, and the table's goroutine takes from it.
type Subscription struct {
	// Ready is raised when there is something to Take.
	Ready notify.Signal

	table  events.Table
	start  *checkpoint.Start
	budget *Budget
	// room is raised when the queue has been taken.
	room notify.Signal
	// consumer is the one that the subscription is in, or nil before it has joined one.
	consumer atomic.Pointer[consumer]

	// mu guards the five fields below it.
	mu     sync.Mutex
	queue  []Message
	bytes  int64
	err    error
	closed bool
	// scanned is the point up to which every message of a user's stream has been queued, and none was dropped unread.
	scanned checkpoint.Point

	// The remaining fields belong to the goroutine of the consumer that the subscription is in.

	// cursor is the sequence up to which every message has been queued.
	cursor uint64
	// anchor is the furthest point of the stream that the subscription or its start relies on. If the stream
	// loses that point, its sequences mean other messages, and the table must find its start again.
	anchor checkpoint.Point
	// lastHole is Message.LastHole at the cursor.
	lastHole uint64
	// staged are the messages that the consumer has received and not yet queued.
	staged []Message
	// heldUp is how long the consumer has waited for room in the queue since it last caught up.
	heldUp time.Duration
}

func newSubscription(table events.Table, start *checkpoint.Start, budget *Budget) *Subscription {
	return &Subscription{
		Ready:   notify.NewSignal(),
		table:   table,
		start:   start,
		budget:  budget,
		room:    notify.NewSignal(),
		scanned: checkpoint.Point{Sequence: start.After, Time: start.Since},
		cursor:  start.Unread(),
		anchor:  start.StreamIdentity().Point,
	}
}

// Take returns the waiting messages, and their cost, which the caller gives back to the budget. spent is a slice
// from an earlier Take, to be used again. An error comes with the last messages, and no more follow it.
func (s *Subscription) Take(spent []Message) (messages []Message, cost int64, err error) {
	clear(spent)
	s.mu.Lock()
	defer s.mu.Unlock()
	messages = s.queue
	cost = s.bytes
	s.queue = spent[:0]
	s.bytes = 0
	s.room.Raise()
	return messages, cost, s.err
}

// Behind reports whether the subscription's consumer is working through a backlog.
func (s *Subscription) Behind() bool {
	c := s.consumer.Load()
	return c != nil && !c.caughtUp.Load()
}

// Close drops what is waiting, and takes the subscription out of its consumer.
func (s *Subscription) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budget.Add(-s.bytes)
	s.queue = nil
	s.bytes = 0
	s.closed = true
	s.room.Raise()
}

// Scanned is a point on a user's stream up to which the table has taken every message.
func (s *Subscription) Scanned() checkpoint.Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) > 0 {
		return s.queue[0].Before()
	}
	return s.scanned
}

func (s *Subscription) scannedPoint() checkpoint.Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scanned
}

func (s *Subscription) setScanned(through checkpoint.Point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && through.Sequence >= s.scanned.Sequence {
		s.scanned = through
	}
}

// moveAnchor never moves the anchor back. The table's start passes over messages up to the first anchor, so the
// loss of that point matters even while the cursor is before it.
func (s *Subscription) moveAnchor(to checkpoint.Point) {
	if to.Sequence >= s.anchor.Sequence {
		s.anchor = to
	}
}

func (s *Subscription) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	s.Ready.Raise()
}

// state reports whether the subscription was closed or has failed, and whether its queue is full.
func (s *Subscription) state() (ended, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed || s.err != nil, s.bytes >= queueBytes
}

func (s *Subscription) ended() bool {
	ended, _ := s.state()
	return ended
}

func (s *Subscription) full() bool {
	_, full := s.state()
	return full
}

// enqueueStaged moves the staged messages to the queue, and wakes the table.
func (s *Subscription) enqueueStaged() {
	var cost int64
	for _, m := range s.staged {
		cost += m.cost()
	}
	s.mu.Lock()
	if !s.closed && s.err == nil {
		s.queue = append(s.queue, s.staged...)
		s.bytes += cost
		s.budget.Add(cost)
	}
	s.mu.Unlock()
	clear(s.staged)
	s.staged = s.staged[:0]
	s.Ready.Raise()
}
