package hookrunner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/workerpool"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// pollInterval bounds the delay when an event is missed, and is the pause of a hook that has failed for good.
const pollInterval = 30 * time.Second

// runPostCommit runs the post-commit hooks. A halt does not stop them: their commits have happened.
func (r *runner) runPostCommit(ctx context.Context) error {
	group, err := r.Bus.Join(ctx, service.HookRunner)
	if err != nil {
		return err
	}
	defer group.Leave()

	follower := config.NewFollower(r.Bus, r.Log)
	gate := &job.Gate{Bus: r.Bus, Store: r.Store, Log: r.Log}
	gauge := health.NewGauge(r.Metrics)
	workers := workerpool.New(group, func(table events.Table) *postCommitWorker {
		reporter := &health.Reporter{Bus: r.Bus, Log: r.Log, Gate: gate, Gauge: gauge, Table: table, Origin: events.OriginHook}
		return &postCommitWorker{runner: r, config: follower, table: table, health: reporter}
	})

	r.Ready()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return follower.Run(ctx) })
	tasks.Go(func() error { return gate.Follow(ctx) })
	tasks.Go(func() error {
		return workers.Follow(ctx, r.Bus, r.Catalog, func(w *postCommitWorker) { w.committed.Raise() }, events.KindCommit)
	})
	return tasks.Wait()
}

// postCommitWorker takes one table's commits to its post-commit hooks.
type postCommitWorker struct {
	runner    *runner
	config    *config.Follower
	table     events.Table
	health    *health.Reporter
	committed notify.Broadcast

	mu sync.Mutex
	// failing has the hooks whose last run failed.
	failing map[string]bool
}

// Run gives each hook a loop of its own, and starts them again when the settings change.
func (w *postCommitWorker) Run(ctx context.Context) {
	defer w.health.Forget()
	for ctx.Err() == nil {
		current, err := w.config.Await(ctx, w.table)
		if err != nil {
			return
		}
		w.failing = map[string]bool{}
		untilChange, cancel := context.WithCancel(ctx)
		var loops sync.WaitGroup
		for _, hook := range current.PostHooks {
			loops.Go(func() { w.serveHook(untilChange, hook, current.Failure.RetryTimeout) })
		}
		if len(current.PostHooks) == 0 {
			_ = w.health.Fine(ctx) // a hook that failed may just have been removed
		}
		w.config.AwaitChange(ctx, w.table, current)
		cancel()
		loops.Wait()
	}
}

// serveHook gives one hook each new commit, and reports the hook's health.
func (w *postCommitWorker) serveHook(ctx context.Context, hook settings.Hook, retryTimeout time.Duration) {
	longestPause := min(max(retryTimeout/4, 100*time.Millisecond), 6400*time.Millisecond)
	pauses := retry.Policy{Pause: min(200*time.Millisecond, longestPause), MaxPause: longestPause}.Backoff()
	var head *catalog.Table
	for ctx.Err() == nil {
		committed := w.committed.Next()
		before, _ := outbox.LastCommit(ctx, w.runner.Bus, w.table) // an empty event only brings the next round sooner
		err := fault.Guard(func() error {
			newest, err := w.runner.Catalog.Load(ctx, w.table, head)
			if err != nil || !newest.Exists() {
				return err
			}
			head = newest
			return w.deliver(ctx, hook, head)
		})
		if ctx.Err() != nil {
			return
		}

		if err == nil {
			pauses.Reset()
			w.reportSuccess(ctx, hook)
			w.awaitCommit(ctx, hook, committed, before)
			continue
		}
		// A new commit does not cut a failed hook's pause short.
		pause := pollInterval
		if failure := w.reportFailure(ctx, hook, err, retryTimeout); !failure.Final {
			pause = pauses.NextBackOff()
		}
		if !notify.Sleep(ctx, pause) {
			return
		}
	}
}

// awaitCommit returns once the table may have had a commit after an event, or the context has ended. In case committed
// misses one, it also asks the bus now and then.
func (w *postCommitWorker) awaitCommit(ctx context.Context, hook settings.Hook, committed <-chan struct{}, after events.Commit) {
	for {
		select {
		case <-committed:
			return
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		last, err := outbox.LastCommit(ctx, w.runner.Bus, w.table)
		if err != nil || last.SnapshotID != after.SnapshotID {
			return
		}
		w.reportSuccess(ctx, hook)
	}
}

// reportSuccess withdraws the table's failure, unless another of its hooks still fails.
func (w *postCommitWorker) reportSuccess(ctx context.Context, hook settings.Hook) {
	w.mu.Lock()
	delete(w.failing, hook.Name)
	allFine := len(w.failing) == 0
	w.mu.Unlock()
	if allFine {
		_ = w.health.Fine(ctx) // the next round tries again
	}
}

// reportFailure takes a refusal as a failure like any other, since the commit has already happened.
func (w *postCommitWorker) reportFailure(ctx context.Context, hook settings.Hook, err error, retryTimeout time.Duration) events.Failure {
	w.mu.Lock()
	w.failing[hook.Name] = true
	w.mu.Unlock()
	hint := "its commits wait, and none is skipped; " + cmp.Or(fault.Hint(err), "mend the hook")
	err = fault.New(fault.ClassOf(err), err, hint)
	return w.health.Fail(ctx, fault.At("post-commit", err), retryTimeout)
}

// cursor is the last commit that a hook has had.
type cursor struct {
	TableID  string `json:"tableId"`
	Sequence int64  `json:"sequence"`
}

// deliver runs the hook for the commits past its cursor. A commit names the hooks that its table had
// when it was made, so a new hook gets no older one and misses no later one.
func (w *postCommitWorker) deliver(ctx context.Context, hook settings.Hook, head *catalog.Table) error {
	key := "_lakemill/hooks/" + catalog.Folder(w.table) + hook.Name + ".json"
	var at cursor
	err := store.ReadRecord(ctx, w.runner.Store, key, &at)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if at.TableID != head.UUID {
		at = cursor{TableID: head.UUID}
	}

	return head.History(ctx, at.Sequence, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		named := strings.Split(snapshot.Summary()[commit.SummaryPostHooks], ",")
		if slices.Contains(named, hook.Name) {
			request := events.HookRequest{Hook: hook.Name, Phase: "post", Args: hook.Args}
			event := outbox.Event(head, snapshot)
			if _, err := w.runner.call(ctx, hook, request, &event); err != nil {
				return false, err
			}
		} else if snapshot.Sequence < head.LastSequence {
			// Of the commits that are not for this hook, only the last moves the cursor.
			return true, nil
		}
		return true, w.saveCursor(ctx, key, cursor{head.UUID, snapshot.Sequence})
	})
}

// saveCursor goes on while the service stops, so that a hook which has run does not run again.
func (w *postCommitWorker) saveCursor(ctx context.Context, key string, at cursor) error {
	data, err := store.EncodeRecord(at)
	if err != nil {
		return err
	}
	return w.runner.Store.Put(context.WithoutCancel(ctx), key, store.Bytes(data))
}
