package source

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	// patience is how long one table may hold up the others before it must leave their feed, and
	// exile how long it then stays away at least.
	patience = 250 * time.Millisecond
	exile    = 5 * time.Second
	// parkAfter is how long a table alone in its feed may take nothing before the feed gives up its consumer.
	parkAfter = 5 * time.Second
	// mostFruitless is how many consumers in a row may end before any pull of theirs has.
	mostFruitless = 10
)

// feed is one consumer and the taps that it fills. All but joining belongs to its goroutine.
type feed struct {
	reader *Reader
	stream bus.Stream
	// joining are the taps to take in, guarded by the reader's mutex.
	joining  []*Subscription
	joined   notify.Signal
	caughtUp atomic.Bool

	taps []*Subscription
	// bySubject caches which taps take a subject, and touched are the taps with staged messages.
	bySubject map[string][]*Subscription
	touched   []*Subscription
	// last is the last message that was handed to the taps.
	last checkpoint.Point
	// seen is the last sequence that the consumer gave, or else the one that it starts after. lastHole is
	// the last sequence that it passed over, or 0.
	seen, lastHole uint64
	// fruitless counts the consumers in a row that were lost before a pull of theirs came to its end.
	fruitless int
	stayUntil time.Time
	lookout   lookout
	breadth   breadth
}

// join needs the reader's mutex.
func (f *feed) join(taps ...*Subscription) {
	f.joining = append(f.joining, taps...)
	f.joined.Raise()
}

// errRestart means that the consumer must be made again, since the feed's taps have changed.
var errRestart = errors.New("the consumer must start again")

// errLost is in the chain of the error for a consumer that is gone, or whose deliveries skipped. A new one takes its place.
var errLost = errors.New("the consumer was lost")

func (f *feed) run() {
	for failures := 0; f.regroup(); {
		if !f.awaitRoom() {
			continue
		}
		err := f.consume()
		switch {
		case err == nil || errors.Is(err, errRestart):
			failures = 0
		case errors.Is(err, errLost) && f.fruitless < mostFruitless:
			f.fruitless++
			notify.Sleep(f.reader.ctx, 20*time.Millisecond)
		case errors.Is(err, bus.ErrConsumerLimit) && f.joinMain():
		case failures < 2 && !errors.Is(err, jetstream.ErrStreamNotFound):
			failures++
			notify.Sleep(f.reader.ctx, 100*time.Millisecond)
		default:
			for _, tap := range f.taps {
				tap.fail(err)
			}
		}
	}
}

// awaitRoom keeps a feed whose only table takes nothing from holding a consumer. It reports false if the taps must be looked at again.
func (f *feed) awaitRoom() bool {
	if _, full := f.taps[0].state(); !full || len(f.taps) > 1 {
		return true
	}
	select {
	case <-f.taps[0].room:
	case <-f.joined:
	case <-f.reader.ctx.Done():
	}
	return false
}

// regroup takes in new taps and lets go of ended ones. It reports false if the feed is done.
func (f *feed) regroup() bool {
	r := f.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-f.joined:
	default:
	}
	f.taps = slices.DeleteFunc(append(f.taps, f.joining...), func(t *Subscription) bool { ended, _ := t.state(); return ended })
	f.joining, f.bySubject = nil, map[string][]*Subscription{}
	done := len(f.taps) == 0 || r.ctx.Err() != nil
	if done && r.main[f.stream.Name] == f {
		delete(r.main, f.stream.Name)
	}
	return !done
}

// consume reads through one consumer.
func (f *feed) consume() error {
	ctx := f.reader.ctx
	if err := f.skipAhead(); err != nil {
		return err
	}
	after, filters := f.taps[0].cursor, []string{}
	for _, tap := range f.taps {
		after = min(after, tap.cursor)
		filters = append(filters, tap.start.Filters...)
	}
	if f.breadth.begin(f.taps[0].start.Info, len(f.taps), after) {
		filters = []string{">"}
	}
	info, err := f.stream.Consume(ctx, after, filters)
	if err != nil {
		return err
	}
	defer f.stream.Forget(info.Name)
	// The check comes second, so that it covers the stream that the consumer is on.
	if err := f.verify(); err != nil {
		return err
	}
	p, err := newPuller(f.reader.bus, info)
	if err != nil {
		return err
	}
	defer p.close()
	f.last, f.seen, f.lastHole, f.lookout = checkpoint.Point{}, after, 0, lookout{}
	f.caughtUp.Store(info.NumPending == 0)
	defer f.advance()
	for f.makeRoom() && !f.merge() && !f.breadth.reconsider(f.stream.Name, f.last.Sequence) {
		if err := p.pull(ctx, f); err != nil {
			return err
		}
		f.fruitless = 0
		if err := f.lookBetweenPulls(); err != nil {
			return err
		}
	}
	return nil
}

// skipAhead moves the cursors of quiet tables past what is not theirs, so that they do not take a
// busy table's reading back with them.
func (f *feed) skipAhead() error {
	const near = 4096
	if f.onUsersStream() {
		// There a range with none of a table's messages may also be one that the stream has dropped.
		f.skipScanned()
		return nil
	}
	furthest := slices.MaxFunc(f.taps, func(a, b *Subscription) int { return cmp.Compare(a.cursor, b.cursor) })
	verified := false
	for _, tap := range f.taps {
		if tap.cursor+near >= furthest.cursor {
			continue
		}
		if !verified {
			if err := f.verify(); err != nil {
				return err
			}
			verified = true
		}
		next, err := f.stream.Next(f.reader.ctx, tap.cursor, tap.start.Filters...)
		if err != nil {
			return err
		}
		tap.cursor = furthest.cursor
		if next.Sequence != 0 {
			tap.cursor = min(tap.cursor, next.Sequence-1)
		}
		if tap.anchor.Sequence < tap.cursor {
			tap.anchor = furthest.anchor
		}
	}
	return nil
}

// verify fails the taps whose stream is no longer the one that they were reading.
func (f *feed) verify() error {
	info, err := f.stream.Info(f.reader.ctx)
	if err != nil {
		return err
	}
	holds := map[checkpoint.Point]bool{}
	changed := false
	for _, tap := range f.taps {
		ok, known := holds[tap.anchor]
		if !known {
			if ok, err = tap.anchor.Holds(f.reader.ctx, f.stream, info.State); err != nil {
				return err
			}
			holds[tap.anchor] = ok
		}
		changed = changed || !ok || !info.Created.Equal(tap.start.Info.Created) || tap.cursor > info.State.LastSeq
	}
	if !changed {
		return nil
	}
	// Cursors were moved by what other taps had seen, so none of them can be trusted.
	for _, tap := range f.taps {
		tap.fail(ErrStreamChanged)
	}
	return errRestart
}

// advance records in the taps how far the consumer has come.
func (f *feed) advance() {
	for _, tap := range f.taps {
		f.advanceTap(tap)
	}
}

func (f *feed) advanceTap(tap *Subscription) {
	if f.last.Sequence > tap.cursor {
		tap.lastHole = f.lastHoleOf(tap)
		tap.cursor = f.last.Sequence
		tap.moveAnchor(f.last)
	}
}

// lastHoleOf leaves out the holes before the tap's cursor, which it passed with an earlier consumer.
func (f *feed) lastHoleOf(tap *Subscription) uint64 {
	if f.lastHole > tap.cursor {
		return f.lastHole
	}
	return tap.lastHole
}

// passOver notes that the consumer has come up to a sequence, and gave no message after the last one seen.
func (f *feed) passOver(through uint64) {
	if through <= f.seen {
		return
	}
	f.lastHole = through
	if f.onUsersStream() {
		f.lookout.holes = append(f.lookout.holes, hole{f.seen + 1, through})
	}
}

// stage notes a message for the taps that take it. The consumer may also give messages that none does.
func (f *feed) stage(m Message) {
	f.passOver(m.Sequence - 1)
	f.seen = m.Sequence
	taps := f.match(m.Subject)
	size := len(m.Data) + len(m.Reply)
	if len(taps) == 0 {
		f.breadth.wasted += size
	}
	for _, tap := range taps {
		if m.Sequence <= tap.cursor {
			continue
		}
		if len(tap.staged) == 0 {
			f.touched = append(f.touched, tap)
		}
		m.LastHole = f.lastHoleOf(tap)
		tap.staged = append(tap.staged, m)
		f.breadth.taken++
		f.breadth.useful += size
	}
}

// match returns the taps that take a subject. On a stream of the user's that can be several.
func (f *feed) match(messageSubject string) []*Subscription {
	taps, known := f.bySubject[messageSubject]
	if known {
		return taps
	}
	if len(f.bySubject) > 100_000 {
		clear(f.bySubject)
	}
	for _, tap := range f.taps {
		if tap.start.Matches(messageSubject) {
			taps = append(taps, tap)
		}
	}
	f.bySubject[messageSubject] = taps
	return taps
}

// deliver hands the staged messages, up to last, to their taps. If it fails it drops them, and they are read again.
func (f *feed) deliver(last Message) error {
	gaps, err := f.findGaps()
	for _, tap := range f.touched {
		if err != nil {
			tap.staged = nil
			continue
		}
		tap.deliver()
	}
	f.touched = f.touched[:0]
	if err != nil {
		return err
	}
	f.last = last.Point()
	return f.settleGaps(gaps, f.last)
}

// makeRoom waits until another pull fits. It reports false if the feed's taps must change first.
func (f *feed) makeRoom() bool {
	ctx := f.reader.ctx
	f.reader.budget.wait(ctx)
	for i, tap := range f.taps {
		ended, full := tap.state()
		if !full && f.caughtUp.Load() {
			tap.heldUp = 0
		}
		for full && !ended && ctx.Err() == nil {
			if tap.heldUp >= patience && len(f.taps) > 1 {
				f.evict(i)
				return false
			}
			if tap.heldUp >= parkAfter {
				tap.heldUp = 0
				return false
			}
			began := time.Now()
			select {
			case <-tap.room:
			case <-time.After(patience):
			case <-f.joined:
				return false
			}
			tap.heldUp += time.Since(began)
			ended, full = tap.state()
			if !full && len(f.taps) == 1 {
				tap.heldUp = 0
			}
		}
		if ended {
			return false
		}
	}
	return ctx.Err() == nil
}

func (f *feed) evict(i int) {
	tap := f.taps[i]
	f.advanceTap(tap)
	f.taps, tap.heldUp = slices.Delete(f.taps, i, i+1), 0
	own := f.reader.newFeed(tap)
	own.stayUntil = time.Now().Add(exile)
	f.reader.feeds.Go(own.run)
}

// merge makes a feed that has caught up the main one, or hands its taps to that. It reports whether
// it gave them away.
func (f *feed) merge() bool {
	if !f.caughtUp.Load() || time.Now().Before(f.stayUntil) {
		return false
	}
	r := f.reader
	r.mu.Lock()
	if r.main[f.stream.Name] == nil {
		r.main[f.stream.Name] = f
	}
	mainCaughtUp := r.main[f.stream.Name].caughtUp.Load()
	r.mu.Unlock()
	if !mainCaughtUp {
		return false
	}
	f.advance()
	return f.joinMain()
}

// joinMain hands the taps to the stream's main feed, and reports false if there is no such other feed.
func (f *feed) joinMain() bool {
	r := f.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	main := r.main[f.stream.Name]
	if main == nil || main == f {
		return false
	}
	main.join(f.taps...)
	f.taps = nil
	return true
}
