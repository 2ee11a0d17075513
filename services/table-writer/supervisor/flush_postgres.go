package supervisor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// A flush of a mirror of PostgreSQL waits for what PostgreSQL had committed when it began. Each of its requests asks
// postgres-source how far that is on the bus, and commits what is there. The sequences of the flush carry the answers from
// one request to the next, under these names. No stream has a slash in its name.
const (
	syncThrough = "postgres/through"
	sentLoad    = "postgres/load"
	sentLSN     = "postgres/lsn"
	sentChanges = "postgres/changes"
	silentSince = "postgres/silent-since"
)

const (
	// syncTimeout leaves time for flushWait before the client gives a request up.
	syncTimeout = pgsource.SyncPatience*time.Second + 500*time.Millisecond
	// longestSilence is enough for postgres-source to start again, or for a spare to take over.
	longestSilence = 30 * time.Second
	// resendPause keeps a flush from spinning while postgres-source reads again what has not landed.
	resendPause = 50 * time.Millisecond
)

// postgresFlush is how far a flush has come with postgres-source.
type postgresFlush struct {
	// through is pgsource.SyncReply.Through, and sent the first Sent of any reply.
	through pgmirror.LSN
	sent    *pgmirror.Point
	// silentSince is when postgres-source began not to answer, in Unix seconds, or 0 if it answers.
	silentSince int64
}

// postgresFlushOf reads the sequences of a flush, and reports whether they are those of a mirror's.
func postgresFlushOf(asked map[string]uint64) (f postgresFlush, isOfMirror bool) {
	through, isOfMirror := asked[syncThrough]
	f.through = pgmirror.LSN(through)
	f.silentSince = int64(asked[silentSince])
	if load := asked[sentLoad]; load != 0 {
		f.sent = &pgmirror.Point{Load: int64(load), Position: pgmirror.Position{LSN: pgmirror.LSN(asked[sentLSN]), Changes: asked[sentChanges]}}
	}
	return f, isOfMirror
}

// sequences is the reverse of postgresFlushOf.
func (f postgresFlush) sequences() map[string]uint64 {
	sequences := map[string]uint64{syncThrough: uint64(f.through), silentSince: uint64(f.silentSince)}
	if f.sent != nil {
		sequences[sentLoad] = uint64(f.sent.Load)
		sequences[sentLSN] = uint64(f.sent.Position.LSN)
		sequences[sentChanges] = f.sent.Position.Changes
	}
	return sequences
}

// sync asks postgres-source, and takes its answer in.
func (f *postgresFlush) sync(ctx context.Context, b *bus.Bus, name events.Table) (*pgsource.Problem, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	request := pgsource.SyncRequest{Table: name, Through: f.through}
	reply, err := bus.Ask[pgsource.SyncReply](ctx, b, service.PostgresSource, pgsource.SyncSubject, request)
	if err != nil {
		f.silentSince = cmp.Or(f.silentSince, time.Now().Unix())
		return nil, err
	}
	f.silentSince = 0
	f.through = cmp.Or(f.through, reply.Through)
	f.sent = cmp.Or(f.sent, reply.Sent)
	return reply.Problem, nil
}

func failedBy(problem *pgsource.Problem) events.FlushReply {
	reply := events.FlushReply{State: events.FlushFailed, Error: problem.Text}
	if problem.Hint != "" {
		reply.Error += "; " + problem.Hint
	}
	return reply
}

// flushUnknown is the reply for a name with no table and no message. PostgreSQL may just have got a table for it.
func (p *Pool) flushUnknown(ctx context.Context, name events.Table) events.FlushReply {
	var flush postgresFlush
	problem, err := flush.sync(ctx, p.env.Bus, name)
	switch {
	case err != nil:
		return events.FlushReply{State: events.FlushUnknown}
	case problem != nil:
		return failedBy(problem)
	}
	return events.FlushReply{State: events.FlushPending, Through: flush.sequences()}
}

// flushPostgres is flushTarget for a mirror of PostgreSQL, or for a table that is about to become one.
func (p *Pool) flushPostgres(
	ctx context.Context, name events.Table, current *settings.Table, asked map[string]uint64,
) (events.FlushReply, error) {
	flush, _ := postgresFlushOf(asked)
	problem, syncErr := flush.sync(ctx, p.env.Bus, name)
	if problem != nil {
		return failedBy(problem), nil
	}
	own, err := p.flushShard(ctx, flushTarget{name: name}, current, asked)
	if err != nil {
		return events.FlushReply{State: events.FlushPending, Through: flush.sequences(), Error: fault.Describe(err)}, nil
	}
	if own.State == events.FlushFailed {
		return own, nil
	}
	if own.State == events.FlushDone && p.hasReached(name, flush.sent) {
		return own, nil
	}

	reply := events.FlushReply{State: events.FlushPending, Through: flush.sequences(), Error: own.Error}
	if own.State != events.FlushPending {
		notify.Sleep(ctx, resendPause)
	} else if flush.sent != nil {
		// All that the flush needs is on the bus, so it waits for no later message.
		maps.Copy(reply.Through, own.Through)
	}
	switch {
	case errors.Is(syncErr, bus.ErrNoAnswer):
		reply.Error = "no postgres-source answers for this mirror; start one with `lakemill up --postgres URL`"
	case syncErr != nil:
		reply.Error = fault.Describe(syncErr)
	}
	if syncErr != nil && own.State != events.FlushPending && time.Since(time.Unix(flush.silentSince, 0)) > longestSilence {
		reply.State = events.FlushFailed
	}
	return reply, nil
}

// hasReached reports whether the newest version that a table's writer knows has the rows of a point, which may be nil.
func (p *Pool) hasReached(name events.Table, point *pgmirror.Point) bool {
	s, known := p.supervisors.Known(name)
	if point == nil || !known || s.committer.Head() == nil {
		return false
	}
	state, err := commit.StateOf(s.committer.Head())
	return err == nil && state.Postgres.Reaches(*point)
}
