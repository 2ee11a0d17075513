package maintenance

import (
	"context"
	"encoding/json"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// reportPlan tells a user who asked what is to be done.
func reportPlan(o *task.Progress, p *plan) {
	o.Update(func(r *task.Report) {
		r.PlannedBytes, r.ReadBytes = 0, 0
		for _, t := range p.tasks {
			r.PlannedBytes += t.bytes()
			for i := 0; o.Optimize().DryRun && i < len(t.files); i++ {
				r.Plan = append(r.Plan, task.Planned{Path: t.files[i].FilePath(), Format: string(t.files[i].Format()), Bytes: t.files[i].FileSizeBytes(), Why: t.why[i]})
			}
		}
	})
}

// Serve answers the orders for the tables that this replica compacts. keeper returns none while the
// service is not at work.
func (s *Scheduler) Serve(group *bus.Group, keeper func(events.Table) (*Maintainer, bool)) error {
	endpoint := bus.Endpoint{Name: "optimize", Subject: task.OptimizeSubjects, Everyone: true}
	return bus.Serve(s.Endpoints, endpoint, func(ctx context.Context, subject string, body json.RawMessage) (report task.Report, err error) {
		table, err := task.TableOf(subject)
		if err != nil {
			return report, err
		}
		if phase := s.gate.Confirmed(ctx); phase.Halted {
			return task.Report{Done: true, Halted: true, Error: phase.Reason}, nil
		}
		_ = s.config.Refresh(ctx) // what was set before the order must hold for it
		current, err := s.config.Table(ctx, table)
		if err != nil || !s.compacts(current) || !group.Mine(string(table)) {
			return report, bus.ErrNotMine
		}
		k, ok := keeper(table)
		if !ok {
			return report, bus.ErrNotMine
		}
		asked, err := task.ParseRequest(subject, body)
		if err != nil {
			return report, err
		}
		return k.orders.Take(ctx, asked), nil
	})
}
