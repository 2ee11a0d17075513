package serve

import (
	"context"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

// startAgainAfterHalts runs a service, and starts it anew each time that a halt ends it. It then waits for a resume, as it
// would in a new process.
func startAgainAfterHalts(ctx context.Context, s service.Service, env service.Env) error {
	// The services share this gauge, so it must outlast each.
	health.NewGauge(env.Metrics)
	metrics := &removableMetrics{Registerer: env.Metrics}
	env.Metrics = metrics
	for {
		err := s.Start(ctx, command.Version, env)
		if !errors.Is(err, job.ErrHalted) {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		metrics.removeAll()
	}
}

// removableMetrics remembers what one service has registered.
type removableMetrics struct {
	prometheus.Registerer
	mu         sync.Mutex
	collectors []prometheus.Collector
}

func (m *removableMetrics) Register(collector prometheus.Collector) error {
	if err := m.Registerer.Register(collector); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.collectors = append(m.collectors, collector)
	return nil
}

func (m *removableMetrics) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		if err := m.Register(collector); err != nil {
			panic(err)
		}
	}
}

func (m *removableMetrics) removeAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, collector := range m.collectors {
		m.Unregister(collector)
	}
	m.collectors = nil
}
