package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// addFailure shows one of the table's failures. Only a writer's changes its state, and a final one is not replaced.
func (t *Table) addFailure(f events.Failure) {
	switch {
	case f.Origin == events.OriginHook:
		t.HookFails = true
		t.Notices = append(t.Notices, "after the commit: "+f.Error+"; "+f.Hint)
		t.noteCommands(f.Hint)
	case f.Origin != events.OriginWriter:
		t.Upkeep = f.Error + "; " + f.Hint
		t.noteCommands(f.Hint)
	case t.State != Failed && t.State != Paused:
		t.Error = f.Error
		t.Hint = f.Hint
		t.State = Retrying
		if f.Final {
			t.State = Failed
		}
	}
}

// noteCommands records those of a hint that has become part of a notice.
func (t *Table) noteCommands(hint string) {
	t.noticeCommands = append(t.noticeCommands, advice.CommandsIn(hint)...)
}

// Commands are those that lakemill advises for the table. Text from an event that only looks like one is not among them.
func (t *Table) Commands() []string {
	return append(advice.CommandsIn(t.Hint), t.noticeCommands...)
}

// show fills in what a digest says of a table with these settings.
func (t *Table) show(d *digest.Digest, s *settings.Table) {
	t.LastCommit = d.LastCommit
	t.Rows = new(d.Rows)
	t.Rejects = new(d.Rejects)
	t.rejectedInARow = d.RejectedInARow
	t.Rate = d.Rate
	t.differences = d.State.Differences
	t.noticeCommands = append(t.noticeCommands, d.Commands...)
	t.Notices = append(t.Notices, d.Advice...)
	t.Notices = append(t.Notices, d.ChangeNotices(t.Table, s)...)
	if d.SwitchAdvice != "" && len(s.RecordKey) > 0 && !s.MergeOnRead {
		t.Notices = append(t.Notices, d.SwitchAdvice)
	}
}

// table reports on one table. It returns nil for a name that has neither a commit nor anything that could make one.
func (g *gatherer) table(ctx context.Context, name events.Table) *Table {
	t := &Table{Table: name, State: OK}
	if g.paused[name] {
		t.State = Paused
		t.Notices = append(t.Notices, "paused; "+pause.Hint(name))
		t.noteCommands(pause.Hint(name))
	}
	for _, failure := range g.state.Failures {
		if failure.Table == name {
			t.addFailure(failure)
		}
	}
	scope := settings.ScopeOf(name, g.named, g.namespaces)
	s := cmp.Or(g.byNamespace[scope], g.common, &settings.Table{})
	if scope == name {
		if own, err := g.shown.Table(ctx, name); err == nil {
			s = own
		}
	}
	t.mirrorsBucket = s.Bucket != ""
	t.mirrorOf = s.Postgres
	t.isMirror = s.Postgres != ""
	if g.catalog == nil {
		return t
	}
	if d := g.quiet[name]; d != nil && t.State == OK && g.common != nil && !s.Source().Feeds(name) && !g.routing.HasParcels(name) {
		t.show(d, s)
		t.Lag = new(uint64(0))
		g.showComplete(t, commit.State{}, g.ingestSettled)
		return t
	}
	state, err := g.readTable(ctx, t, s)
	t.sent = state.Sent
	if g.common == nil {
		t.isMirror = state.Postgres.IsMirror()
	}
	if errors.Is(err, catalog.ErrNoTable) && !g.tables[name] && !s.Reads(name) && !t.isMirror {
		return nil
	}
	// A table that cannot be opened has committed nothing that anyone can see, so all of it waits.
	if err == nil || errors.Is(err, catalog.ErrNoTable) || fault.ClassOf(err) == fault.Permanent {
		lag, isKnown := g.lag(ctx, name, s, state)
		if isKnown {
			t.Lag = &lag.Messages
		}
		if err == nil || errors.Is(err, catalog.ErrNoTable) {
			g.showComplete(t, state, lag.CompleteThrough)
		}
		g.markStalled(ctx, t, s, lag.Waited)
	}
	// The messages of a dropped table stay on the stream for a while.
	if errors.Is(err, catalog.ErrNoTable) && len(state.Checkpoints) > 0 && t.Lag != nil && *t.Lag == 0 && t.State != Paused {
		return nil
	}
	switch {
	case err == nil:
		g.findLeftBehind(ctx, t, s, state)
	case errors.Is(err, catalog.ErrNoTable):
		t.Rows = new(int64(0))
		t.Rejects = new(int64(0))
	default:
		t.Rows = nil
		t.Rejects = nil
		t.unreadable = err
	}
	return t
}

func (g *gatherer) readTable(ctx context.Context, t *Table, s *settings.Table) (commit.State, error) {
	d, err := digest.Read(ctx, g.catalog, t.Table)
	if d == nil {
		return commit.State{}, err
	}
	t.show(d, s)
	if err == nil && !d.Exists {
		err = catalog.ErrNoTable
	}
	return d.State, err
}

// lag measures what waits for a commit. Where that is not known, it may still say how long the oldest message has waited.
func (g *gatherer) lag(ctx context.Context, name events.Table, s *settings.Table, state commit.State) (lag checkpoint.Lag, isKnown bool) {
	if g.bus == nil {
		return lag, false
	}
	locator := checkpoint.Locator{Bus: g.bus, Files: g.catalog.Files(), Table: name, Source: s.Source()}
	inputs, listed, err := locator.AllInputs(ctx)
	if err != nil {
		return lag, false
	}
	lag, err = locator.Lag(ctx, inputs, state)
	lag.CompleteThrough = checkpoint.Earlier(lag.CompleteThrough, listed)
	return lag, err == nil
}

// markStalled is for a table whose writer cannot tell of a stall itself, since it is missing, frozen or cut off.
func (g *gatherer) markStalled(ctx context.Context, t *Table, s *settings.Table, waited time.Duration) {
	limit := checkpoint.StallAfter(s.CommitInterval)
	if t.State != OK || waited < limit || t.LastCommit != nil && time.Since(*t.LastCommit) < limit {
		return
	}
	// A change of the settings can give a table messages that were stored long ago, and a writer needs time for them.
	if g.Services[service.TableWriter] > 0 && !g.Halted && g.settingsChangedWithin(ctx, t.Table, limit) {
		return
	}
	t.State = Retrying
	t.Error = fmt.Sprintf("messages have waited for %s with no commit", waited.Round(time.Second))
	switch {
	case g.Halted:
		t.Hint = "the job is halted; mend the cause, and run `lakemill resume`"
	case g.Services[service.TableWriter] == 0:
		t.Hint = "no table-writer runs; start one"
	default:
		t.Hint = "no writer has said why; see table-writer's log, and check that failure-monitor runs"
	}
}

// settingsChangedWithin reports whether the table's settings, or the job's, are known to be younger than a duration.
func (g *gatherer) settingsChangedWithin(ctx context.Context, table events.Table, age time.Duration) bool {
	for _, owner := range []events.Table{table, ""} {
		last, err := g.bus.Stream(events.EventStream).Last(ctx, events.KindConfig.Subject(owner))
		if err == nil && last.Sequence != 0 && time.Since(last.Time) < age {
			return true
		}
	}
	return false
}
