// Package failuremonitor is the service that keeps each table's health, and halts the job by policy.
//
// It folds the event stream, in order and from a stored cursor, into the job's state, and keeps
// that in the warehouse. One replica does so at a time; the others stand by.
package failuremonitor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// Service is failure-monitor.
var Service = service.Service{
	Name:        service.FailureMonitor,
	Description: "Keeps each table's health, and halts the job by policy.",
	Run:         run,
}

const (
	// pollInterval bounds the delay when an event's wake-up is missed, and paces the retries.
	pollInterval = time.Second
	// cursorInterval is how often a cursor is stored when nothing else has changed.
	cursorInterval = time.Minute
	// dutyLease is the lease of the one replica that is on duty.
	dutyLease = "monitor"
)

type monitor struct {
	service.Env
	config       *config.Follower
	failureHeard notify.Signal
	halted       prometheus.Gauge

	// mu is held for a whole step, so that requests see and change only settled state.
	mu sync.Mutex
	// ledger is nil while this replica stands by.
	ledger *ledger
}

func run(ctx context.Context, env service.Env) error {
	m := &monitor{Env: env, config: config.NewFollower(env.Bus, env.Log), failureHeard: notify.NewSignal()}
	m.halted = promauto.With(env.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "lakemill_job_halted",
		Help: "1 while the job is halted, on the replica that is on duty.",
	})
	group, err := env.Bus.Join(ctx, service.FailureMonitor)
	if err != nil {
		return err
	}
	defer group.Leave()
	if err := errors.Join(
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "state", Subject: job.StateSubject, Everyone: true}, m.state),
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "resume", Subject: job.ResumeSubject, Everyone: true}, m.resume),
	); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return m.config.Run(ctx) })
	tasks.Go(func() error {
		env.Bus.Follow(ctx, bus.On(events.KindFailure, func(string, events.Failure) { m.failureHeard.Raise() }))
		return nil
	})
	tasks.Go(func() error {
		group.Own(ctx, dutyLease, m.watch)
		return nil
	})
	env.Ready()
	return tasks.Wait()
}

// watch runs while this replica is the one on duty.
func (m *monitor) watch(ctx context.Context) {
	m.setLedger(&ledger{bus: m.Bus, store: m.Store, log: m.Log})
	defer m.setLedger(nil)
	var warnedAt time.Time
	for {
		changed := m.config.Changed.Next()
		_, err := m.step(ctx, nil)
		if err != nil && ctx.Err() == nil && time.Since(warnedAt) > time.Minute {
			m.Log.Warn("cannot keep the job's state", "error", fault.Describe(err))
			warnedAt = time.Now()
		}
		select {
		case <-m.failureHeard:
		case <-changed:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (m *monitor) setLedger(l *ledger) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ledger != nil {
		m.ledger.close()
	}
	m.ledger = l
	m.halted.Set(0)
}

// step takes in the new events, and stores and announces what they change. It returns the state as the events left it.
// If there is a request, step then serves it, and returns the request's error in place of its own.
func (m *monitor) step(ctx context.Context, request func(*ledger) error) (job.State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.ledger
	if l == nil {
		return job.State{}, bus.ErrNotMine
	}
	if err := l.load(ctx); err != nil {
		return l.state, err
	}
	// With no settings there is no policy to judge by, and the events wait.
	var readErr error
	if known := m.config.Job(); known != nil {
		readErr = l.catchUp(ctx, known.Common.Failure)
	}
	// What was read before an error is stored all the same.
	settleErr := l.settle(ctx)
	err := cmp.Or(settleErr, readErr)

	state := l.state
	if request != nil {
		err = request(l)
	}
	if l.state.Phase.Halted {
		m.halted.Set(1)
	} else {
		m.halted.Set(0)
	}
	return state, err
}

func (m *monitor) state(ctx context.Context, _ string, _ struct{}) (job.State, error) {
	// A failure to store the state is no error here, since a user asks most urgently while the warehouse is away.
	return m.step(ctx, func(*ledger) error { return nil })
}

func (m *monitor) resume(ctx context.Context, _ string, _ struct{}) (job.State, error) {
	return m.step(ctx, func(l *ledger) error { return l.resume(ctx) })
}
