// Package service is what a process hands to each service that it runs.
package service

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/services/internal/control/hashkey"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/remote"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// The services' names.
const (
	ConfigResolver = "config-resolver"
	TableWriter    = "table-writer"
	FailureMonitor = "failure-monitor"
	AvroOptimizer  = "avro-optimizer"
	HookRunner     = "hook-runner"
	Gateway        = "gateway"
	PostgresSource = "postgres-source"
)

// Names are the services that a job needs. It can do without the gateway and postgres-source.
func Names() []string {
	return []string{ConfigResolver, TableWriter, FailureMonitor, AvroOptimizer, HookRunner}
}

// Env is one service's surroundings.
type Env struct {
	Bus *bus.Bus
	// Store is the warehouse, in which a table's folder leads to its files wherever Catalog has them.
	Store   store.Store
	Catalog catalog.Catalog
	HTTP    HTTP
	// Endpoints is where the service adds the requests that it answers.
	Endpoints *bus.Endpoints
	Locks     *lock.Providers
	Log       *slog.Logger
	Metrics   prometheus.Registerer
	// Scratch is a folder for temporary files.
	Scratch string
	// HashKey is for lakemill.transform.hash.
	HashKey hashkey.Key
	// Registry is the schema registry, or nil.
	Registry *schemaregistry.Client
	// Memory is what the service should stay within, in bytes.
	Memory int64
	// Ready is to be called once the service takes requests.
	Ready func()
}

// HTTP is the process's port.
type HTTP struct {
	// Routes are behind the port's token.
	Routes *http.ServeMux
	URL    string
	// Guarded is set if there is a token.
	Guarded bool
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
	if err := remote.Serve(endpoints, env.Catalog); err != nil {
		return err
	}
	env.Endpoints = endpoints
	env.Log = env.Log.With("service", s.Name)
	return s.Run(ctx, env)
}
