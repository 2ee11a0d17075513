package tablewriter

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/position"
)

// scanInterval is how often an idle table records how far a stream had nothing for it. That must be
// well within the time that the stream keeps a message.
func scanInterval(in *input) time.Duration {
	if age := in.Info.Config.MaxAge; age > 0 {
		return min(max(age/4, time.Second), 30*time.Second)
	}
	return 30 * time.Second
}

// saveScanned does so for a user's stream, if everything that was read from it has committed.
func (a *attempt) saveScanned(ctx context.Context) {
	for _, in := range a.sources {
		a.mu.Lock()
		committed := a.committed[in.Stream]
		a.mu.Unlock()
		through := in.tap.Passed()
		if in.Stream == events.IngestStream || committed < in.position || through <= max(in.scanned, committed) {
			continue
		}
		// If this fails, the next tick tries again.
		if in.SaveScanned(ctx, a.Store, a.name, in.position, through) == nil {
			in.scanned = through
		}
	}
}

// acceptGap moves a table on to the first message that its stream still has.
func (w *writer) acceptGap(ctx context.Context, subject string, _ struct{}) (passed uint64, err error) {
	name, err := events.ParseTable(strings.TrimPrefix(subject, position.AcceptGapSubject("")))
	if err != nil {
		return 0, fault.New(fault.Lasting, err, "")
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
	inputs, err := position.Inputs(ctx, w.Bus, name, s, 0)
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
	start, err := position.Find(ctx, w.Bus, inputs[1], state)
	if err != nil {
		return 0, err
	}
	scanned, err := start.Scanned(ctx, w.Bus, w.Store, name, s)
	if err != nil || start.Info.State.FirstSeq <= scanned+1 {
		return 0, err
	}
	if err := start.SaveScanned(ctx, w.Store, name, start.After, start.Info.State.FirstSeq-1); err != nil {
		return 0, err
	}
	if t, ok := w.tables.Known(name); ok {
		t.retry.Raise()
	}
	return start.Info.State.FirstSeq - 1 - scanned, nil
}
