package maintenance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/maintenance/compaction"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// checkInterval is the longest that a loop goes without asking the bus for news, which bounds the cost of a missed event.
const checkInterval = time.Minute

// retries has the pauses after a round's errors that may pass.
var retries = retry.Policy{Pause: time.Second, MaxPause: checkInterval}

// Maintainer does one side's jobs for one table.
type Maintainer struct {
	*Scheduler
	// Follow lets the index of a writer in the same process follow the rows that compaction moves. Set it before Run.
	Follow compaction.Follow
	// WriterTasks is the queue of the table's writer, if that is in the same process. Data expiry needs it. Set it before Run.
	WriterTasks *task.Queue

	table     events.Table
	committer *commit.Committer
	outbox    *outbox.Outbox
	health    *health.Reporter
	// since is when Run began.
	since time.Time
	// tasks are the requests of `lakemill optimize`.
	tasks *task.Queue
	// Each of these wakes one loop. The loops are apart so that the metadata does not grow during a long rewrite.
	wakeFiles, wakeHistory, wakeExpiry notify.Signal

	// mu guards failing, which has the loops whose last round failed.
	mu      sync.Mutex
	failing map[loop]bool
	// recoveryOwed is set if the maintenance is healthy, and that could not be published.
	recoveryOwed atomic.Bool
}

// loop is one of a maintainer's recurring jobs.
type loop interface {
	// round does what is due, and returns the time to the next round. It returns errNotNow if it did not try.
	round(ctx context.Context, s *settings.Table) (time.Duration, error)
}

// errNotNow is from a round that found it too early, or none of its side's business. It says nothing of the table's health.
var errNotNow = errors.New("not now")

// notNow is an errNotNow with a reason, which only a user who asked needs to see.
type notNow struct{ error }

func (notNow) Is(target error) bool { return target == errNotNow }

// NewMaintainer returns the maintainer of a committer's table. It does nothing until it is Run.
func (s *Scheduler) NewMaintainer(committer *commit.Committer, tableOutbox *outbox.Outbox) *Maintainer {
	wakeFiles := notify.NewSignal()
	return &Maintainer{
		Scheduler: s,
		table:     committer.Table,
		committer: committer,
		outbox:    tableOutbox,
		since:     time.Now(),
		health: &health.Reporter{
			Bus: s.Bus, Log: s.Log, Gate: s.gate, Gauge: s.healthGauge, Table: committer.Table, Origin: events.OriginUpkeep,
		},
		tasks:       &task.Queue{Waiting: wakeFiles},
		wakeFiles:   wakeFiles,
		wakeHistory: notify.NewSignal(),
		wakeExpiry:  notify.NewSignal(),
		failing:     map[loop]bool{},
	}
}

// Notify tells the maintainer of a commit.
func (m *Maintainer) Notify() {
	m.wakeFiles.Raise()
	m.wakeHistory.Raise()
	m.wakeExpiry.Raise()
}

// Run works until the context ends. A rewrite under way is then dropped.
func (m *Maintainer) Run(ctx context.Context) {
	defer m.health.Forget()
	m.since = time.Now()
	var loops sync.WaitGroup
	loops.Go(func() { m.repeat(ctx, newFilesLoop(m), m.wakeFiles) })
	loops.Go(func() { m.repeat(ctx, newHistoryLoop(m), m.wakeHistory) })
	if m.WriterTasks != nil {
		loops.Go(func() { m.repeat(ctx, &dataExpiryLoop{Maintainer: m}, m.wakeExpiry) })
	}
	loops.Wait()
}

// repeat runs a round of a loop when it is woken, when the settings change, and when the last round's pause is over.
func (m *Maintainer) repeat(ctx context.Context, l loop, woken notify.Signal) {
	retryPauses := retries.Backoff()
	for {
		settingsChanged := m.config.Changed.Next()
		s, err := m.config.Await(ctx, m.table)
		if err != nil {
			return
		}
		pause := checkInterval
		err = fault.Guard(func() (err error) {
			pause, err = l.round(ctx, s)
			return err
		})
		if ctx.Err() != nil {
			return
		}

		if !errors.Is(err, errNotNow) {
			m.report(ctx, l, s, err)
			if err == nil {
				retryPauses.Reset()
			} else if fault.ClassOf(err) != fault.Permanent {
				pause = min(retryPauses.NextBackOff(), checkInterval)
			}
		} else if m.failsOverDroppedTable() {
			m.report(ctx, l, s, nil)
		} else if m.recoveryOwed.Load() {
			m.reportRecovery(ctx)
		}

		select {
		case <-woken:
		case <-settingsChanged:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// report publishes the outcome of a round. The table's maintenance is healthy only while no loop fails.
func (m *Maintainer) report(ctx context.Context, l loop, s *settings.Table, err error) {
	m.mu.Lock()
	if err != nil {
		m.failing[l] = true
	} else {
		delete(m.failing, l)
	}
	healthy := len(m.failing) == 0
	m.mu.Unlock()

	if err != nil {
		m.recoveryOwed.Store(false)
		m.health.Fail(ctx, err, s.Failure.RetryTimeout)
	} else if healthy {
		m.reportRecovery(ctx)
	}
}

func (m *Maintainer) reportRecovery(ctx context.Context) {
	err := m.health.Fine(ctx)
	m.recoveryOwed.Store(err != nil)
}

// failsOverDroppedTable reports whether a failure stands for a table that is gone, so that no round can withdraw it.
func (m *Maintainer) failsOverDroppedTable() bool {
	head := m.committer.Head()
	return head != nil && !head.Exists() && m.health.Current().Attempt > 0
}

// awaitsWriter reports whether the writer beside this maintainer has yet to open or to create the table.
func (m *Maintainer) awaitsWriter() bool {
	head := m.committer.Head()
	return m.side == Inline && (head == nil || !head.Exists())
}

// load returns the newest version, once all its commits are announced. It returns errNotNow if there is no table to maintain,
// and beside that the version if it could be loaded.
func (m *Maintainer) load(ctx context.Context) (*catalog.Table, error) {
	head, err := m.committer.Load(ctx)
	switch {
	case err != nil && m.committer.Head() == nil:
		// A table that cannot be opened at all is its writer's to report.
		return nil, notNow{err}
	case err != nil:
		return nil, fault.At("open", err)
	case !head.Exists():
		return head, notNow{fmt.Errorf("%w: %s", catalog.ErrNoTable, m.table)}
	case commit.Foreign(head):
		return head, notNow{fmt.Errorf("lakemill has not written to %s, and leaves it alone", m.table)}
	}
	return head, fault.At("announce", m.outbox.Publish(ctx, head))
}
