package tablewriter

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// acceptGap moves a table on to the first message that its stream still has.
func (w *writer) acceptGap(ctx context.Context, subject string, _ struct{}) (passed uint64, err error) {
	name, err := events.ParseTable(strings.TrimPrefix(subject, checkpoint.AcceptGapSubject("")))
	if err != nil {
		return 0, fault.New(fault.Permanent, err, "")
	}
	if !w.group.Mine(string(name)) {
		return 0, bus.ErrNotMine
	}
	// While the job is halted, the settings have not been asked for.
	s, err := w.config.Table(ctx, name)
	if err != nil {
		return 0, err
	}
	if !s.Reads(name) {
		return 0, fmt.Errorf("%s reads no stream of yours, so it has no gap", name)
	}
	inputs, err := checkpoint.Inputs(ctx, w.Bus, name, s.Source(), 0)
	if err != nil {
		return 0, err
	}
	head, err := w.Catalog.Load(ctx, name, nil)
	if err != nil {
		return 0, err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return 0, err
	}
	start, err := checkpoint.Resume(ctx, w.Bus, w.Store, name, s.Source(), inputs[1], state)
	if err != nil {
		return 0, err
	}
	passed, err = start.AcceptGap(ctx, w.Store, name)
	if err != nil {
		return 0, err
	}
	if t, ok := w.tables.Known(name); ok {
		t.retry.Raise()
	}
	return passed, nil
}
