// Package supervisor keeps each table's pipeline going, and answers for it.
//
// A Pool has a supervisor for each table that the replica knows of, and for each further shard of one. A supervisor works
// while the replica has its lease. It starts the pipeline again whenever a run ends, reports failures, and runs the
// user's tasks between two runs. Beside it a watchdog reports a table that stalls with no error. The Pool takes the
// requests for its tables: flush, wait, accept-gap, pause and tasks.
//
// A shard is written like a table of its own, except that its commits go to the one table. Shard 0 stands for the table
// whether or not it has other shards: it takes the table's requests, and does its maintenance.
package supervisor

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/maintenance"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/control/workerpool"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/table-writer/eraser"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// Limits are fixed for users. Tests make them smaller.
type Limits struct {
	// MaxTables is how many tables a job may have.
	MaxTables int
	// ReviewInterval is how often the tables past MaxTables are looked at again.
	ReviewInterval time.Duration
	// WatchInterval is the time between two looks of a watchdog.
	WatchInterval time.Duration
	// StallAfter is how long messages may wait with no commit before their table counts as stalled.
	StallAfter func(commitInterval time.Duration) time.Duration
}

// DefaultLimits returns the limits that users get.
func DefaultLimits() Limits {
	return Limits{
		MaxTables:      events.MaxTables,
		ReviewInterval: 5 * time.Second,
		WatchInterval:  5 * time.Second,
		StallAfter:     checkpoint.StallAfter,
	}
}

// Pool is the supervisors of one replica. It is safe for concurrent use.
type Pool struct {
	env         service.Env
	shared      *pipeline.Shared
	group       *bus.Group
	limits      Limits
	maintenance *maintenance.Scheduler
	stateGauge  *prometheus.GaugeVec
	gauges      *gauges
	census      *census
	turns       *turns
	pauses      *pause.Follower
	// Eraser runs the erasures of the pool's tables.
	Eraser      *eraser.Eraser
	supervisors *workerpool.Pool[*supervisor]
	// metadataChecks is for the answers on quiet tables.
	metadataChecks digest.MetadataChecks
}

// NewPool returns a pool that shares the tables with the other replicas of a group. It starts none until Work.
func NewPool(env service.Env, shared *pipeline.Shared, group *bus.Group, limits Limits) *Pool {
	p := &Pool{
		env:         env,
		shared:      shared,
		group:       group,
		limits:      limits,
		maintenance: maintenance.NewScheduler(env, shared.Settings, shared.Gate, maintenance.Inline),
		stateGauge:  health.NewGauge(env.Metrics),
		gauges:      newGauges(env),
		turns:       newTurns(),
		Eraser:      &eraser.Eraser{Shared: shared, Group: group, MemoryLimit: env.Memory},
		census:      newCensus(limits.MaxTables),
	}
	p.pauses = &pause.Follower{Files: env.Store, OnChange: p.interrupt}
	p.supervisors = workerpool.New(group, p.newSupervisor)
	return p
}

// Serve begins to take the requests for the pool's tables. Every replica hears each request, and the table's owner answers.
func (p *Pool) Serve() error {
	endpoints := p.env.Endpoints
	everyone := func(name, subject string) bus.Endpoint {
		return bus.Endpoint{Name: name, Subject: subject, Everyone: true}
	}
	if err := bus.Serve(endpoints, everyone("flush", events.FlushSubject("*.*")), p.flush); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, everyone("flush-shard", shardFlushSubject("*.*", "*")), p.flush); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, everyone("wait", events.WaitSubject("*.*")), p.wait); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, everyone("accept-gap", checkpoint.AcceptGapSubject("*.*")), p.acceptGap); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, everyone("pause", pause.Subject("*.*")), p.answerPause); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, everyone("order", task.WriterSubjects), p.takeTask); err != nil {
		return err
	}
	if err := bus.Serve(endpoints, bus.Endpoint{Name: "quiet-tables", Subject: digest.QuietSubject}, p.quietTables); err != nil {
		return err
	}
	if err := p.Eraser.Serve(endpoints); err != nil {
		return err
	}
	return p.maintenance.Serve(p.group, p.maintainerOf)
}

// quietTables answers only for the tables that this replica watches, since its version of any other may be out of date.
func (p *Pool) quietTables(ctx context.Context, _ string, _ struct{}) (digest.Quiet, error) {
	var heads []*catalog.Table
	for _, s := range p.supervisors.All() {
		if head := s.pipeline.WatchedHead(); head != nil && s.shard == 0 {
			heads = append(heads, head)
		}
	}
	return digest.FindQuiet(ctx, p.env.Bus, p.env.Store, heads, &p.metadataChecks)
}

func (p *Pool) maintainerOf(name events.Table) (*maintenance.Maintainer, bool) {
	s, ok := p.supervisors.Get(name)
	if !ok {
		return nil, false
	}
	s.wanted.Raise()
	return s.maintainer, true
}

// Work calls discover, which adds the tables with Supervise. It returns once discover and every supervisor have ended.
func (p *Pool) Work(ctx context.Context, discover func(context.Context) error) error {
	return p.supervisors.Work(ctx, discover)
}

// shardKey names a shard's lease. The group deals a table's shards out to its members in turn. The key of shard 0 is
// the table's name.
func shardKey(name events.Table, shard int) events.Table {
	return events.Table(bus.Part(string(name), shard))
}

// Supervise gives a shard a supervisor, unless it has one. It does not ask Admit.
func (p *Pool) Supervise(name events.Table, shard int) { p.supervisors.Get(shardKey(name, shard)) }

// Wake tells a table that it has new messages. If it still waits for its turn to be opened, it waits no longer.
func (p *Pool) Wake(name events.Table) {
	if s, known := p.supervisors.Known(name); known {
		s.wanted.Raise()
	}
}

// Owns reports whether a table is dealt to this replica.
func (p *Pool) Owns(name events.Table) bool { return p.group.Mine(string(name)) }

// Reads reports whether this replica's pipeline of a table takes all that the inputs do.
func (p *Pool) Reads(name events.Table, inputs []checkpoint.Input) bool {
	s, known := p.supervisors.Known(name)
	return known && s.pipeline.Progress.Reads(inputs)
}

// RecheckInputs tells a table's pipeline that it may have a new subject to take.
func (p *Pool) RecheckInputs(name events.Table) {
	if s, known := p.supervisors.Known(name); known {
		s.pipeline.RecheckInputs()
	}
}

// KnownHead is the newest version of a table that this replica has seen, or nil.
func (p *Pool) KnownHead(name events.Table) *catalog.Table {
	s, known := p.supervisors.Known(name)
	if !known {
		return nil
	}
	return s.committer.Head()
}

// Pipelines returns the pipeline of every supervisor.
func (p *Pool) Pipelines() (pipelines []*pipeline.Pipeline) {
	for _, s := range p.supervisors.All() {
		pipelines = append(pipelines, s.pipeline)
	}
	return pipelines
}

// NewReporter returns a reporter of the writer's health on one shard.
func (p *Pool) NewReporter(name events.Table, shard int) *health.Reporter {
	return &health.Reporter{
		Bus:    p.env.Bus,
		Log:    p.env.Log,
		Gate:   p.shared.Gate,
		Gauge:  p.stateGauge,
		Table:  name,
		Origin: events.OriginWriter,
		Shard:  shard,
	}
}
