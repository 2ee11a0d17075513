package postgressource

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/postgres-source/session"
)

const (
	// patience is how long a request waits for the session.
	patience = pgsource.SyncPatience*time.Second - courtesy
	// pollInterval is the time between two questions to the session, while a request waits.
	pollInterval = 10 * time.Millisecond
	// courtesy is how much later a source answers for a table that may well be another's, so that the other's answer is the one.
	courtesy = 500 * time.Millisecond
)

func (s *source) serve(endpoints *bus.Endpoints) error {
	report := func(context.Context, string, struct{}) (pgsource.Report, error) { return s.report(), nil }
	if err := bus.Serve(endpoints, bus.Endpoint{Name: "report", Subject: pgsource.ReportSubject, Everyone: true}, report); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, bus.Endpoint{Name: "table", Subject: pgsource.TableSubject, Everyone: true}, s.table); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, bus.Endpoint{Name: "sync", Subject: pgsource.SyncSubject, Everyone: true}, s.sync); err != nil {
		return err
	}
	return bus.Serve(endpoints, bus.Endpoint{Name: "resync", Subject: pgsource.ResyncSubject, Everyone: true}, s.resync)
}

func (s *source) table(_ context.Context, _ string, request pgsource.TableRequest) (pgsource.TableReport, error) {
	for _, table := range s.report().Tables {
		if table.Table == request.Table && table.Phase != pgsource.LeftOut {
			return table, nil
		}
	}
	return pgsource.TableReport{}, bus.ErrNotMine
}

func (s *source) sync(ctx context.Context, _ string, request pgsource.SyncRequest) (pgsource.SyncReply, error) {
	reply := pgsource.SyncReply{Through: request.Through}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var err error
	for !s.report().Spare {
		err = s.advanceSync(waiting, request.Table, &reply)
		if errors.Is(err, bus.ErrNotMine) {
			return reply, err
		}
		if reply.Sent != nil || reply.Problem != nil {
			return reply, nil
		}
		if !notify.Sleep(waiting, pollInterval) {
			break
		}
	}

	report := s.report()
	if report.Spare {
		return reply, bus.ErrNotMine
	}
	reply.Problem = report.Problem
	if errors.Is(err, session.ErrAnothersMirror) {
		reply.Problem = session.ProblemOf(err)
	}
	if !isAtWorkFor(report, request.Table) {
		notify.Sleep(ctx, courtesy)
	}
	return reply, nil
}

// advanceSync brings a reply as far as the session can now.
func (s *source) advanceSync(ctx context.Context, table events.Table, reply *pgsource.SyncReply) (err error) {
	current := s.board.running()
	if current == nil {
		return nil
	}
	if reply.Through == 0 {
		reply.Through, err = current.Mark(ctx, table)
		if err != nil {
			return err
		}
	}
	next, err := current.Sync(ctx, table, reply.Through)
	if err == nil {
		*reply = next
	}
	return err
}

func isAtWorkFor(report pgsource.Report, table events.Table) bool {
	return slices.ContainsFunc(report.Tables, func(t pgsource.TableReport) bool { return t.Table == table && t.Phase != pgsource.LeftOut })
}

func (s *source) resync(ctx context.Context, _ string, request pgsource.ResyncRequest) (pgsource.ResyncReply, error) {
	if s.report().Spare {
		return pgsource.ResyncReply{}, bus.ErrNotMine
	}
	for deadline := time.Now().Add(patience); s.board.running() == nil && time.Now().Before(deadline); {
		if !notify.Sleep(ctx, pollInterval) {
			return pgsource.ResyncReply{}, ctx.Err()
		}
	}
	current := s.board.running()
	if current == nil {
		starting := &pgsource.Problem{Text: "postgres-source is still starting", Hint: "try again"}
		return pgsource.ResyncReply{Problem: cmp.Or(s.report().Problem, starting)}, nil
	}

	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := current.Resync(waiting, request.Table)
	if errors.Is(err, bus.ErrNotMine) {
		return pgsource.ResyncReply{}, err
	}
	return pgsource.ResyncReply{Problem: session.ProblemOf(err)}, nil
}
