package postgressource

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/services/internal/control/pgsource"
)

// gauges give a replica's report as metrics. What is not known has no sample.
type gauges struct {
	up, held, unread *prometheus.Desc
	report           func() pgsource.Report
}

func newGauges(slot string, report func() pgsource.Report) *gauges {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, nil, prometheus.Labels{"slot": slot})
	}
	return &gauges{
		up:     describe("lakemill_postgres_up", "1 while this replica mirrors PostgreSQL with no problem."),
		held:   describe("lakemill_postgres_held_bytes", "How much of its log PostgreSQL keeps for the slot."),
		unread: describe("lakemill_postgres_unread_bytes", "How much of its log PostgreSQL has yet to send."),
		report: report,
	}
}

func (g *gauges) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- g.up
	descriptions <- g.held
	descriptions <- g.unread
}

func (g *gauges) Collect(samples chan<- prometheus.Metric) {
	report := g.report()
	up := 0.0
	if report.Problem == nil && !report.Looked.IsZero() {
		up = 1
	}
	samples <- prometheus.MustNewConstMetric(g.up, prometheus.GaugeValue, up)
	if report.HeldBytes != nil {
		samples <- prometheus.MustNewConstMetric(g.held, prometheus.GaugeValue, float64(*report.HeldBytes))
	}
	if report.UnreadBytes != nil {
		samples <- prometheus.MustNewConstMetric(g.unread, prometheus.GaugeValue, float64(*report.UnreadBytes))
	}
}
