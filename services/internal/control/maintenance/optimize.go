package maintenance

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// Serve answers `lakemill optimize` for the tables that this replica compacts. maintainerOf returns none while the
// service is not at work.
func (s *Scheduler) Serve(group *bus.Group, maintainerOf func(events.Table) (*Maintainer, bool)) error {
	endpoint := bus.Endpoint{Name: "optimize", Subject: task.OptimizeSubjects, Everyone: true}
	return bus.Serve(s.Endpoints, endpoint, func(ctx context.Context, subject string, body json.RawMessage) (task.Report, error) {
		table, err := task.TableOf(subject)
		if err != nil {
			return task.Report{}, err
		}
		if phase := s.gate.Confirmed(ctx); phase.Halted {
			return task.Report{Done: true, Halted: true, Error: phase.Reason}, nil
		}

		_ = s.config.Refresh(ctx) // what was set before the request must hold for it
		current, err := s.config.Table(ctx, table)
		if err != nil || !s.compacts(current) || !group.Mine(string(table)) {
			return task.Report{}, bus.ErrNotMine
		}
		maintainer, ok := maintainerOf(table)
		if !ok {
			return task.Report{}, bus.ErrNotMine
		}

		request, err := task.ParseRequest(subject, body)
		if err != nil {
			return task.Report{}, err
		}
		return maintainer.tasks.Take(ctx, request), nil
	})
}

// MoveView compacts as `lakemill optimize` does, if the table has a read-optimized view that is behind. The maintainer
// must be running. A table whose target format is Avro keeps its view where it is.
func (m *Maintainer) MoveView(ctx context.Context, s *settings.Table) error {
	head, err := m.committer.Load(ctx)
	if err != nil || head.Outside || !view.Kept(head, s.LandingFormat) {
		return err
	}
	pointer, err := view.PointerOf(head)
	if err != nil || pointer.IsCurrent(head) {
		return err
	}
	request := task.Request{ID: rand.Text(), Task: task.Optimize{}}
	for ctx.Err() == nil {
		report := m.tasks.Take(ctx, request)
		if report.Error != "" {
			return errors.New(report.Error)
		}
		if report.Done {
			return nil
		}
	}
	return ctx.Err()
}
