package supervisor

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// acceptGap moves a table on to the first message that its stream still has. It returns how many sequences that passed over.
func (p *Pool) acceptGap(ctx context.Context, subject string, _ struct{}) (passed uint64, err error) {
	name, err := events.ParseTable(strings.TrimPrefix(subject, checkpoint.AcceptGapSubject("")))
	if err != nil {
		return 0, fault.New(fault.Permanent, err, "")
	}
	if !p.Owns(name) {
		return 0, bus.ErrNotMine
	}
	// The settings come from the follower and not from the pipeline, which has none while the job is halted.
	current, err := p.shared.Settings.Table(ctx, name)
	if err != nil {
		return 0, err
	}
	if !current.Reads(name) {
		return 0, fmt.Errorf("%s reads no stream of yours, so it has no gap", name)
	}

	start, err := p.startOnUsersStream(ctx, name, current)
	if err != nil {
		return 0, err
	}
	passed, err = start.AcceptGap(ctx, p.env.Store, name)
	if err != nil {
		return 0, err
	}
	if s, known := p.supervisors.Known(name); known {
		s.retryNow.Raise()
	}
	return passed, nil
}

// startOnUsersStream is where a table that reads a stream of the user's stands on it.
func (p *Pool) startOnUsersStream(ctx context.Context, name events.Table, current *settings.Table) (*checkpoint.Start, error) {
	inputs, err := checkpoint.Inputs(ctx, p.env.Bus, name, current.Source(), 0)
	if err != nil {
		return nil, err
	}
	head, err := p.env.Catalog.Load(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	locator := checkpoint.Locator{Bus: p.env.Bus, Files: p.env.Store, Table: name, Source: current.Source()}
	// The first input is the ingest stream.
	return locator.Resume(ctx, inputs[1], state)
}
