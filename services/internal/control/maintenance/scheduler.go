// Package maintenance decides when a table is compacted and when its old snapshots expire, and reports how that goes.
// The work itself is in the packages compaction and expiry.
//
// A service has one Scheduler, and a Maintainer for each table, which runs three loops (files.go, history.go, dataexpiry.go).
// The same code runs inline in table-writer and async in avro-optimizer; a table's settings say which of the two has
// each job. Only data expiry changes what a query returns, and no failure of maintenance fails a table.
package maintenance

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/maintenance/compaction"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// Side is where maintenance runs.
type Side bool

// The sides: Inline is in table-writer, and Async in avro-optimizer.
const (
	Inline Side = false
	Async  Side = true
)

// Scheduler is what the maintainers of one service share.
type Scheduler struct {
	service.Env
	config      *config.Follower
	gate        *job.Gate
	side        Side
	healthGauge *prometheus.GaugeVec
	slots       compaction.Slots
	// expirySlots bound how many tables expire rows at once. They are apart from slots, since an expiry ends in a compaction.
	expirySlots chan struct{}
}

// NewScheduler prepares a service's maintenance.
func NewScheduler(env service.Env, follower *config.Follower, gate *job.Gate, side Side) *Scheduler {
	const memoryPerRewrite = 160 << 20
	slots := min(runtime.GOMAXPROCS(0), int(env.Memory/memoryPerRewrite))
	if side == Inline {
		// A writer leaves most of its cores and memory to ingest.
		slots /= 3
	}
	return &Scheduler{
		Env:         env,
		config:      follower,
		gate:        gate,
		side:        side,
		healthGauge: health.NewGauge(env.Metrics),
		slots:       make(compaction.Slots, max(slots, 1)),
		expirySlots: make(chan struct{}, max(slots, 1)),
	}
}

// compacts, archives and cleans report whether a table's settings give that job to this side.
func (s *Scheduler) compacts(t *settings.Table) bool { return Side(t.AsyncCompaction()) == s.side }

func (s *Scheduler) archives(t *settings.Table) bool {
	return t.Maintenance.Enabled && t.Maintenance.Archive && Side(t.Maintenance.ArchiveAsync) == s.side
}

func (s *Scheduler) cleans(t *settings.Table) bool {
	return t.Maintenance.Enabled && t.Maintenance.Clean && t.Maintenance.GC && Side(t.Maintenance.CleanAsync) == s.side
}
