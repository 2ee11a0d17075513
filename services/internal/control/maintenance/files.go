package maintenance

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/maintenance/compaction"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// filesLoop compacts the table: when a user asks, and otherwise at most once in each plan interval.
type filesLoop struct {
	*Maintainer
	compactor *compaction.Compactor
	// plannedAt is when the last periodic compaction began, and plannedUnder its settings.
	plannedAt    time.Time
	plannedUnder *settings.Table
}

func newFilesLoop(m *Maintainer) *filesLoop {
	compactor := compaction.New(compaction.Options{
		Env:       m.Env,
		Committer: m.committer,
		Outbox:    m.outbox,
		Gate:      m.gate,
		Slots:     m.slots,
		Load:      m.load,
		Committed: m.wakeHistory.Raise,
	})
	return &filesLoop{Maintainer: m, compactor: compactor}
}

func (f *filesLoop) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	f.runTasks(ctx)
	if !f.compacts(s) || !s.Maintenance.Enabled {
		return checkInterval, errNotNow
	}
	// New settings need not wait for the interval.
	wait := s.Maintenance.PlanInterval - time.Since(f.plannedAt)
	if wait > 0 && s.Equal(f.plannedUnder) {
		return wait, errNotNow
	}

	began := time.Now()
	err := f.compactor.Compact(ctx, s, nil)
	// After an error that may pass, the retry does not wait for the interval either.
	if err == nil || fault.ClassOf(err) == fault.Permanent {
		f.plannedAt = began
		f.plannedUnder = s
	}
	return idlePause(s.Maintenance), err
}

// runTasks runs the compactions that users have asked for. Their errors go to those users, and not to the table's health.
func (f *filesLoop) runTasks(ctx context.Context) {
	for progress := f.tasks.Next(); progress != nil; progress = f.tasks.Next() {
		err := fault.Guard(func() error {
			current, err := f.config.Table(ctx, f.table)
			if err != nil {
				return err
			}
			return f.compactor.Compact(ctx, current, progress)
		})
		f.tasks.Finish(ctx, progress, err)
		f.Notify()
	}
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
