package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// pausePollInterval bounds the delay for a replica that no request has told of a pause or a resume.
const pausePollInterval = 30 * time.Second

// FollowPauses reads the paused tables now and then, until the context ends.
func (p *Pool) FollowPauses(ctx context.Context) {
	for notify.Sleep(ctx, pausePollInterval) {
		_ = p.pauses.Refresh(ctx) // the known state stays until the next look
	}
}

// interrupt ends the run, or the wait, of each shard of a table that this replica has.
func (p *Pool) interrupt(name events.Table) {
	for _, s := range p.supervisors.All() {
		if s.name == name {
			s.tasks.Waiting.Raise()
		}
	}
}

// answerPause also works while the job is halted, so that the table which halted it can be paused before a resume.
func (p *Pool) answerPause(ctx context.Context, subject string, request pause.Request) (pause.Reply, error) {
	name, err := task.TableOf(subject)
	if err != nil {
		return pause.Reply{}, err
	}
	err = p.pauses.Refresh(ctx)
	switch {
	case request.Shard < 0 || !p.Owns(shardKey(name, request.Shard)):
		return pause.Reply{}, bus.ErrNotMine
	case err != nil:
		return pause.Reply{}, err
	case request.Paused != nil:
		return p.storePause(ctx, name, request)
	}
	return pause.Reply{Busy: p.pauses.Paused(name) && p.staysBusy(ctx, name, request.Shard)}, nil
}

func (p *Pool) storePause(ctx context.Context, name events.Table, request pause.Request) (pause.Reply, error) {
	_ = p.shared.Settings.Refresh(ctx) // the number of shards may just have changed
	current, err := p.shared.Settings.Table(ctx, name)
	if err != nil {
		return pause.Reply{}, err
	}
	wasPaused := p.pauses.Paused(name)
	if !wasPaused && !request.New && p.hasNeverBeenFed(ctx, name, current) {
		return pause.Reply{Unknown: true}, nil
	}

	paused := *request.Paused
	reply := pause.Reply{Changed: paused != wasPaused, Shards: current.Shards, OwnStream: current.Reads(name) && current.Bucket == ""}
	if !reply.Changed {
		return reply, nil
	}
	if err := pause.Store(ctx, p.env.Store, name, paused); err != nil {
		return pause.Reply{}, err
	}
	if paused {
		p.env.Log.Info("table paused", "table", name)
	} else {
		p.env.Log.Info("table resumed", "table", name)
	}
	return reply, p.pauses.Refresh(ctx)
}

// hasNeverBeenFed is false if that cannot be found out, since a table with such trouble is one that users pause.
func (p *Pool) hasNeverBeenFed(ctx context.Context, name events.Table, current *settings.Table) bool {
	inputs := []checkpoint.Input{checkpoint.Ingest(name)}
	own, ownErr := checkpoint.Inputs(ctx, p.env.Bus, name, current.Source(), 0)
	through, lastErr := lastSequences(ctx, p.env.Bus, append(own, inputs...), nil)
	return errors.Join(ownErr, lastErr) == nil && p.isUnknown(ctx, name, current, through)
}

// staysBusy waits a while for a paused shard to end its run. A shard that is changing hands counts as busy, since its
// last owner may still be committing.
func (p *Pool) staysBusy(ctx context.Context, name events.Table, shard int) bool {
	if p.shared.Gate.Confirmed(ctx).Halted || p.Admit(name) != nil {
		return false
	}
	s, ok := p.supervisors.Get(shardKey(name, shard))
	if !ok {
		return true
	}
	s.wanted.Raise()
	for deadline := time.Now().Add(flushWait); !s.stopped.Load(); {
		if time.Now().After(deadline) || !notify.Sleep(ctx, 5*time.Millisecond) {
			return true
		}
	}
	return false
}

// pausedReply answers the flush of a paused table. Its state is one at which clients of every release stop waiting.
func pausedReply(name events.Table) events.FlushReply {
	return events.FlushReply{State: events.FlushFailed, Paused: true, Error: string(name) + " is paused; " + pause.Hint(name)}
}

// checkPause reports whether the shard is paused. If it is not, the shard counts as running from here on. It fails if the
// stored state has not been read since the replica got the lease.
func (s *supervisor) checkPause(ctx context.Context) (paused bool, err error) {
	// This comes before the look at the state, so that a pause which the look misses finds the shard running.
	s.stopped.Store(false)
	if !s.knowsPause {
		err = s.pauses.Refresh(ctx)
		s.knowsPause = err == nil
	}
	if s.pauses.Paused(s.name) {
		return true, nil
	}
	if s.health.IsPaused() {
		s.pipeline.Activity.ResetQuiet() // the time of a pause is no stall
		s.health.Resumed()
	}
	return false, err
}

// rest takes the place of a run while the table is paused. It returns for a resume, a task or other settings.
func (s *supervisor) rest(ctx context.Context, current *settings.Table, settingsChanged <-chan struct{}) {
	s.pipeline.Activity.Idle()
	healthErr := s.health.Paused(ctx)
	s.stopped.Store(true)
	recheck, restErr := s.pipeline.Rest(ctx, current)
	s.endTurn()

	var retry <-chan time.Time
	if err := errors.Join(healthErr, restErr); err != nil {
		s.env.Log.Debug("cannot look after a paused table", "table", s.name, "error", err)
		retry = time.After(failedPause)
	}
	select {
	case <-s.tasks.Waiting:
	case <-settingsChanged:
	case <-retry:
	case <-ctx.Done():
	case <-recheck:
		notify.Sleep(ctx, time.Second) // each new message may raise it again
	}
}
