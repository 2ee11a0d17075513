package supervisor

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// failedPause is how often a table with a permanent error is tried again by itself.
	failedPause = 15 * time.Second
)

// fail reports the error of a run, and waits until it is time to try again.
func (s *supervisor) fail(ctx context.Context, current *settings.Table, err error, restarts int) {
	pause := pauseAfter(restarts, current.Failure.RetryTimeout)
	s.pipeline.Activity.Idle()
	if s.hasNothingToFailAt(ctx, current, err) {
		s.env.Log.Debug("cannot open a table that has nothing to commit", "table", s.name, "error", err)
	} else {
		failure := s.health.Fail(ctx, err, current.Failure.RetryTimeout)
		if failure.Final && fault.ClassOf(err) == fault.Permanent {
			pause = failedPause
		}
	}
	s.pipeline.Progress.RunFailed()
	s.awaitRetry(ctx, current, pause)
}

// pauseAfter doubles with each run since the last commit, and leaves room for several tries within the retry timeout.
// It is no retry.Policy, since runs that did not fail count too, and the timeout can change between two tries.
func pauseAfter(restarts int, retryTimeout time.Duration) time.Duration {
	doubled := firstPause << min(restarts-1, 10)
	return min(doubled, longestPause, max(retryTimeout/4, firstPause))
}

// hasNothingToFailAt reports whether the error is of opening a table that has no messages at all. A folder that only
// looks like a table must not halt the job.
func (s *supervisor) hasNothingToFailAt(ctx context.Context, current *settings.Table, err error) bool {
	if current.Reads(s.name) || fault.Stage(err) != pipeline.StageOpen {
		return false
	}
	first, err := s.env.Bus.Stream(events.IngestStream).Next(ctx, 0, checkpoint.Ingest(s.name).Filters...)
	return err == nil && first.Sequence == 0
}

// awaitRetry waits out the pause. It returns earlier if the settings change, the job is resumed, a task comes, or
// retryNow is raised.
func (s *supervisor) awaitRetry(ctx context.Context, current *settings.Table, pause time.Duration) {
	jobRun := s.gate.Phase().Run
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for {
		settingsChanged := s.settings.Changed.Next()
		phaseChanged := s.gate.Changed.Next()
		latest, err := s.settings.Table(ctx, s.name)
		if err == nil && !latest.Equal(current) {
			return
		}
		if s.gate.Phase().Run != jobRun {
			return
		}

		select {
		case <-settingsChanged:
			continue
		case <-phaseChanged:
			continue
		case <-s.tasks.Waiting:
		case <-s.retryNow:
		case <-timer.C:
		case <-ctx.Done():
		}
		return
	}
}
