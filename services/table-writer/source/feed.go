package source

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/position"
	"github.com/lakemill/lakemill/services/internal/subject"
	"github.com/lakemill/lakemill/services/internal/wake"
)

const (
	// patience is how long one table may hold up the others before it must leave their feed, and
	// exile how long it then stays away at least.
	patience = 250 * time.Millisecond
	exile    = 5 * time.Second
)

// feed is one consumer and the taps that it fills. All but joining belongs to its goroutine.
type feed struct {
	reader *Reader
	stream bus.Stream
	// joining are the taps to take in, guarded by the reader's mutex.
	joining  []*Tap
	joined   wake.Signal
	caughtUp atomic.Bool

	taps []*Tap
	// bySubject caches which tap takes a subject, and touched are the taps with staged messages.
	bySubject map[string]*Tap
	touched   []*Tap
	// last is the last message that the consumer gave.
	last      position.Mark
	stayUntil time.Time
	lookout   lookout
	breadth   breadth
}

// join needs the reader's mutex.
func (f *feed) join(taps ...*Tap) {
	f.joining = append(f.joining, taps...)
	f.joined.Raise()
}

// errRestart means that the consumer must be made again: its deliveries skipped, or its taps changed.
var errRestart = errors.New("the consumer must start again")

func (f *feed) run() {
	ctx := f.reader.ctx
	for failures := 0; f.regroup(); {
		err := f.consume()
		switch {
		case err == nil || errors.Is(err, errRestart):
			failures = 0
		case failures < 2 && !errors.Is(err, jetstream.ErrStreamNotFound):
			failures++
			wake.Sleep(ctx, 100*time.Millisecond)
		default:
			for _, tap := range f.taps {
				tap.fail(err)
			}
		}
	}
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
	f.taps = slices.DeleteFunc(append(f.taps, f.joining...), func(t *Tap) bool { ended, _ := t.state(); return ended })
	f.joining, f.bySubject = nil, map[string]*Tap{}
	done := len(f.taps) == 0 || r.ctx.Err() != nil
	if done && r.main == f {
		r.main = nil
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
		after, filters = min(after, tap.cursor), append(filters, tap.start.Filters...)
	}
	if f.breadth.begin(f.stream.Name, len(f.taps), after) {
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
	p, err := newPuller(f.reader.bus.Conn, f.stream.Name, info.Name)
	if err != nil {
		return err
	}
	defer p.close()
	f.last, f.lookout = position.Mark{}, lookout{}
	f.caughtUp.Store(info.NumPending == 0)
	defer f.advance()
	for f.makeRoom() && !f.merge() && !f.breadth.reconsider(f.stream.Name, f.last.Sequence) {
		if sound, err := f.watchForGaps(); !sound {
			return err
		}
		if err := p.pull(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// skipAhead moves the cursors of quiet tables past what is not theirs, so that they do not take a
// busy table's reading back with them.
func (f *feed) skipAhead() error {
	const near = 4096
	var furthest uint64
	for _, tap := range f.taps {
		furthest = max(furthest, tap.cursor)
	}
	for _, tap := range f.taps {
		if tap.cursor+near >= furthest {
			continue
		}
		next, err := f.stream.Next(f.reader.ctx, tap.cursor, tap.start.Filters...)
		if err != nil {
			return err
		}
		if tap.cursor = furthest; next.Sequence != 0 {
			tap.cursor = min(furthest, next.Sequence-1)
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
	holds := map[uint64]bool{}
	changed := false
	for _, tap := range f.taps {
		ok, known := holds[tap.anchor.Sequence]
		if !known {
			if ok, err = tap.anchor.Holds(f.reader.ctx, f.stream, info.State); err != nil {
				return err
			}
			holds[tap.anchor.Sequence] = ok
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

func (f *feed) advanceTap(tap *Tap) {
	if f.last.Sequence > tap.cursor {
		tap.cursor, tap.anchor = f.last.Sequence, f.last
	}
}

// stage notes a message for its tap.
func (f *feed) stage(m Message) {
	tap := f.taps[0]
	if len(f.taps) > 1 || f.breadth.whole {
		var known bool
		if tap, known = f.bySubject[m.Subject]; !known {
			tap = f.match(m.Subject)
		}
	}
	if tap == nil {
		f.breadth.wasted += len(m.Data) + len(m.Reply)
	}
	if tap == nil || m.Sequence <= tap.cursor {
		return
	}
	if len(tap.staged) == 0 {
		f.touched = append(f.touched, tap)
	}
	tap.staged = append(tap.staged, m)
	f.breadth.taken, f.breadth.useful = f.breadth.taken+1, f.breadth.useful+len(m.Data)+len(m.Reply)
}

func (f *feed) match(messageSubject string) *Tap {
	if len(f.bySubject) > 100_000 {
		clear(f.bySubject)
	}
	for _, tap := range f.taps {
		if slices.ContainsFunc(tap.start.Filters, func(filter string) bool { return subject.Matches(filter, messageSubject) }) {
			f.bySubject[messageSubject] = tap
			return tap
		}
	}
	f.bySubject[messageSubject] = nil
	return nil
}

// deliver hands the staged messages, up to last, to their taps.
func (f *feed) deliver(last Message) {
	for _, tap := range f.touched {
		tap.deliver()
	}
	f.touched, f.last = f.touched[:0], last.Mark()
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
			began := time.Now()
			select {
			case <-tap.room:
			case <-time.After(patience):
			case <-f.joined:
				return false
			}
			tap.heldUp += time.Since(began)
			ended, full = tap.state()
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
	if f.stream.Name != events.IngestStream || !f.caughtUp.Load() || time.Now().Before(f.stayUntil) {
		return false
	}
	r := f.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.main == nil {
		r.main = f
	}
	if r.main == f || !r.main.caughtUp.Load() {
		return false
	}
	f.advance()
	r.main.join(f.taps...)
	f.taps = nil
	return true
}
