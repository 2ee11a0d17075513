package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// taskRaces tries a task again at once when it loses a race with maintenance or another shard.
var taskRaces = retry.Policy{MaxTries: 10, When: func(err error) bool { return errors.Is(err, commit.ErrStale) }}

// takeTask queues a task for a table of this replica, or reports on it if the request is a repeat.
func (p *Pool) takeTask(ctx context.Context, subject string, body json.RawMessage) (task.Report, error) {
	name, err := task.TableOf(subject)
	if err != nil {
		return task.Report{}, err
	}
	if subject == pause.Subject(name) {
		return task.Report{}, bus.ErrNotMine // it has an endpoint of its own
	}
	phase := p.shared.Gate.Confirmed(ctx)
	if phase.Halted {
		return task.Report{Done: true, Halted: true, Error: phase.Reason}, nil
	}
	_ = p.shared.Settings.Refresh(ctx) // what was set before the task must hold for it

	s, ok := p.supervisors.Get(name)
	if !ok || !p.Owns(name) {
		p.overhearDrop(name, subject, body)
		return task.Report{}, bus.ErrNotMine
	}
	request, err := task.ParseRequest(subject, body)
	if err != nil {
		return task.Report{}, err
	}
	if task.IsDryRun(request.Task) {
		return s.dryRuns.Take(ctx, request), nil
	}
	return s.tasks.Take(ctx, request), nil
}

// runTask runs a task of any kind. That happens between two runs of the pipeline, so that the table's own commits do
// not come in its way. The table's events wait on the stream meanwhile.
func (s *supervisor) runTask(ctx context.Context, progress *task.Progress, current *settings.Table) {
	s.pipeline.Activity.Enter(pipeline.StageTask)
	// The log has neither the task's arguments nor its error, since both may hold values that are being erased.
	log := s.env.Log.With("table", s.name, "task", progress.Task.Kind(), "id", progress.ID)
	log.Info("task started")
	err := taskRaces.Do(ctx, func() error {
		return fault.Guard(func() error { return s.tryTask(ctx, progress, current) })
	})
	if errors.Is(err, commit.ErrStale) {
		hint := "other commits keep coming; stop them for a while: " + advice.Set(s.name, "lakemill.shards=1", "self-optimizing.enabled=false")
		err = fault.New(fault.Retryable, err, hint)
	}
	log.Info("task ended", "done", err == nil)
	s.tasks.Finish(ctx, progress, err)
}

// serveDryRuns runs the dry runs of tasks, one at a time, until the context ends.
func (s *supervisor) serveDryRuns(ctx context.Context) {
	for {
		select {
		case <-s.dryRuns.Waiting:
		case <-ctx.Done():
			return
		}
		for progress := s.dryRuns.Next(); progress != nil; progress = s.dryRuns.Next() {
			err := fault.Guard(func() error {
				current, err := s.settings.Table(ctx, s.name)
				if err != nil {
					return err
				}
				return s.tryTask(ctx, progress, current)
			})
			s.dryRuns.Finish(ctx, progress, err)
		}
	}
}

func (s *supervisor) tryTask(ctx context.Context, progress *task.Progress, current *settings.Table) error {
	head, err := s.committer.Load(ctx)
	if err != nil {
		return err
	}
	_, isDrop := progress.Task.(task.Drop)
	if !head.Exists() && !isDrop {
		return fmt.Errorf("%w: %s", catalog.ErrNoTable, s.name)
	}

	policy := hooks.Policy(s.env, current)
	table := task.Table{
		Head:      head,
		Settings:  current,
		Bus:       s.env.Bus,
		Committer: s.committer,
		Policy:    policy,
		Outbox:    s.outbox,
		JobRun:    s.gate.Phase().Run,
		Scratch:   s.env.Scratch,
		AfterDrop: s.afterDrop,
		ReplayRejects: func(ctx context.Context, progress *task.Progress) error {
			return s.pipeline.Replay(ctx, current, policy, progress)
		},
		Erase:      s.eraser.Erase,
		MoveView:   func(ctx context.Context) error { return s.maintainer.MoveView(ctx, current) },
		WakeShards: func(ctx context.Context) { s.wakeShards(ctx, current.Shards) },
	}
	return progress.Task.(task.WriterTask).Run(ctx, table, progress)
}
