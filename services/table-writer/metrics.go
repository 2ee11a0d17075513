package tablewriter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/health"
)

type metrics struct {
	commits, rows, rejected, rescued, conflicts *prometheus.CounterVec
	commitSeconds                               prometheus.Histogram
	state, lag                                  *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer, m *memory) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"table"})
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "lakemill_buffered_bytes", Help: "Memory held by messages and rows that are not committed yet."},
		func() float64 { return float64(m.budget.Used()) })
	return &metrics{
		commits:   counter("lakemill_commits_total", "Commits of new events."),
		rows:      counter("lakemill_rows_total", "Events committed as rows."),
		rejected:  counter("lakemill_rejected_total", "Events committed as rejects."),
		rescued:   counter("lakemill_rescued_total", "Values that fit no column."),
		conflicts: counter("lakemill_conflicts_total", "Commit attempts that lost a race."),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "lakemill_commit_seconds", Help: "The time to store a batch's files and commit them.", Buckets: prometheus.ExponentialBuckets(0.005, 2, 13),
		}),
		lag:   with.NewGaugeVec(prometheus.GaugeOpts{Name: "lakemill_lag_messages", Help: "Messages that wait for a commit by this replica."}, []string{"table"}),
		state: health.NewGauge(registry),
	}
}

func (m *metrics) count(table events.Table, change *commit.Change, took time.Duration) {
	m.commitSeconds.Observe(took.Seconds())
	for counter, n := range map[*prometheus.CounterVec]int64{m.commits: 1, m.rows: change.Rows, m.rejected: change.Rejected, m.rescued: change.Rescued} {
		counter.WithLabelValues(string(table)).Add(float64(n))
	}
}
