package session

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are the counters of all sessions of a replica.
type Metrics struct{ copiedRows, changes, loads *prometheus.CounterVec }

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	counter := func(name, help string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"table"})
	}
	return &Metrics{
		copiedRows: counter("lakemill_postgres_copied_rows_total", "Rows that loads have put on the bus."),
		changes:    counter("lakemill_postgres_changes_total", "Inserts, updates, deletes and truncates that were read for a mirror."),
		loads:      counter("lakemill_postgres_loads_total", "Loads that have begun."),
	}
}
