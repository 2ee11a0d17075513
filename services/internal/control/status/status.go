// Package status gathers how the job and each table are doing, from the bus and the warehouse. What
// it cannot find out it says, and goes on.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Report is the whole job.
type Report struct {
	Halted bool    `json:"halted"`
	Reason string  `json:"reason"`
	Tables []Table `json:"tables"`
	// Services has the replicas of each service, and Missing those with none. Without a bus both are empty.
	Services map[string]int `json:"services"`
	Missing  []string       `json:"missing"`
	// Unclaimed counts the messages that no table takes, by subject.
	Unclaimed map[string]uint64 `json:"unclaimed"`
	Warnings  []string          `json:"warnings"`
}

// The states of a table.
const (
	OK       = "ok"
	Retrying = "retrying"
	Failed   = "failed"
)

// Table is one table.
type Table struct {
	Table events.Table `json:"table"`
	State string       `json:"state"`
	// Lag counts the messages that wait for a commit. It is nil if that cannot be found out.
	Lag        *uint64    `json:"lag"`
	LastCommit *time.Time `json:"lastCommit"`
	Rows       int64      `json:"rows"`
	Rejects    int64      `json:"rejects"`
	Error      string     `json:"error"`
	Hint       string     `json:"hint"`
	// Upkeep is upkeep's failure, which does not count against the table.
	Upkeep string `json:"upkeep,omitempty"`
	// Rate is the table's recent commits over time.
	Rate Rate `json:"-"`
	// Notices are things worth doing that stop nothing.
	Notices []string `json:"notices,omitempty"`
}

// Gather makes a report. Either the bus or the warehouse may be nil.
func Gather(ctx context.Context, b *bus.Bus, files catalog.Reader) (*Report, error) {
	g := gatherer{bus: b, catalog: files, tables: map[events.Table]bool{}}
	g.Report = Report{Tables: []Table{}, Services: map[string]int{}, Missing: []string{}, Unclaimed: map[string]uint64{}, Warnings: []string{}}
	if b != nil {
		g.lookAtBus(ctx)
	}
	if err := g.readState(ctx); err != nil {
		return nil, err
	}
	g.Halted, g.Reason = g.state.Phase.Halted, g.state.Phase.Reason
	for _, failure := range g.state.Failures {
		g.tables[failure.Table] = true
	}
	if files != nil {
		stored, err := files.Tables(ctx)
		if g.warn(err) {
			g.catalog = nil
		}
		for _, table := range stored {
			g.note(table)
		}
	}
	names := slices.Sorted(maps.Keys(g.tables))
	found := make([]*Table, len(names))
	var tasks errgroup.Group
	tasks.SetLimit(16)
	for i, name := range names {
		tasks.Go(func() error { found[i] = g.table(ctx, name); return nil })
	}
	_ = tasks.Wait() // no task fails
	names = names[:0]
	for _, table := range found {
		if table != nil {
			g.Tables, names = append(g.Tables, *table), append(names, table.Table)
		}
	}
	if len(names) > events.MaxTables {
		g.Warnings = append(g.Warnings, fmt.Sprintf("there are %d tables, past the limit of %d; the messages of further ones wait on the stream", len(names), events.MaxTables))
	}
	if g.common != nil && g.catalog != nil {
		if warning, err := checkpoint.RouteWarning(ctx, g.catalog.Files(), g.common.Source()); !g.warn(err) && warning != "" {
			g.Warnings = append(g.Warnings, warning)
		}
	}
	if g.common != nil {
		g.Warnings = append(g.Warnings, g.common.Failure.Unmatched(append(names, g.named...))...)
	}
	return &g.Report, nil
}

type gatherer struct {
	Report
	bus     *bus.Bus
	catalog catalog.Reader
	state   job.State
	common  *settings.Table
	named   []events.Table
	// tables is true for those that are shown even before their first commit.
	tables map[events.Table]bool
}

// note adds a name that is shown only if it turns out to be a table.
func (g *gatherer) note(table events.Table) {
	if !g.tables[table] {
		g.tables[table] = false
	}
}

func (g *gatherer) warn(err error) bool {
	if err != nil {
		g.Warnings = append(g.Warnings, fault.Describe(err))
	}
	return err != nil
}

func (g *gatherer) lookAtBus(ctx context.Context) {
	replicas, err := g.bus.Replicas(ctx)
	g.warn(err)
	for _, name := range service.Names() {
		if g.Services[name] = replicas[name]; replicas[name] == 0 {
			g.Missing = append(g.Missing, name)
		}
	}
	g.Services[service.Gateway] = replicas[service.Gateway]
	if info, err := g.bus.Stream(events.IngestStream).Subjects(ctx, events.KindIngest.All()); !g.warn(err) {
		g.checkBus(ctx, info)
		for subject, count := range info.State.Subjects {
			if _, table := events.ParseSubject(subject); table != "" {
				g.tables[table] = true
			} else {
				g.Unclaimed[subject] = count
			}
		}
	}
	if common, named, err := config.Shown(ctx, g.bus, ""); err == nil {
		g.common, g.named = common, named
		routed, unclaimed, err := checkpoint.Routed(ctx, g.bus, common.Source(), "")
		g.warn(err)
		maps.Copy(g.Unclaimed, unclaimed)
		for table := range routed {
			g.tables[table] = true
		}
	}
	for _, name := range g.named {
		g.note(name)
	}
}

// readState asks the monitor, which also knows what it could not store. Without it, a halt is still
// in the warehouse or on the bus.
func (g *gatherer) readState(ctx context.Context) (err error) {
	if g.Services[service.FailureMonitor] > 0 {
		if g.state, err = bus.Ask[job.State](ctx, g.bus, service.FailureMonitor, job.StateSubject, struct{}{}); !g.warn(err) {
			return nil
		}
	}
	if g.catalog != nil {
		state, _, err := job.Stored.Load(ctx, g.catalog.Files(), -1)
		if err != nil && g.bus == nil {
			return err
		}
		if !g.warn(err) {
			g.state = *state
		}
	}
	if g.bus != nil {
		if phase := job.Announced(ctx, g.bus); phase.After(g.state.Phase) {
			g.state.Phase = phase
		}
	}
	return nil
}

// table returns nil for a name that has neither a commit nor anything that could make one.
func (g *gatherer) table(ctx context.Context, name events.Table) *Table {
	t := &Table{Table: name, State: OK}
	for _, f := range g.state.Failures {
		switch {
		case f.Table != name:
		case f.Origin == events.OriginHook:
			t.Notices = append(t.Notices, "after the commit: "+f.Error+"; "+f.Hint)
		case f.Origin != events.OriginWriter:
			t.Upkeep = f.Error + "; " + f.Hint
		case t.State != Failed:
			if t.State, t.Error, t.Hint = Retrying, f.Error, f.Hint; f.Final {
				t.State = Failed
			}
		}
	}
	s := cmp.Or(g.common, &settings.Table{})
	if slices.Contains(g.named, name) {
		if own, _, err := config.Shown(ctx, g.bus, name); err == nil {
			s = own
		}
	}
	if g.catalog == nil {
		return t
	}
	state, err := g.readTable(ctx, t)
	if errors.Is(err, catalog.ErrNoTable) && !g.tables[name] && !s.Reads(name) {
		return nil
	}
	// A table that cannot be opened has committed nothing that anyone can see, so all of it waits.
	if err == nil || errors.Is(err, catalog.ErrNoTable) || fault.ClassOf(err) == fault.Permanent {
		var waited time.Duration
		t.Lag, waited = g.lag(ctx, name, s, state)
		g.markStalled(ctx, t, s, waited)
	}
	// The messages of a dropped table stay on the stream for a while.
	if errors.Is(err, catalog.ErrNoTable) && len(state.Checkpoints) > 0 && t.Lag != nil && *t.Lag == 0 {
		return nil
	}
	if err != nil && !errors.Is(err, catalog.ErrNoTable) && t.Error == "" {
		t.Notices = append(t.Notices, fmt.Sprintf("cannot be read: %s", fault.Describe(err)))
	}
	return t
}

func (g *gatherer) readTable(ctx context.Context, t *Table) (commit.State, error) {
	head, err := g.catalog.Load(ctx, t.Table, nil)
	if err != nil {
		return commit.State{}, err
	}
	if current := head.Current(); current != nil {
		t.LastCommit = new(current.Time())
		t.Rejects = commit.AllRejected(head.Metadata)
		if _, t.Rows, err = commit.CurrentTotals(ctx, head); err != nil {
			return commit.State{}, err
		}
	}
	t.Notices, t.Rate = append(t.Notices, advice(head)...), rateOf(head.Metadata, time.Now())
	state, err := commit.StateOf(head)
	if err == nil && !head.Exists() {
		err = catalog.ErrNoTable
	}
	return state, err
}

// lag counts the messages that wait for a commit, or returns nil, and says how long the oldest has waited at least.
func (g *gatherer) lag(ctx context.Context, name events.Table, s *settings.Table, state commit.State) (*uint64, time.Duration) {
	if g.bus == nil {
		return nil, 0
	}
	var total uint64
	var longest time.Duration
	for shard := range max(s.Shards, 1) {
		inputs, err := checkpoint.Inputs(ctx, g.bus, name, s.Source(), shard)
		if err != nil {
			return nil, longest
		}
		lag, waited, err := checkpoint.Lag(ctx, g.bus, g.catalog.Files(), name, s.Source(), inputs, state)
		total += lag
		longest = max(longest, waited)
		if err != nil {
			return nil, longest
		}
	}
	return &total, longest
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
