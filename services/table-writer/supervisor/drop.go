package supervisor

import (
	"context"
	"encoding/json"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/task"
)

// afterDrop removes what the job still has of a table that was dropped: its pause, its failures and its key index.
func (s *supervisor) afterDrop(ctx context.Context, purged bool) error {
	s.env.Log.Info("table dropped", "table", s.name, "purged", purged)
	s.census.remove(s.name)
	if err := pause.Store(ctx, s.env.Store, s.name, false); err != nil {
		return err
	}
	if err := s.pauses.Refresh(ctx); err != nil {
		return err
	}
	if err := s.health.Fine(ctx); err != nil {
		return err
	}
	for _, origin := range []events.Origin{events.OriginUpkeep, events.OriginHook} {
		reporter := &health.Reporter{Bus: s.env.Bus, Log: s.env.Log, Gate: s.gate, Gauge: s.health.Gauge, Table: s.name, Origin: origin}
		err := reporter.Fine(ctx)
		reporter.Forget()
		if err != nil {
			return err
		}
	}
	return s.pipeline.RemoveIndex()
}

// overhearDrop removes the key index of a table that another replica is asked to drop. This one may have had the table before.
func (p *Pool) overhearDrop(name events.Table, subject string, body json.RawMessage) {
	request, _ := task.ParseRequest(subject, body) // the owner answers a wrong request
	drop, isDrop := request.Task.(task.Drop)
	s, known := p.supervisors.Known(name)
	if !isDrop || drop.DryRun || !known {
		return
	}
	if err := s.pipeline.RemoveIndex(); err != nil {
		p.env.Log.Warn("cannot delete the key index of a dropped table", "table", name, "error", err)
	}
}
