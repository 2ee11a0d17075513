package supervisor

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// flushWait is how long one request is held. The client then asks again, and so finds a new owner.
const flushWait = time.Second

// flushTarget is what the subject of a flush names: a whole table, or with oneShard a shard of it.
type flushTarget struct {
	name     events.Table
	shard    int
	oneShard bool
}

// parseFlushSubject takes a subject that one of the two flush endpoints has matched.
func parseFlushSubject(subject string) (flushTarget, error) {
	tokens := strings.Split(strings.TrimPrefix(subject, events.FlushSubject("")), ".")
	name, err := events.ParseTable(tokens[0] + "." + tokens[1])
	target := flushTarget{name: name, oneShard: len(tokens) > 2}
	if err == nil && target.oneShard {
		target.shard, err = strconv.Atoi(tokens[2])
	}
	if err != nil || target.shard < 0 {
		return flushTarget{}, fault.Permanentf("", "%s names no table", subject)
	}
	return target, nil
}

// flush answers for the tables and the shards that belong to this replica.
func (p *Pool) flush(ctx context.Context, subject string, request events.FlushRequest) (events.FlushReply, error) {
	target, err := parseFlushSubject(subject)
	if err != nil {
		return events.FlushReply{}, err
	}
	if !p.Owns(shardKey(target.name, target.shard)) {
		return events.FlushReply{}, bus.ErrNotMine
	}

	var reply events.FlushReply
	if !p.shared.Gate.Confirmed(ctx).Halted {
		reply, err = p.flushTarget(ctx, target, request.Through)
	}
	phase := p.shared.Gate.Phase()
	if phase.Halted && reply.State != events.FlushDone {
		return events.FlushReply{State: events.FlushHalted, Error: phase.Reason}, nil
	}
	if err != nil {
		return events.FlushReply{State: events.FlushPending, Through: request.Through, Error: fault.Describe(err)}, nil
	}
	return reply, nil
}

// flushTarget returns an error if the client should ask again. asked has the sequences that an earlier reply to the
// same flush fixed, and is nil for a first request.
func (p *Pool) flushTarget(ctx context.Context, target flushTarget, asked map[string]uint64) (events.FlushReply, error) {
	if p.pauses.Paused(target.name) {
		return pausedReply(target.name), nil
	}
	_ = p.shared.Settings.Refresh(ctx) // what was set before the flush must hold for what it commits
	current, err := p.shared.Settings.Table(ctx, target.name)
	if err != nil {
		return events.FlushReply{}, err
	}
	if target.oneShard {
		return p.flushShard(ctx, target, current, asked)
	}

	if _, isOfMirror := postgresFlushOf(asked); isOfMirror || current.Postgres != "" {
		return p.flushPostgres(ctx, target.name, current, asked)
	}
	var reply events.FlushReply
	if current.Shards > 1 {
		reply = flushAllShards(ctx, p.env.Bus, target.name, current.Shards, asked)
	} else {
		reply, err = p.flushShard(ctx, target, current, asked)
	}
	if err == nil && reply.State == events.FlushUnknown {
		return p.flushUnknown(ctx, target.name), nil
	}
	if err != nil || reply.State != events.FlushDone {
		return reply, err
	}
	return p.flushRouted(ctx, target.name, current, reply, asked)
}

func (p *Pool) flushShard(
	ctx context.Context, target flushTarget, current *settings.Table, asked map[string]uint64,
) (events.FlushReply, error) {
	name := target.name
	inputs, err := checkpoint.Inputs(ctx, p.env.Bus, name, current.Source(), target.shard)
	if err != nil {
		return events.FlushReply{}, err
	}
	if inputs == nil {
		return events.FlushReply{}, errors.New("the number of shards is changing")
	}
	through, err := lastSequences(ctx, p.env.Bus, inputs, asked)
	if err != nil {
		return p.cannotFlush(name, err)
	}

	if p.isUnknown(ctx, name, current, through) {
		return events.FlushReply{State: events.FlushUnknown}, nil
	}
	if err := p.Admit(name); err != nil {
		return events.FlushReply{State: events.FlushFailed, Error: fault.Describe(err)}, nil
	}
	s, ok := p.supervisors.Get(shardKey(name, target.shard))
	if !ok {
		return events.FlushReply{}, errors.New("table-writer is starting or stopping")
	}
	// Shard 0 runs a rewind, and the others learn of it only from the table. One that cannot be read is the run's to report.
	if target.shard > 0 && asked == nil {
		_, _ = s.committer.Peek(ctx)
	}
	flush := shardFlush{inputs: inputs, through: through, fresh: asked == nil}
	if current.Bucket == "" {
		return s.awaitFlush(ctx, flush), nil
	}

	flush.bucketStream = current.SourceStream
	flush.ticket = s.pipeline.Progress.TicketOf(asked)
	reply := s.awaitFlush(ctx, flush)
	reply.Through = maps.Clone(reply.Through)
	reply.Through[flush.ticket.Name] = flush.ticket.Number
	return reply, nil
}

// shardFlush is what one request of a flush waits for.
type shardFlush struct {
	inputs []checkpoint.Input
	// through has, by stream, the last message that must be committed.
	through map[string]uint64
	// fresh is set for a flush's first request.
	fresh bool
	// bucketStream and ticket are set if the table mirrors a bucket.
	bucketStream string
	ticket       pipeline.Ticket
}

// lastSequences returns, by stream, the last message that a flush must wait for.
func lastSequences(ctx context.Context, b *bus.Bus, inputs []checkpoint.Input, asked map[string]uint64) (map[string]uint64, error) {
	through := map[string]uint64{}
	for _, input := range inputs {
		var last uint64
		for _, filter := range input.Filters {
			message, err := b.Stream(input.Stream).Last(ctx, filter)
			if err != nil {
				return nil, err
			}
			last = max(last, message.Sequence)
		}
		// What was asked for counts only as a limit, since the stream may have been made again, with lower sequences.
		if limit, ok := asked[input.Stream]; ok {
			last = min(last, limit)
		}
		through[input.Stream] = last
	}
	return through, nil
}

// isUnknown reports whether a name has no stream of its own, no message and no table.
func (p *Pool) isUnknown(ctx context.Context, name events.Table, current *settings.Table, through map[string]uint64) bool {
	if current.SourceStream != "" && len(current.Routes) == 0 {
		return false
	}
	for _, last := range through {
		if last != 0 {
			return false
		}
	}
	_, err := catalog.Read(ctx, p.env.Catalog, name)
	return errors.Is(err, catalog.ErrNoTable)
}

// cannotFlush is the answer when a stream cannot be asked: try again, unless the table has failed for good.
func (p *Pool) cannotFlush(name events.Table, err error) (events.FlushReply, error) {
	if s, known := p.supervisors.Known(name); known {
		if failure := s.health.Current(); failure.Final {
			return events.FlushReply{State: events.FlushFailed, Error: describe(failure)}, nil
		}
	}
	return events.FlushReply{}, err
}

func describe(failure events.Failure) string { return failure.Error + "; " + failure.Hint }

// awaitFlush waits a while for the shard to commit through the sequences.
func (s *supervisor) awaitFlush(ctx context.Context, flush shardFlush) events.FlushReply {
	progress := s.pipeline.Progress
	s.wanted.Raise()
	tryAgain := progress.RequestFlush(flush.through, flush.fresh)
	if tryAgain {
		s.retryNow.Raise()
	}

	deadline := time.After(flushWait)
	for {
		progressed := progress.Changed.Next()
		phaseChanged := s.gate.Changed.Next()
		reply := s.checkFlush(ctx, flush)
		if reply.State == events.FlushDone {
			// Whoever flushes may read the table next, by its version hint. A failure of that undoes no commit.
			_ = s.committer.WriteHint(ctx)
		}
		if reply.State != events.FlushPending {
			return reply
		}
		select {
		case <-progressed:
			continue
		case <-phaseChanged:
		case <-deadline:
		case <-ctx.Done():
		}
		return reply
	}
}

func (s *supervisor) checkFlush(ctx context.Context, flush shardFlush) events.FlushReply {
	if s.pauses.Paused(s.name) {
		return pausedReply(s.name)
	}
	if s.pipeline.RestartIfRewound() {
		// The positions are those from before the rewind. A failure is told once a run has opened the table again.
		return events.FlushReply{State: events.FlushPending, Through: flush.through}
	}
	failure := s.health.Current()
	status := s.pipeline.Progress.CheckFlush(flush.inputs, flush.through)
	if status.Done && flush.bucketStream != "" {
		status.Done = s.pipeline.Progress.CheckComparison(flush.ticket, flush.through[flush.bucketStream])
	}
	if status.LacksInputs {
		s.pipeline.RecheckInputs()
	}
	reply := flushReply(status, failure, flush.through)

	// Until the run notices that a stream was replaced, its positions are those of the old one.
	for stream, identity := range status.Identities {
		holds, err := identity.Holds(ctx, s.env.Bus.Stream(stream))
		if holds {
			continue
		}
		reply.State = events.FlushPending
		// An idle run may never notice by itself, and the flush would then wait for ever.
		if err == nil {
			s.pipeline.Reread()
		}
	}
	return reply
}

// flushReply tells of a failure only if the flush is not done, and fails the flush only for a final one that it has seen happen.
func flushReply(status pipeline.FlushStatus, failure events.Failure, through map[string]uint64) events.FlushReply {
	if status.Done {
		return events.FlushReply{State: events.FlushDone, Through: through}
	}
	reply := events.FlushReply{State: events.FlushPending, Through: through}
	if failure.Attempt == 0 {
		return reply
	}
	reply.Error = describe(failure)
	if failure.Final && status.RunFailed {
		reply.State = events.FlushFailed
	}
	return reply
}
