package supervisor

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/maintenance"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/table-writer/courier"
	"github.com/lakemill/lakemill/services/table-writer/eraser"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

const (
	// maxLostRaces is how many lost races with no commit between them make a failure.
	maxLostRaces = 10
	// lostRacePause is the longest pause after a first lost race. Each further one adds as much.
	lostRacePause = 20 * time.Millisecond
)

// setbacks counts the runs that have ended since the last commit.
type setbacks struct {
	// restarts has them all, also those that ended for new settings or a task. lostRaces has those that lost a race.
	restarts, lostRaces int
}

// supervisor is the life of one table, or of one of its shards, in this replica. It runs the pipeline again and again,
// each time from the table's stored checkpoint.
type supervisor struct {
	name  events.Table
	shard int

	env      service.Env
	settings *config.Follower
	gate     *job.Gate
	pauses   *pause.Follower

	pipeline   *pipeline.Pipeline
	committer  *commit.Committer
	outbox     *outbox.Outbox
	courier    *courier.Courier
	eraser     *eraser.Eraser
	health     *health.Reporter
	watchdog   *watchdog
	maintainer *maintenance.Maintainer
	// tasks run in place of the pipeline, and dryRuns beside it.
	tasks, dryRuns *task.Queue
	census         *census
	// notifyMaintainer tells shard 0's maintainer of a commit.
	notifyMaintainer func()

	// turns is shared by the pool's supervisors, and wanted tells one that waits for its turn to open the table now.
	turns  *turns
	wanted notify.Signal
	// endTurn is called once the table has been opened, or has failed to.
	endTurn func()
	// retryNow cuts short the pause after a failure.
	retryNow notify.Signal
	// existed is set once the table is known to have had a commit.
	existed atomic.Bool
	// stopped is set while this replica has the lease, and starts no run before it has looked whether the table is paused.
	stopped atomic.Bool
	// knowsPause is set once the paused tables have been read under this lease. It belongs to Run.
	knowsPause bool
}

// newSupervisor makes the supervisor for a shardKey.
func (p *Pool) newSupervisor(key events.Table) *supervisor {
	table, shard := bus.SplitPart(string(key))
	name := events.Table(table)
	if shard == 0 {
		p.census.add(name)
	}

	s := &supervisor{
		name:     name,
		shard:    shard,
		env:      p.env,
		settings: p.shared.Settings,
		gate:     p.shared.Gate,
		pauses:   p.pauses,
		outbox:   &outbox.Outbox{Bus: p.env.Bus},
		health:   p.NewReporter(name, shard),
		tasks:    &task.Queue{Waiting: notify.NewSignal()},
		dryRuns:  &task.Queue{Waiting: notify.NewSignal()},
		census:   p.census,
		turns:    p.turns,
		eraser:   p.Eraser,
		endTurn:  func() {},
		wanted:   notify.NewSignal(),
		retryNow: notify.NewSignal(),
	}
	s.committer = &commit.Committer{
		Store:      p.env.Store,
		Catalog:    p.env.Catalog,
		Table:      name,
		Frequent:   true,
		OnConflict: func() { p.shared.Metrics.CountConflict(name) },
	}
	s.courier = courier.New(courier.Options{
		Bus: p.env.Bus, Store: p.env.Store, Catalog: p.env.Catalog, Log: p.env.Log, Source: name, Shard: shard,
	})
	s.maintainer = p.maintenance.NewMaintainer(s.committer, s.outbox)
	s.notifyMaintainer = func() {
		if first, known := p.supervisors.Known(name); known {
			first.maintainer.Notify()
		}
	}
	s.pipeline = pipeline.New(p.shared, pipeline.Table{
		Name:        name,
		Shard:       shard,
		Committer:   s.committer,
		Outbox:      s.outbox,
		Courier:     s.courier,
		Listener:    s,
		TaskWaiting: s.tasks.Waiting,
	})
	s.maintainer.Follow = s.pipeline.FollowCompaction
	s.maintainer.WriterTasks = s.tasks
	s.watchdog = newWatchdog(s, p.limits)
	return s
}

// Run works while this replica has the shard's lease.
func (s *supervisor) Run(ctx context.Context) {
	defer s.health.Forget()
	defer s.stopped.Store(false)
	s.knowsPause = false
	var background sync.WaitGroup
	defer background.Wait()
	s.pipeline.Activity.ResetQuiet()
	s.pipeline.ForgetScans()
	background.Go(func() { s.watchdog.run(ctx) })
	background.Go(func() { s.courier.Run(ctx, s.committer.Head, s.pipeline.Reread) })
	background.Go(func() { s.serveDryRuns(ctx) })
	defer s.pipeline.Progress.Leave()

	s.endTurn = s.awaitTurn(ctx)
	defer s.endTurn()
	if s.shard == 0 {
		background.Go(func() { s.maintainer.Run(ctx) })
	}

	var sinceCommit setbacks
	for ctx.Err() == nil {
		s.stopped.Store(true)
		settingsChanged := s.settings.Changed.Next()
		current, err := s.awaitSettings(ctx)
		if err != nil {
			return
		}
		if s.shard >= current.Shards {
			s.standBy(ctx, current)
			continue
		}
		if next := s.tasks.Next(); next != nil {
			s.runTask(ctx, next, current)
			continue
		}

		paused, err := s.checkPause(ctx)
		if paused {
			s.rest(ctx, current, settingsChanged)
			continue
		}
		if err != nil {
			s.endTurn()
			s.pipeline.Progress.BeginRun()
			s.afterRun(ctx, current, fault.At(pipeline.StageOpen, err), &sinceCommit)
			continue
		}

		commits, err := s.pipeline.Run(ctx, current, hooks.Policy(s.env, current), settingsChanged)
		s.endTurn()
		if commits > 0 {
			sinceCommit = setbacks{}
		}
		s.afterRun(ctx, current, err, &sinceCommit)
	}
}

// awaitSettings fails only when the context ends.
func (s *supervisor) awaitSettings(ctx context.Context) (*settings.Table, error) {
	s.pipeline.Activity.Enter(pipeline.StageSettings)
	done := s.pipeline.ExpectStart()
	defer done()
	return s.settings.Await(ctx, s.name)
}

// standBy waits for other settings, as a shard that the table no longer has. Shard 0 takes its messages meanwhile.
func (s *supervisor) standBy(ctx context.Context, current *settings.Table) {
	s.pipeline.Progress.ClearInputs()
	s.pipeline.Activity.Idle()
	s.health.Resumed()
	_ = s.health.Fine(ctx) // a failure that is not withdrawn stops no table
	s.settings.AwaitChange(ctx, s.name, current)
}

// afterRun reports why a run ended, as far as that is worth telling, and returns when the next one is to begin.
func (s *supervisor) afterRun(ctx context.Context, current *settings.Table, err error, sinceCommit *setbacks) {
	log := s.env.Log
	sinceCommit.restarts++
	lostRace := errors.Is(err, commit.ErrStale) || errors.Is(err, source.ErrStreamChanged)
	if lostRace {
		sinceCommit.lostRaces++
	}
	switch {
	case errors.Is(err, pipeline.ErrRestart), errors.Is(err, pipeline.ErrVetoed), errors.Is(err, pipeline.ErrShed):
		// The run ended on purpose.
	case s.pauses.Paused(s.name):
		// Whatever went wrong is met again after the resume.
	case errors.Is(err, pipeline.ErrSplit):
		log.Info("reading again in smaller batches", "table", s.name, "cause", pipeline.ErrSplit)
	case ctx.Err() != nil:
		// A table that had failed has said so already, and the stop may just have met one of its retries.
		if err != nil && !errors.Is(err, context.Canceled) && !s.health.Current().Final {
			log.Warn("stopped before all was committed; the rest waits on the stream", "table", s.name, "error", fault.Describe(err))
		}
	case errors.Is(err, pipeline.ErrReread):
		log.Warn("reading again from the checkpoint", "table", s.name, "cause", err)
	case lostRace && sinceCommit.lostRaces < maxLostRaces:
		// A lost race is no failure: someone else has made progress.
		log.Debug("starting again", "table", s.name, "cause", err)
		notify.Sleep(ctx, rand.N(time.Duration(sinceCommit.lostRaces)*lostRacePause))
	default:
		s.fail(ctx, current, err, sinceCommit.restarts)
	}
}

// TableExists implements pipeline.Listener.
func (s *supervisor) TableExists() {
	s.existed.Store(true)
	s.notifyMaintainer()
}

// NothingWaits implements pipeline.Listener. It withdraws a failure, since no commit will come to do so.
func (s *supervisor) NothingWaits(ctx context.Context) error {
	s.endTurn()
	return s.health.Fine(ctx)
}

// Committed implements pipeline.Listener.
func (s *supervisor) Committed() {
	s.existed.Store(true)
	s.census.add(s.name) // again, if the table had been dropped
	s.pipeline.Activity.ResetQuiet()
	s.health.Committed()
	s.notifyMaintainer()
}
