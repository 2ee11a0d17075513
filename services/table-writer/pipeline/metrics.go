package pipeline

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Metrics counts the work of a replica's pipelines.
type Metrics struct {
	commits       *prometheus.CounterVec
	rows          *prometheus.CounterVec
	rejected      *prometheus.CounterVec
	filtered      *prometheus.CounterVec
	duplicates    *prometheus.CounterVec
	routed        *prometheus.CounterVec
	rescued       *prometheus.CounterVec
	conflicts     *prometheus.CounterVec
	miscounts     *prometheus.CounterVec
	countSeconds  prometheus.Counter
	commitSeconds prometheus.Histogram
}

// NewMetrics registers the metrics, and one for the memory in use.
func NewMetrics(registry prometheus.Registerer, memory *Memory) *Metrics {
	with := promauto.With(registry)
	byTable := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"table"})
	}
	with.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "lakemill_buffered_bytes", Help: "Memory held by messages and rows that are not committed yet."},
		func() float64 { return float64(memory.Budget.Used()) })

	return &Metrics{
		commits:    byTable("lakemill_commits_total", "Commits of new events."),
		rows:       byTable("lakemill_rows_total", "Events committed as rows, upserts or deletes."),
		rejected:   byTable("lakemill_rejected_total", "Events committed as rejects."),
		filtered:   byTable("lakemill_filtered_total", "Events that the table's filter left out."),
		duplicates: byTable("lakemill_duplicates_total", "Events that were dropped because their id had a row."),
		routed:     byTable("lakemill_routed_total", "Events that the table routed to others."),
		rescued:    byTable("lakemill_rescued_total", "Values that fit no column."),
		conflicts:  byTable("lakemill_conflicts_total", "Commit attempts that lost a race."),
		miscounts: byTable("lakemill_miscounts_total",
			"Batches that were read again, since the server held more messages than it had delivered."),
		countSeconds: with.NewCounter(prometheus.CounterOpts{
			Name: "lakemill_count_seconds_total",
			Help: "Time that commits have waited for the server to count their messages.",
		}),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "lakemill_commit_seconds",
			Help:    "The time to store a batch's files and commit them.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 13),
		}),
	}
}

// CountConflict counts a commit attempt that lost a race.
func (m *Metrics) CountConflict(table events.Table) { m.conflicts.WithLabelValues(string(table)).Inc() }

func (m *Metrics) countCommit(table events.Table, change *commit.Change, took time.Duration) {
	name := string(table)
	m.commitSeconds.Observe(took.Seconds())
	m.commits.WithLabelValues(name).Inc()
	m.rows.WithLabelValues(name).Add(float64(change.Rows))
	m.rejected.WithLabelValues(name).Add(float64(change.Rejected))
	m.filtered.WithLabelValues(name).Add(float64(change.Filtered))
	m.duplicates.WithLabelValues(name).Add(float64(change.Duplicates))
	m.routed.WithLabelValues(name).Add(float64(change.Routed))
	m.rescued.WithLabelValues(name).Add(float64(change.Rescued))
	// Adding nothing makes these two show as 0 from the table's first commit on.
	m.conflicts.WithLabelValues(name).Add(0)
	m.miscounts.WithLabelValues(name).Add(0)
}
