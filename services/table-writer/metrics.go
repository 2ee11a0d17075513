package tablewriter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

type metrics struct {
	commits, rows, rejected, rescued, conflicts *prometheus.CounterVec
	miscounts                                   *prometheus.CounterVec
	countSeconds                                prometheus.Counter
	commitSeconds                               prometheus.Histogram
	state, lag, freshness, avroFiles, avroBytes *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer, m *memory) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"table"})
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"table"})
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "lakemill_buffered_bytes", Help: "Memory held by messages and rows that are not committed yet."},
		func() float64 { return float64(m.budget.Used()) })
	return &metrics{
		commits:   counter("lakemill_commits_total", "Commits of new events."),
		rows:      counter("lakemill_rows_total", "Events committed as rows, upserts or deletes."),
		rejected:  counter("lakemill_rejected_total", "Events committed as rejects."),
		rescued:   counter("lakemill_rescued_total", "Values that fit no column."),
		conflicts: counter("lakemill_conflicts_total", "Commit attempts that lost a race."),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "lakemill_commit_seconds", Help: "The time to store a batch's files and commit them.", Buckets: prometheus.ExponentialBuckets(0.005, 2, 13),
		}),
		lag:       gauge("lakemill_lag_messages", "Messages that wait for a commit by this replica."),
		freshness: gauge("lakemill_freshness_seconds", "How long the oldest of those has waited, and 0 if there is none."),
		avroFiles: gauge("lakemill_avro_files", "Avro data files of a table that lands as Avro and lasts as Parquet."),
		avroBytes: gauge("lakemill_avro_bytes", "The size of those files."),
		countSeconds: with.NewCounter(prometheus.CounterOpts{
			Name: "lakemill_count_seconds_total", Help: "Time that commits have waited for the server to count their messages.",
		}),
		miscounts: counter("lakemill_miscounts_total", "Batches that were read again, since the server held more messages than it had delivered."),
		state:     health.NewGauge(registry),
	}
}

func (m *metrics) count(table events.Table, change *commit.Change, took time.Duration) {
	m.commitSeconds.Observe(took.Seconds())
	for counter, n := range map[*prometheus.CounterVec]int64{
		m.commits: 1, m.rows: change.Rows, m.rejected: change.Rejected, m.rescued: change.Rescued,
		m.conflicts: 0, m.miscounts: 0,
	} {
		counter.WithLabelValues(string(table)).Add(float64(n))
	}
}
