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
		Name: "lakemill_table_state", Help: "How the work on a table is doing: 0 ok, 1 retrying, 2 failed, 3 paused.",
	}, []string{"table", "origin", "shard"})
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](metrics.Register(gauge)); ok {
		return already.ExistingCollector.(*prometheus.GaugeVec)
	}
	return gauge
}

// The values of the gauge.
const (
	stateOK       = 0
	stateRetrying = 1
	stateFailed   = 2
	statePaused   = 3
)

// Reporter follows one origin's work on one table, or on one of its shards. It is safe for concurrent use.
//
// Fail and Stall begin or continue a failure, and Committed and Fine end it. A failure is logged and published when
// it begins, when it becomes final, and otherwise once in repeatAfter.
type Reporter struct {
	Bus    *bus.Bus
	Log    *slog.Logger
	Gate   *job.Gate
	Gauge  *prometheus.GaugeVec
	Table  events.Table
	Origin events.Origin
	Shard  int

	mu sync.Mutex
	// current is the failure, and has Attempt 0 while all is well. since is when the failure began.
	current events.Failure
	since   time.Time
	// sent is the last failure that was published, and logged the last that was logged.
	sent, logged events.Failure
	// settled is set once every failure event on the bus is known to be followed by a commit or a recovery.
	settled bool
	// stalled is set while current comes from Stall.
	stalled bool
	// paused is set from Paused until Resumed.
	paused bool
}

// Current is the failure, which has Attempt 0 if there is none.
func (r *Reporter) Current() events.Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// Fail records an error. It counts as final if it is permanent, or once errors have gone on for timeout.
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
	r.report(ctx, failure)
	return failure
}

// Stall records that the work does not move, although nothing has failed. That is never final, however long it
// lasts, and it does not take the place of an error.
func (r *Reporter) Stall(ctx context.Context, err error) {
	r.mu.Lock()
	if r.paused || r.current.Attempt > 0 && !r.stalled {
		r.mu.Unlock()
		return
	}
	if r.current.Stage != fault.Stage(err) {
		r.clear()
	}
	failure := r.next(err)
	failure.Attempt = 1
	r.current = failure
	r.stalled = true
	r.mu.Unlock()
	r.report(ctx, failure)
}

// Stalled reports whether the current failure comes from Stall.
func (r *Reporter) Stalled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stalled
}

// clear forgets the failure. The caller holds the mutex.
func (r *Reporter) clear() {
	r.current = events.Failure{}
	r.sent = events.Failure{}
	r.logged = events.Failure{}
	r.stalled = false
}

// next describes an error that follows the current failure. The caller holds the mutex.
func (r *Reporter) next(err error) events.Failure {
	now := time.Now()
	run := r.Gate.Phase().Run
	if r.current.Attempt == 0 || r.current.Run != run {
		r.current = events.Failure{}
		r.since = now
	}
	r.settled = false
	return events.Failure{
		Table: r.Table, Origin: r.Origin, Shard: r.Shard, Stage: fault.Stage(err), Error: err.Error(),
		Hint:    cmp.Or(fault.Hint(err), "see the service's log; the work is tried again"),
		Attempt: r.current.Attempt + 1, At: now.UTC(), Run: run,
	}
}

// report sets the metric, and logs and publishes the failure if it is news there.
func (r *Reporter) report(ctx context.Context, failure events.Failure) {
	r.mu.Lock()
	log := isNews(failure, r.logged)
	send := isNews(failure, r.sent)
	if log {
		r.logged = failure
	}
	r.mu.Unlock()

	if failure.Final {
		r.gauge().Set(stateFailed)
	} else {
		r.gauge().Set(stateRetrying)
	}
	if log {
		r.logFailure(ctx, failure)
	}
	if !send {
		return
	}
	if err := r.publish(ctx, events.KindFailure, failure); err != nil {
		return // the failure is still news at its next report
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = failure
}

// logFailure leaves out the stack of a panic, which fault.Guard has logged.
func (r *Reporter) logFailure(ctx context.Context, failure events.Failure) {
	attributes := []any{"table", r.Table, "origin", r.Origin, "stage", failure.Stage, "error", failure.Error, "hint", failure.Hint}
	if failure.Final {
		r.Log.ErrorContext(ctx, "failed", attributes...)
	} else {
		r.Log.WarnContext(ctx, "retrying", attributes...)
	}
}

// isNews reports whether a failure is worth telling after the last one. It does not compare the errors' text, which
// often names a file of one attempt.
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
	if !r.paused {
		r.gauge().Set(stateOK)
	}
}

// Fine records a success that made no commit. If a failure stands, from this process or an earlier
// one, an event withdraws it.
func (r *Reporter) Fine(ctx context.Context) error {
	r.mu.Lock()
	settled := r.settled
	stands := r.current.Attempt > 0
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
		recovered := events.Recovered{Table: r.Table, Origin: r.Origin, Shard: r.Shard, Run: r.Gate.Phase().Run}
		if err := r.publish(ctx, events.KindRecovered, recovered); err != nil {
			return err
		}
	}
	r.Committed()
	return nil
}

// Paused records that a user has stopped the work, and withdraws any failure of it.
func (r *Reporter) Paused(ctx context.Context) error {
	r.mu.Lock()
	r.paused = true
	r.gauge().Set(statePaused)
	r.mu.Unlock()
	return r.Fine(ctx)
}

// Resumed ends a pause, if there is one.
func (r *Reporter) Resumed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.paused {
		r.paused = false
		r.gauge().Set(stateOK)
	}
}

// IsPaused is true from Paused until Resumed.
func (r *Reporter) IsPaused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.paused
}

// Forget is for when the work moves to another replica. That one may fail or recover, so nothing that
// is known here still holds if the work comes back.
func (r *Reporter) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clear()
	r.settled = false
	r.paused = false
	r.Gauge.DeleteLabelValues(string(r.Table), string(r.Origin), strconv.Itoa(r.Shard))
}
