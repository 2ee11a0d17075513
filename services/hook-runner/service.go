// Package hookrunner is the service that runs the user's code before and after commits.
//
// Before a commit, any replica takes the committer's request. After one, the replica that has the
// table's lease works through the table's own history from a stored cursor.
package hookrunner

import (
	"context"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakemill/lakemill/services/internal/control/check"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// Options are the operator's. Settings can come over the bus, so only these say what they may reach.
type Options struct {
	// Dir holds the programs that hooks may name. With "" there are none.
	Dir string
	// Hosts are those that webhooks may name, each with or without a port.
	Hosts []string
	// Secret signs the requests to webhooks. With "", one is made and kept in the warehouse.
	Secret string
}

// New returns hook-runner.
func New(options Options) service.Service {
	return service.Service{
		Name: service.HookRunner, Description: "Runs the user's code before and after commits.",
		Run: func(ctx context.Context, env service.Env) error {
			return (&runner{Env: env, Options: options}).run(ctx)
		},
	}
}

type runner struct {
	service.Env
	Options
	web *http.Client
	// expressions caches the compiled checks by their text.
	expressions *lru.Cache[string, *check.Expression]
	seconds     *prometheus.HistogramVec
}

func (r *runner) run(ctx context.Context) (err error) {
	r.expressions, err = lru.New[string, *check.Expression](1024)
	if err != nil {
		return err
	}
	if err := r.prepareWeb(ctx); err != nil {
		return err
	}
	defer r.web.CloseIdleConnections()
	r.seconds = promauto.With(r.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "lakemill_hook_seconds",
		Help:    "The time that one run of a hook takes.",
		Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
	}, []string{"hook", "phase"})

	// Each table has a call or two under way at most, and none may wait for another's.
	endpoint := bus.Endpoint{Name: "hooks", Subject: hooks.Subject, AtOnce: 20_000}
	if err := bus.Serve(r.Endpoints, endpoint, r.runPreCommit); err != nil {
		return err
	}
	return r.runPostCommit(ctx)
}
