package tablewriter

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/maintenance"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	firstRetry, longestRetry = 100 * time.Millisecond, 5 * time.Second
	// failedRetry is how often a failed table is tried again by itself.
	failedRetry = 15 * time.Second
)

// table is the life of one table, or of one of its shards, in this replica. It makes one attempt after another, each from the
// table's stored position.
type table struct {
	*writer
	name      events.Table
	shard     int
	committer *commit.Committer
	announcer *outbox.Outbox
	health    *health.Reporter
	keeper    *maintenance.Maintainer
	// hurry tells the attempt that a flush is waiting, and retry cuts short the pause after a failure.
	// recheck says that the shard may have new subjects.
	hurry, retry, recheck notify.Signal
	// reread tells an attempt that has nothing in hand to read again from the position.
	reread notify.Signal
	orders *task.Queue
	// running is the attempt while its stages run, or nil.
	running atomic.Pointer[attempt]
	// existed is set once the table is known to have had a commit.
	existed atomic.Bool
	// progress is what the watchdog goes by.
	progress progress
	// leftScans are what the last attempt passed over and could not store.
	leftScans []stretch
	// miscounts counts the batches in a row of which the server held more than it had delivered.
	miscounts int
	// commitID and vetoed pass from one attempt to the next. The id is that of a commit that lost a race.
	commitID string
	// lostWidenings counts the rewrites for a fraction that other commits came in the way of, in a row.
	lostWidenings int
	vetoed        *vetoed
	// moved is raised when anything below changes.
	moved notify.Broadcast

	mu sync.Mutex
	// inputs are those of the last attempt, and nil while another replica has the shard.
	inputs  []checkpoint.Input
	inForce *settings.Table
	// committed is how far each stream is committed and announced, and wanted how far flushes need it.
	committed, wanted map[string]uint64
	// anchors tell, by stream, whether committed is about the stream that is there now.
	anchors map[string]checkpoint.StreamIdentity
	// attempts counts those that began, and failedAttempt is the last that failed.
	attempts, failedAttempt int
	// staleAttempts is how many had failed before the last flush, whose answer is the next one's.
	staleAttempts int
}

func newTable(w *writer, name events.Table, shard int) *table {
	t := &table{
		writer: w, name: name, orders: &task.Queue{Waiting: notify.NewSignal()}, shard: shard, recheck: notify.NewSignal(), announcer: &outbox.Outbox{Bus: w.Bus},
		health: w.newReporter(name, shard),
		hurry:  notify.NewSignal(), retry: notify.NewSignal(), reread: notify.NewSignal(),
		committed: map[string]uint64{}, wanted: map[string]uint64{},
	}
	t.committer = &commit.Committer{
		Store: w.Store, Catalog: w.Catalog, Table: name, Frequent: true,
		OnConflict: func() { w.metrics.conflicts.WithLabelValues(string(name)).Inc() },
	}
	t.keeper = w.upkeep.NewMaintainer(t.committer, t.announcer)
	return t
}

func (w *writer) newReporter(name events.Table, shard int) *health.Reporter {
	return &health.Reporter{
		Bus: w.Bus, Log: w.Log, Gate: w.gate, Gauge: w.metrics.state, Table: name, Origin: events.OriginWriter, Shard: shard,
	}
}

// errNewSettings ends an attempt, also for an order or a new subject. What it had in hand is read again, under the new settings.
var errNewSettings = errors.New("the settings changed")

// errVetoed ends an attempt whose batch a hook sent to the rejects. The next reads its messages again.
var errVetoed = errors.New("a hook refused the batch")

// errShed ends an attempt that has given up its waiting batches, since other tables needed their memory.
var errShed = errors.New("the batches behind a long commit were dropped")

// errReread ends an attempt whose stream has messages that its consumer did not give.
var errReread = errors.New("messages were not delivered")

// vetoed is the end of such a batch.
type vetoed struct {
	stream string
	last   checkpoint.Point
	reason string
}

// Run works while this replica has the table's lease.
func (t *table) Run(ctx context.Context) {
	defer t.health.Forget()
	var inline sync.WaitGroup
	defer inline.Wait()
	if t.shard == 0 {
		inline.Go(func() { t.keeper.Run(ctx) })
	}
	t.progressed()
	t.leftScans = nil // another replica may have stored later ones
	inline.Go(func() { t.watch(ctx) })
	defer t.update(func() { t.inputs = nil; clear(t.committed) })
	for restarts := 0; ctx.Err() == nil; {
		changed := t.config.Changed.Next()
		t.enter(stageSettings)
		s, err := t.config.Await(ctx, t.name)
		if err != nil {
			return
		}
		if t.shard >= s.Shards {
			t.update(func() { t.inputs = nil })
			t.enter("")
			_ = t.health.Fine(ctx) // shard 0 takes its messages now
			t.config.AwaitChange(ctx, t.name, s)
			continue
		}
		if o := t.orders.Next(); o != nil {
			t.enter(stageOrder)
			t.obey(ctx, o, s)
			continue
		}
		t.enter(stageOpen)
		t.update(func() { t.attempts++; clear(t.committed) })
		a := &attempt{table: t, settings: s, policy: hooks.Policy(t.Env, s), settingsChanged: changed, refused: t.vetoed}
		err = fault.Guard(func() error { return a.run(ctx) })
		if a.commits > 0 {
			restarts = 0
		}
		restarts++
		if !errors.Is(err, commit.ErrStale) {
			t.commitID = ""
		}
		switch {
		case errors.Is(err, errNewSettings):
			t.vetoed = nil
		case errors.Is(err, errVetoed), errors.Is(err, errShed):
		case ctx.Err() != nil:
			if err != nil && !errors.Is(err, context.Canceled) {
				t.Log.Warn("stopped before all was committed; the rest waits on the stream", "table", t.name, "error", fault.Describe(err))
			}
		case errors.Is(err, errReread):
			t.Log.Warn("reading again from the position", "table", t.name, "cause", err)
		case (errors.Is(err, commit.ErrStale) || errors.Is(err, source.ErrStreamChanged)) && restarts < 10:
			// A lost race is no failure: someone else has made progress.
			t.Log.Debug("starting again", "table", t.name, "cause", err)
			notify.Sleep(ctx, rand.N(time.Duration(restarts)*20*time.Millisecond))
		default:
			t.fail(ctx, s, err, restarts)
		}
	}
}

// fail reports an error, and waits until it is time to try again.
func (t *table) fail(ctx context.Context, s *settings.Table, err error, restarts int) {
	pause := min(firstRetry<<min(restarts-1, 10), longestRetry, max(s.Failure.RetryTimeout/4, firstRetry))
	t.enter("")
	if t.idle(ctx, s, err) {
		t.Log.Debug("cannot open a table that has nothing to commit", "table", t.name, "error", err)
	} else if t.health.Fail(ctx, err, s.Failure.RetryTimeout).Final && fault.ClassOf(err) == fault.Permanent {
		pause = failedRetry
	}
	t.update(func() { t.failedAttempt = t.attempts })
	run, timer := t.gate.Phase().Run, time.NewTimer(pause)
	defer timer.Stop()
	for {
		changed, resumed := t.config.Changed.Next(), t.gate.Changed.Next()
		if now, err := t.config.Table(ctx, t.name); err == nil && !now.Equal(s) || t.gate.Phase().Run != run {
			return
		}
		select {
		case <-changed:
		case <-resumed:
		case <-t.orders.Waiting:
			return
		case <-t.retry:
			return
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// idle reports whether a table that could not be opened has no messages at all. Such a table is not
// failing at anything, and a folder that only looks like a table must not halt the job.
func (t *table) idle(ctx context.Context, s *settings.Table, err error) bool {
	if s.Reads(t.name) || fault.Stage(err) != stageOpen {
		return false
	}
	first, err := t.Bus.Stream(events.IngestStream).Next(ctx, 0, checkpoint.Ingest(t.name).Filters...)
	return err == nil && first.Sequence == 0
}

func (t *table) update(change func()) {
	t.mu.Lock()
	change()
	t.mu.Unlock()
	t.moved.Raise()
}

// reads reports whether the last attempt takes all that the inputs do.
func (t *table) reads(inputs []checkpoint.Input) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return checkpoint.Within(inputs, t.inputs)
}
