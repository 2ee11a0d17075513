// Package service is what a process hands to each service that it runs.
package service

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/lock"
	"github.com/lakemill/lakemill/services/internal/store"
)

// The services' names.
const (
	ConfigResolver = "config-resolver"
	TableWriter    = "table-writer"
	FailureMonitor = "failure-monitor"
	AvroOptimizer  = "avro-optimizer"
	HookRunner     = "hook-runner"
)

// Names are the services that a job needs.
func Names() []string {
	return []string{ConfigResolver, TableWriter, FailureMonitor, AvroOptimizer, HookRunner}
}

// Env is one service's surroundings.
type Env struct {
	Bus   *bus.Bus
	Store store.Store
	// Endpoints is where the service adds the requests that it answers.
	Endpoints *bus.Endpoints
	Locks     *lock.Providers
	Log       *slog.Logger
	Metrics   prometheus.Registerer
	// Scratch is a folder for temporary files.
	Scratch string
	// Memory is what the service should stay within, in bytes.
	Memory int64
	// Ready is to be called once the service takes requests.
	Ready func()
}

// Service is a service that can be run.
type Service struct {
	Name, Description string
	// Run returns nil once the context has ended and the service has finished what it had in hand.
	Run func(ctx context.Context, env Env) error
}

// Start runs a service as a replica that the NATS service API lists. It fills in env.Endpoints.
func (s Service) Start(ctx context.Context, version string, env Env) error {
	endpoints, err := env.Bus.Register(ctx, s.Name, version, s.Description)
	if err != nil {
		return err
	}
	defer endpoints.Stop()
	if err := endpoints.ServeWarehouse(env.Store); err != nil {
		return err
	}
	env.Endpoints, env.Log = endpoints, env.Log.With("service", s.Name)
	return s.Run(ctx, env)
}
