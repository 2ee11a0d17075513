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

// acceptGap moves a table on to the first message that each of its streams still has. It returns how many sequences that passed over.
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

	starts, err := p.startsOnUsersStreams(ctx, name, current)
	if err != nil {
		return 0, err
	}
	for _, start := range starts {
		count, err := start.AcceptGap(ctx, p.env.Store, name)
		if err != nil {
			return 0, err
		}
		passed += count
	}
	if s, known := p.supervisors.Known(name); known {
		s.retryNow.Raise()
	}
	return passed, nil
}

// startsOnUsersStreams is where a table stands on each stream of the user's that it reads.
func (p *Pool) startsOnUsersStreams(ctx context.Context, name events.Table, current *settings.Table) ([]*checkpoint.Start, error) {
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
	var starts []*checkpoint.Start
	// The first input is the ingest stream.
	for _, input := range inputs[1:] {
		start, err := locator.Resume(ctx, input, state)
		if err != nil {
			return nil, err
		}
		starts = append(starts, start)
	}
	return starts, nil
}
