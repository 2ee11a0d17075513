package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/maintenance/compaction"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// filesLoop compacts the table: when a user asks, and otherwise at most once in each plan interval, if a commit or the
// passing of time may have made something due.
type filesLoop struct {
	*Maintainer
	compactor *compaction.Compactor
	// nextPlan is the earliest time for the next periodic compaction, and plannedUnder has the settings of the last.
	nextPlan     time.Time
	plannedUnder *settings.Table
	// retryPauses grow while compactions end in errors that may pass.
	retryPauses retry.Backoff
	// hasCompacted is set once a compaction has run that may have left something to clean.
	hasCompacted bool
	// loaded is the version that the compactor has loaded last in this round, or nil.
	loaded *catalog.Table
	// settled is the look of the last round, if that left nothing to try again. Otherwise it is nil.
	settled *look
	// nextTrigger is when the next of the triggers that go by time fires, or zero if none will.
	nextTrigger time.Time
}

func newFilesLoop(m *Maintainer) *filesLoop {
	f := &filesLoop{Maintainer: m, retryPauses: retries.Backoff()}
	f.compactor = compaction.New(compaction.Options{
		Env:       m.Env,
		Committer: m.committer,
		Outbox:    m.outbox,
		Gate:      m.gate,
		Slots:     m.slots,
		Load:      f.loadAndKeep,
		Committed: m.wakeHistory.Raise,
		Follow:    m.Follow,
	})
	return f
}

func (f *filesLoop) loadAndKeep(ctx context.Context) (head *catalog.Table, err error) {
	f.loaded, err = f.load(ctx)
	return f.loaded, err
}

func (f *filesLoop) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	defer func() { f.loaded = nil }()
	f.runTasks(ctx)
	if !f.compacts(s) || !s.Maintenance.Enabled || f.awaitsWriter() {
		return checkInterval, errNotNow
	}
	// New settings need not wait for the interval.
	wait := time.Until(f.nextPlan)
	if wait > 0 && s.Equal(f.plannedUnder) {
		return wait, errNotNow
	}
	began := time.Now()
	before := f.news(ctx)
	triggered := !f.nextTrigger.IsZero() && !began.Before(f.nextTrigger)
	if !triggered && f.settled.commitsSince(s, before) == 0 {
		return idlePause(s.Maintenance), errNotNow
	}

	if head := f.headWithNothingDue(s, before); head != nil {
		f.scheduleNextPlan(began, s, nil)
		f.settle(began, s, before, head)
		return idlePause(s.Maintenance), nil
	}

	f.hasCompacted = true
	f.settled = nil
	f.loaded = nil
	err := f.compactor.Compact(ctx, s, nil)
	f.scheduleNextPlan(began, s, err)
	nothingLeft := errors.Is(err, errNotNow) || err == nil && !f.compactor.Unfinished()
	if nothingLeft && f.loaded != nil {
		f.settle(began, s, before, f.loaded)
	}
	return idlePause(s.Maintenance), err
}

// scheduleNextPlan follows a plan that has ended with err. After an error that may pass, the retry need not wait for the
// whole interval. But it does pause, or each commit of a busy table would start the same rewrite again.
func (f *filesLoop) scheduleNextPlan(began time.Time, s *settings.Table, err error) {
	if errors.Is(err, errNotNow) {
		return
	}
	f.plannedUnder = s
	if err == nil || fault.ClassOf(err) == fault.Permanent {
		f.retryPauses.Reset()
		f.nextPlan = began.Add(s.Maintenance.PlanInterval)
		return
	}
	pause := min(f.retryPauses.NextBackOff(), s.Maintenance.PlanInterval)
	f.nextPlan = time.Now().Add(pause)
}

// settle records a round that has left nothing to try again.
func (f *filesLoop) settle(began time.Time, s *settings.Table, before news, head *catalog.Table) {
	f.settled = newLook(began, s, before, head)
	f.nextTrigger = nextTrigger(head, s.Maintenance, began)
}

// headWithNothingDue returns the table's newest version if that is at hand, and shows that a plan would be in vain.
// Otherwise it returns nil. This spares a table with few files every request.
func (f *filesLoop) headWithNothingDue(s *settings.Table, now news) *catalog.Table {
	last := f.settled
	if last == nil && !f.hasCompacted {
		last = f.lookAtBirth(s, now)
	}
	head := now.newestHead()
	if head == nil || last.commitsSince(s, now) == manyCommits || !compaction.SummaryShowsNothingDue(head, s) {
		return nil
	}
	return head
}

// nextTrigger is the first time after now at which the interval of the minor or of the full compaction is over, or zero.
func nextTrigger(head *catalog.Table, m settings.Maintenance, now time.Time) (first time.Time) {
	state, _ := commit.StateOf(head) // the plan has read it already
	consider := func(last time.Time, interval time.Duration) {
		at := last.Add(interval)
		if interval >= 0 && at.After(now) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	consider(state.LastMinor, m.MinorInterval)
	consider(state.LastFull, m.FullInterval)
	return first
}

// runTasks runs the compactions that users have asked for. Their errors go to those users, and not to the table's health.
func (f *filesLoop) runTasks(ctx context.Context) {
	for progress := f.tasks.Next(); progress != nil; progress = f.tasks.Next() {
		err := fault.Guard(func() error {
			current, err := f.config.Table(ctx, f.table)
			if err != nil {
				return err
			}
			return f.compactAsAsked(ctx, current, progress)
		})
		f.tasks.Finish(ctx, progress, err)
		f.Notify()
	}
}

// compactAsAsked runs a user's compaction. If that may have left files behind, the next periodic compaction is not
// skipped, since only a compaction cleans them.
func (f *filesLoop) compactAsAsked(ctx context.Context, s *settings.Table, progress *task.Progress) error {
	err := f.compactor.Compact(ctx, s, progress)
	if err != nil || f.compactor.Unfinished() {
		f.hasCompacted = true
		f.settled = nil
	}
	return err
}

// idlePause is the time to the next round if no commit comes. It is short enough to catch the periodic compactions.
func idlePause(m settings.Maintenance) time.Duration {
	pause := checkInterval
	for _, interval := range []time.Duration{m.MinorInterval, m.FullInterval} {
		if interval >= 0 {
			pause = min(pause, max(interval/2, 200*time.Millisecond))
		}
	}
	return pause
}
