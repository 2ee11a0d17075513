// Package hookrunner is the service that runs the user's code before and after commits.
//
// Before a commit, any replica takes the committer's request. After one, the replica that has the
// table's lease works through the table's own history from a stored cursor.
package hookrunner

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakemill/lakemill/services/internal/control/check"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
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

// maxTagBytes bounds a commit's tags, since every version of the metadata repeats them.
const maxTagBytes = 8 << 10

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
	if r.expressions, err = lru.New[string, *check.Expression](1024); err != nil {
		return err
	}
	if err := r.prepareWeb(ctx); err != nil {
		return err
	}
	defer r.web.CloseIdleConnections()
	r.seconds = promauto.With(r.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name: "lakemill_hook_seconds", Help: "The time that one run of a hook takes.", Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
	}, []string{"hook", "phase"})
	// Each table has a call or two under way at most, and none may wait for another's.
	if err := bus.Serve(r.Endpoints, bus.Endpoint{Name: "hooks", Subject: hooks.Subject, AtOnce: 20_000}, r.before); err != nil {
		return err
	}
	return r.after(ctx)
}

// before runs a commit's hooks in turn. Anything but a pass of all of them keeps the commit back.
func (r *runner) before(ctx context.Context, _ string, call hooks.Call) (hooks.Verdict, error) {
	var pulsing sync.WaitGroup
	defer pulsing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pulsing.Go(func() {
		for strings.HasPrefix(call.Pulse, nats.InboxPrefix) && notify.Sleep(ctx, hooks.PulseInterval) {
			if _, err := r.Bus.Conn.Request(call.Pulse, nil, hooks.PulseInterval); errors.Is(err, nats.ErrNoResponders) {
				cancel()
			}
		}
	})
	verdict, size := hooks.Verdict{Tags: map[string]string{}}, 0
	for _, hook := range call.Hooks {
		request := call.Request
		request.Hook, request.Args = hook.Name, hook.Args
		tags, err := r.call(ctx, hook, request, nil)
		if veto, refused := errors.AsType[*hooks.Veto](err); refused {
			return hooks.Verdict{Veto: veto}, nil
		} else if err != nil {
			return verdict, err
		}
		for key, value := range tags {
			key = hook.Key + "." + key
			verdict.Tags[key], size = value, size+len(key)+len(value)
		}
		if size > maxTagBytes {
			return verdict, fault.Permanentf("make the hook return less", "hook %q takes the commit's tags to %d bytes, past the limit of 8 KiB", hook.Name, size)
		}
	}
	return verdict, nil
}
