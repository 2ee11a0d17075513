// Package health reports how one piece of work on a table is doing, in events, the log and a metric,
// without flooding any of them.
package health

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// repeatAfter is the least time between two reports of a failure whose state has not changed.
const repeatAfter = time.Minute

// NewGauge registers the metric that reporters share.
func NewGauge(metrics prometheus.Registerer) *prometheus.GaugeVec {
	gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "lakemill_table_state", Help: "How the work on a table is doing: 0 ok, 1 retrying, 2 failed.",
	}, []string{"table", "origin", "shard"})
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](metrics.Register(gauge)); ok {
		return already.ExistingCollector.(*prometheus.GaugeVec)
	}
	return gauge
}

// Reporter follows one origin's work on one table.
type Reporter struct {
	Bus    *bus.Bus
	Log    *slog.Logger
	Gate   *job.Gate
	Gauge  *prometheus.GaugeVec
	Table  events.Table
	Origin events.Origin
	Shard  int

	mu sync.Mutex
	// current has Attempt 0 while all is well. since is when it began.
	current events.Failure
	since   time.Time
	// sent and logged are the last failure that went to each.
	sent, logged events.Failure
	// settled is set once the bus is known to hold no failure that nothing has cleared.
	settled bool
	// stalled is set while current comes from Stall.
	stalled bool
}

// Current is the failure, which has Attempt 0 if there is none.
func (r *Reporter) Current() events.Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// Fail records an error. It counts as final if it will last, or once errors have gone on for timeout.
func (r *Reporter) Fail(ctx context.Context, err error, timeout time.Duration) events.Failure {
	r.mu.Lock()
	// The time of a stall does not count toward the timeout, and the error that ends one is news.
	if r.stalled {
		r.clear()
	}
	failure := r.next(err)
	failure.Final = r.current.Final || fault.ClassOf(err) == fault.Permanent || time.Since(r.since) >= timeout
	r.current = failure
	r.mu.Unlock()
	r.report(ctx, failure, err)
	return failure
}

// Stall records that the work does not move, although nothing has failed. That is never final, however long it
// lasts, and it does not take the place of an error.
func (r *Reporter) Stall(ctx context.Context, err error) {
	r.mu.Lock()
	if r.current.Attempt > 0 && !r.stalled {
		r.mu.Unlock()
		return
	}
	if r.current.Stage != fault.Stage(err) {
		r.clear()
	}
	failure := r.next(err)
	failure.Attempt = 1
	r.current, r.stalled = failure, true
	r.mu.Unlock()
	r.report(ctx, failure, err)
}

// Stalled reports whether the current failure comes from Stall.
func (r *Reporter) Stalled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stalled
}

// clear needs the mutex.
func (r *Reporter) clear() {
	r.current, r.sent, r.logged = events.Failure{}, events.Failure{}, events.Failure{}
	r.stalled = false
}

// next describes an error that follows the current failure. It needs the mutex.
func (r *Reporter) next(err error) events.Failure {
	now, run := time.Now(), r.Gate.Phase().Run
	if r.current.Attempt == 0 || r.current.Run != run {
		r.current, r.since = events.Failure{}, now
	}
	r.settled = false
	return events.Failure{
		Table: r.Table, Origin: r.Origin, Shard: r.Shard, Stage: fault.Stage(err), Error: err.Error(),
		Hint:    cmp.Or(fault.Hint(err), "see the service's log; the work is tried again"),
		Attempt: r.current.Attempt + 1, At: now.UTC(), Run: run,
	}
}

// report sets the metric, and logs and publishes the failure if it is news there.
func (r *Reporter) report(ctx context.Context, failure events.Failure, err error) {
	r.mu.Lock()
	log, send := isNews(failure, r.logged), isNews(failure, r.sent)
	if log {
		r.logged = failure
	}
	r.mu.Unlock()

	level, state, word := slog.LevelWarn, 1.0, "retrying"
	if failure.Final {
		level, state, word = slog.LevelError, 2, "failed"
	}
	r.gauge().Set(state)
	if log {
		attributes := []any{"table", r.Table, "origin", r.Origin, "stage", failure.Stage, "error", failure.Error, "hint", failure.Hint}
		if p, ok := errors.AsType[*fault.Panic](err); ok {
			attributes = append(attributes, "stack", p.Stack)
		}
		r.Log.Log(ctx, level, word, attributes...)
	}
	if send && r.publish(ctx, events.KindFailure, failure) == nil {
		r.mu.Lock()
		r.sent = failure
		r.mu.Unlock()
	}
}

// isNews leaves out the text of errors that may pass, since it often names a file of one attempt.
func isNews(now, last events.Failure) bool {
	return last.Attempt == 0 || now.Final != last.Final || now.Run != last.Run || now.At.Sub(last.At) >= repeatAfter ||
		now.Final && now.Hint != last.Hint
}

func (r *Reporter) gauge() prometheus.Gauge {
	return r.Gauge.WithLabelValues(string(r.Table), string(r.Origin), strconv.Itoa(r.Shard))
}

func (r *Reporter) publish(ctx context.Context, kind events.Kind, body any) error {
	return r.Bus.Publish(ctx, bus.Event{Kind: kind, Subject: kind.Subject(r.Table), ID: rand.Text(), Body: body})
}

// Committed records a success whose commit event tells everyone.
func (r *Reporter) Committed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.Attempt > 0 {
		r.Log.Info("ok again", "table", r.Table, "origin", r.Origin)
	}
	r.clear()
	r.settled = true
	r.gauge().Set(0)
}

// Fine records a success that made no commit. If a failure stands, from this process or an earlier
// one, an event withdraws it.
func (r *Reporter) Fine(ctx context.Context) error {
	r.mu.Lock()
	settled, stands := r.settled, r.current.Attempt > 0
	r.mu.Unlock()
	if settled {
		return nil
	}
	if !stands {
		last, err := r.Bus.Stream(events.EventStream).Last(ctx, events.KindFailure.Subject(r.Table))
		if err != nil {
			return err
		}
		stands = last.Sequence != 0
	}
	if stands {
		if err := r.publish(ctx, events.KindRecovered, events.Recovered{Table: r.Table, Origin: r.Origin, Shard: r.Shard, Run: r.Gate.Phase().Run}); err != nil {
			return err
		}
	}
	r.Committed()
	return nil
}

// Forget is for when the work moves to another replica. That one may fail or recover, so nothing that
// is known here still holds if the work comes back.
func (r *Reporter) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clear()
	r.settled = false
	r.Gauge.DeleteLabelValues(string(r.Table), string(r.Origin), strconv.Itoa(r.Shard))
}
