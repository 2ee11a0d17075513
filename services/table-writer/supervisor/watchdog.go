package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// stallHints say what a table in each stage waits for. StageSource is what is left when a table has no work in hand,
// so its cause is not known.
var stallHints = map[string]string{
	pipeline.StageSettings: "it has no settings yet; start config-resolver",
	pipeline.StageOpen:     "it is starting, which is slow while many tables do; if that lasts, check the store and the catalog",
	pipeline.StageSource: "it has not received them yet, as happens while many tables start or the writer is short of CPU; " +
		"if that lasts on an idle writer, check the log of NATS and its limits on consumers",
	pipeline.StageMemory:   "other tables hold the memory; mend those that are slow, or raise --memory",
	pipeline.StageDecode:   "its messages are slow to decode; check the writer's CPU",
	pipeline.StageQueue:    "the writer has more work than it keeps up with, so its tables commit in turn; add a table-writer",
	pipeline.StageEncode:   "its files are slow to encode; check the writer's CPU, and the number of partitions",
	pipeline.StageCount:    "NATS is slow to count its messages; check the server",
	pipeline.StageLock:     "a compaction of the table holds its files; it goes on after that",
	pipeline.StageUpload:   "it is merging, rewriting or storing files; check the store",
	pipeline.StageHooks:    "a pre-commit hook has not answered; check the hook and hook-runner",
	pipeline.StageCommit:   "it is waiting for the catalog or the table's lock; check them",
	pipeline.StageAnnounce: "it is publishing a commit event; check NATS",
	pipeline.StageClean:    "it is removing the files of failed writes; check the store",
	pipeline.StageTask:     "a retype or a replay is under way; it goes on after that",
}

// watchdog reports a table as retrying while it is stalled.
//
// It needs no knowledge of what can go wrong. It asks the streams whether messages wait for the table, and the clock
// whether the table has committed. The stage that it names only helps the user to look in the right place.
type watchdog struct {
	pipeline *pipeline.Pipeline
	health   *health.Reporter
	limits   Limits
	// defaultInputs are watched until the pipeline has found its own.
	defaultInputs []checkpoint.Input
	// oldestAge says how long an input's oldest message after a sequence has been stored, if it has one.
	oldestAge func(ctx context.Context, input checkpoint.Input, after uint64) (age time.Duration, found bool, err error)
	// queued reports whether the table waits for its turn to commit.
	queued func() bool

	// emptyAt is when the watchdog last found no message waiting. Old messages can begin to wait after that: the
	// table gets a further subject, or its stream is a mirror that catches up.
	emptyAt time.Time
	// foundAt is when the watchdog last asked, if it found messages then. waitingSince is when their wait began.
	foundAt, waitingSince time.Time
}

func newWatchdog(s *supervisor, limits Limits) *watchdog {
	w := &watchdog{pipeline: s.pipeline, health: s.health, limits: limits, queued: s.pipeline.Queued}
	if s.shard == 0 {
		w.defaultInputs = []checkpoint.Input{checkpoint.Ingest(s.name)}
	}
	w.oldestAge = func(ctx context.Context, input checkpoint.Input, after uint64) (time.Duration, bool, error) {
		return oldestAge(ctx, s.env.Bus.Stream(input.Stream), input.Filters, after)
	}
	return w
}

// oldestAge goes by the server's own clock.
func oldestAge(ctx context.Context, stream bus.Stream, filters []string, after uint64) (age time.Duration, found bool, err error) {
	oldest, err := stream.Next(ctx, after, filters...)
	if err != nil || oldest.Sequence == 0 {
		return 0, false, err
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return 0, false, err
	}
	return info.TimeStamp.Sub(oldest.Time), true, nil
}

func (w *watchdog) run(ctx context.Context) {
	for notify.Sleep(ctx, w.limits.WatchInterval) {
		if w.health.IsPaused() {
			continue
		}
		waited, err := w.stalledFor(ctx)
		switch {
		case err != nil:
			// Without the bus nothing can be found out, or told.
		case waited > 0:
			w.reportStall(ctx, waited)
		case w.health.Stalled():
			_ = w.health.Fine(ctx) // the next look tries again
		}
	}
}

// stalledFor returns how long messages have waited with no commit, or 0 if the table is not stalled.
func (w *watchdog) stalledFor(ctx context.Context) (time.Duration, error) {
	progress := w.pipeline.Progress.Read()
	activity := w.pipeline.Activity.Read()
	limit := w.limits.StallAfter(0)
	if progress.Settings != nil {
		limit = w.limits.StallAfter(progress.Settings.CommitInterval)
	}
	// The looks begin before the limit, so that it is known by then since when messages have waited.
	if activity.Quiet < limit/2 {
		return 0, nil
	}
	// A table that is being opened does not know its position yet. If that takes long, any of its messages may be waiting.
	opening := len(progress.Committed) == 0
	if opening && (activity.Stage == "" || activity.Busy < limit) {
		return 0, nil
	}

	// Messages that were found since the last commit still wait while the table is in the commit queue. Asking again
	// for each such table would add to the load of a writer that is behind.
	stillWaiting := w.queued() && time.Since(w.foundAt) < activity.Quiet
	if !stillWaiting {
		waiting, err := w.findWaiting(ctx, progress)
		if err != nil || !waiting {
			return 0, err
		}
	}
	waited := min(time.Since(w.waitingSince), activity.Quiet)
	if waited < limit {
		return 0, nil
	}
	return waited, nil
}

// findWaiting asks the streams whether messages wait, and records the answer.
func (w *watchdog) findWaiting(ctx context.Context, progress pipeline.ProgressReading) (bool, error) {
	inputs := progress.Inputs
	if inputs == nil {
		inputs = w.defaultInputs
	}
	began := time.Now()
	var ages []time.Duration
	for _, input := range inputs {
		age, waiting, err := w.oldestAge(ctx, input, progress.Committed[input.Stream].Sequence)
		if err != nil {
			return false, err
		}
		if waiting {
			ages = append(ages, age)
		}
	}
	if len(ages) == 0 {
		w.emptyAt = time.Now()
		w.foundAt = time.Time{}
		return false, nil
	}
	w.foundAt = began
	w.waitingSince = time.Now().Add(-min(slices.Max(ages), time.Since(w.emptyAt)))
	return true, nil
}

func (w *watchdog) reportStall(ctx context.Context, waited time.Duration) {
	stage := w.pipeline.WaitingIn()
	stall := fmt.Errorf("messages have waited for %s with no commit, in the stage %s", waited.Round(time.Second), stage)
	w.health.Stall(ctx, fault.At(stage, fault.New(fault.Retryable, stall, stallHints[stage])))
	// A new consumer may deliver what this one does not.
	if stage == pipeline.StageSource {
		w.pipeline.Reread()
	}
}
