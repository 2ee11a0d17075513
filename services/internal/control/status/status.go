// Package status gathers how the job and each table are doing, from the bus and the warehouse. What
// it cannot find out it says, and goes on.
package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/complete"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// fewTables is how many tables a job may have for each of them to be loaded from the catalog.
const fewTables = 50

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
	// Postgres has the sources that answer.
	Postgres []PostgresSource `json:"postgres,omitempty"`
}

// The states of a table.
const (
	OK       = "ok"
	Retrying = "retrying"
	Failed   = "failed"
	Paused   = "paused"
	// Loading is for a mirror that waits for a copy of its table in PostgreSQL.
	Loading = "loading"
	// Differs is for a mirror that follows PostgreSQL, but may not have its rows.
	Differs = "differs"
	// Unknown is for a table that cannot be read, or of which only the warehouse was asked.
	Unknown = "unknown"
	// Rejecting is for a table whose last commits hold nothing but rejects.
	Rejecting = "rejecting"
	// Detached is for a table that no longer reads the stream that fed it, where messages are still unread.
	Detached = "detached"
)

// Table is one table.
type Table struct {
	Table events.Table `json:"table"`
	State string       `json:"state"`
	// Lag counts the messages that wait for a commit. It is nil if that cannot be found out.
	Lag        *uint64    `json:"lag"`
	LastCommit *time.Time `json:"lastCommit"`
	// CompleteThrough is a time up to which every message is committed or rejected. It is nil if that cannot be found out.
	CompleteThrough *time.Time `json:"completeThrough"`
	// Rows and Rejects are nil if the table cannot be read. A nil LastCommit then means unknown, and otherwise never.
	Rows    *int64 `json:"rows"`
	Rejects *int64 `json:"rejects"`
	Error   string `json:"error"`
	Hint    string `json:"hint"`
	// Upkeep is the failure of the table's maintenance, which does not count against the table.
	Upkeep string `json:"upkeep,omitempty"`
	// HookFails is set while a post-commit hook fails. That does not count against the table either, and Notices say why.
	HookFails bool `json:"-"`
	// Rate is the table's recent commits over time.
	Rate digest.Rate `json:"-"`
	// Notices are things worth doing that stop nothing.
	Notices []string `json:"notices,omitempty"`
	// noticeCommands are those that lakemill itself has put in Notices and Upkeep.
	noticeCommands []string
	// Postgres is what postgres-source says of a mirror.
	Postgres *pgsource.TableReport `json:"postgres,omitempty"`
	// isMirror is set if postgres-source should feed the table. mirrorOf is then its name there, if the settings are known.
	isMirror bool
	mirrorOf string
	// mirrorsBucket is set for the mirror of a KV bucket.
	mirrorsBucket bool
	// differences are those of a mirror from its table in PostgreSQL.
	differences pgmirror.Differences
	// sent has the chains of a table that has routed events.
	sent []commit.Chain
	// rejectedInARow is as in the table's digest.
	rejectedInARow int64
	// unreadable is why the table could not be loaded, or nil.
	unreadable error
	// leftBehind is set if the table is Detached, unless it is in a worse state.
	leftBehind *unread
}

// Gather makes a report. Either the bus or the warehouse may be nil.
func Gather(ctx context.Context, b *bus.Bus, files catalog.Reader) (*Report, error) {
	g := gatherer{bus: b, catalog: files, tables: map[events.Table]bool{}}
	g.shown = &shownSettings{bus: b}
	// Nothing is nil, since JSON would show that as null.
	g.Report = Report{Tables: []Table{}, Services: map[string]int{}, Missing: []string{}, Unclaimed: map[string]uint64{}, Warnings: []string{}}
	if b != nil {
		g.readBus(ctx)
	}
	if err := g.readState(ctx); err != nil {
		return nil, err
	}
	g.Halted = g.state.Phase.Halted
	g.Reason = g.state.Phase.Reason
	g.countHaltedAsSources()
	for _, failure := range g.state.Failures {
		g.tables[failure.Table] = true
	}
	if files != nil {
		g.listCatalog(ctx)
	}
	if g.catalog != nil {
		g.listPaused(ctx)
		g.warnOfErasures(ctx)
	}
	g.readRouting(ctx)
	g.readTables(ctx)
	g.markMirrors()
	for i := range g.Tables {
		g.markDoubtful(&g.Tables[i])
	}
	g.checkJob(ctx)
	return &g.Report, nil
}

// listCatalog adds the catalog's tables. A catalog that cannot be listed is not asked again.
func (g *gatherer) listCatalog(ctx context.Context) {
	stored, err := g.catalog.Tables(ctx)
	if err != nil {
		g.warn(err)
		g.catalog = nil
	}
	// A table whose folder is gone is not quiet, whatever its writer remembers.
	listed := digest.Quiet{}
	for _, table := range stored {
		g.note(table)
		listed[table] = g.quiet[table]
	}
	g.quiet = listed
}

// listPaused adds the paused tables, which are shown even if they have had no commit.
func (g *gatherer) listPaused(ctx context.Context) {
	var err error
	g.paused, err = pause.List(ctx, g.catalog.Files())
	g.warn(err)
	maps.Copy(g.tables, g.paused)
}

func (g *gatherer) warnOfErasures(ctx context.Context) {
	tables, err := commit.PendingErasures(ctx, g.catalog.Files())
	g.warn(err)
	for _, table := range tables {
		warning := fmt.Sprintf("an erasure of %s has not finished; unless it is running, run `lakemill erase` again", table)
		g.Warnings = append(g.Warnings, warning)
	}
}

func (g *gatherer) readTables(ctx context.Context) {
	names := slices.Sorted(maps.Keys(g.tables))
	found := make([]*Table, len(names))
	var tasks errgroup.Group
	tasks.SetLimit(64)
	for i, name := range names {
		tasks.Go(func() error {
			found[i] = g.table(ctx, name)
			return nil
		})
	}
	_ = tasks.Wait() // no task fails
	for _, table := range found {
		if table != nil {
			g.Tables = append(g.Tables, *table)
		}
	}
	for i, table := range g.Tables {
		if g.bus != nil && table.State == OK && len(table.sent) > 0 {
			g.markUnsent(ctx, &g.Tables[i])
		}
	}
}

// checkJob warns of what concerns no single table.
func (g *gatherer) checkJob(ctx context.Context) {
	if len(g.Tables) > events.MaxTables {
		g.warn(fmt.Errorf("there are %d tables, past the limit of %d; the messages of further ones wait on the stream",
			len(g.Tables), events.MaxTables))
	}
	if g.common == nil {
		return
	}
	if g.catalog != nil {
		for _, source := range g.common.Source().PerStream() {
			warning, err := checkpoint.RouteWarning(ctx, g.catalog.Files(), source)
			g.warn(err)
			if err == nil && warning != "" {
				g.Warnings = append(g.Warnings, warning)
			}
		}
	}
	var names []events.Table
	for _, table := range g.Tables {
		names = append(names, table.Table)
	}
	g.Warnings = append(g.Warnings, g.common.Failure.Unmatched(append(names, g.named...))...)
}

// gatherer fills in one report. bus and catalog are nil if they cannot be used.
type gatherer struct {
	Report
	bus     *bus.Bus
	catalog catalog.Reader
	state   job.State
	// busIsFull is set if the bus refuses writes because of a limit.
	busIsFull bool
	// common are the settings of a table that has none of its own, or nil if they are not known.
	common *settings.Table
	// paused has the tables that a user has paused.
	paused map[events.Table]bool
	// quiet has the tables that need not be loaded.
	quiet digest.Quiet
	// ingestSettled is checkpoint.Settled of the ingest stream from before the quiet tables were asked for, or zero.
	ingestSettled time.Time
	// routing is nil if the settings or the catalog are not to be had.
	routing *complete.Routing
	// shown gives the settings of a table or a namespace.
	shown *shownSettings
	// named are the tables that the settings name.
	named []events.Table
	// namespaces are those that the settings name, and byNamespace has their settings.
	namespaces  []events.Table
	byNamespace map[events.Table]*settings.Table
	// tables has each name that may be a table. It is true for those that are shown even before their first commit.
	tables map[events.Table]bool
}

// note adds a name that is shown only if it turns out to be a table.
func (g *gatherer) note(table events.Table) {
	if !g.tables[table] {
		g.tables[table] = false
	}
}

// warn adds an error, unless it is nil, to the warnings.
func (g *gatherer) warn(err error) {
	if err != nil {
		g.Warnings = append(g.Warnings, fault.Describe(err))
	}
}

// readBus finds the services that run, the settings, the tables that messages wait for, and those that are quiet.
func (g *gatherer) readBus(ctx context.Context) {
	// Counting the replicas is a wait for their answers.
	var replicas map[string]int
	var replicasErr error
	var counting sync.WaitGroup
	counting.Go(func() { replicas, replicasErr = g.bus.Replicas(ctx) })

	g.readIngestStream(ctx)
	g.readSettings(ctx)
	if g.catalog != nil && g.hasManyTables(ctx) {
		g.quiet = digest.AskQuiet(ctx, g.bus)
	}

	counting.Wait()
	g.warn(replicasErr)
	g.noteReplicas(replicas)
	g.readPostgres(ctx, replicas[service.PostgresSource])
}

// hasManyTables is true if so many tables have had a commit that loading each would be slow.
func (g *gatherer) hasManyTables(ctx context.Context) bool {
	if len(g.tables) > fewTables {
		return true
	}
	announced, _ := outbox.Tables(ctx, g.bus) // after an error each table is loaded
	return len(announced) > fewTables
}

func (g *gatherer) noteReplicas(replicas map[string]int) {
	for _, name := range service.Names() {
		g.Services[name] = replicas[name]
		if replicas[name] == 0 {
			g.Missing = append(g.Missing, name)
		}
	}
	g.Services[service.Gateway] = replicas[service.Gateway]
}

func (g *gatherer) readIngestStream(ctx context.Context) {
	info, err := g.bus.Stream(events.IngestStream).Subjects(ctx, events.KindIngest.All())
	if err != nil {
		g.warn(err)
		return
	}
	g.ingestSettled = checkpoint.Settled(info)
	g.checkBus(ctx, info)
	for subject, count := range info.State.Subjects {
		if _, table := events.ParseSubject(subject); table != "" {
			g.tables[table] = true
		} else {
			g.Unclaimed[subject] = count
		}
	}
}

func (g *gatherer) readSettings(ctx context.Context) {
	common, explanation, err := config.Shown(ctx, g.bus, "")
	if err != nil {
		return // the report already names config-resolver if it is missing
	}
	g.common = common
	g.named = explanation.Tables
	g.namespaces = explanation.Namespaces
	g.byNamespace = map[events.Table]*settings.Table{}
	for _, namespace := range g.namespaces {
		g.byNamespace[namespace], err = g.shown.Table(ctx, namespace)
		g.warn(err)
	}
	for _, source := range common.Source().PerStream() {
		routed, unclaimed, err := checkpoint.Routed(ctx, g.bus, source, "")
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
		g.state, err = bus.Ask[job.State](ctx, g.bus, service.FailureMonitor, job.StateSubject, struct{}{})
		if err == nil {
			return nil
		}
		g.warn(err)
	}
	if g.catalog != nil {
		state, _, err := job.Stored.Load(ctx, g.catalog.Files(), -1)
		if err != nil && g.bus == nil {
			return err
		}
		g.warn(err)
		if err == nil {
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
