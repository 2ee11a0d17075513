package hookrunner

import (
	"cmp"
	"context"
	"errors"
	"maps"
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
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// lookInterval bounds the delay when an event is missed, and is how long a hook that was set aside rests.
const lookInterval = 30 * time.Second

// after runs the post-commit hooks. A halt does not stop them: their commits have happened.
func (r *runner) after(ctx context.Context) error {
	follower, gate, gauge := config.NewFollower(r.Bus, r.Log), &job.Gate{Bus: r.Bus, Store: r.Store, Log: r.Log}, health.NewGauge(r.Metrics)
	group, err := r.Bus.Join(ctx, service.HookRunner)
	if err != nil {
		return err
	}
	defer group.Leave()
	tables := workerpool.New(group, func(table events.Table) *courier {
		return &courier{runner: r, config: follower, table: table, health: &health.Reporter{
			Bus: r.Bus, Log: r.Log, Gate: gate, Gauge: gauge, Table: table, Origin: events.OriginHook,
		}}
	})
	r.Ready()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return follower.Run(ctx) })
	tasks.Go(func() error { return gate.Follow(ctx) })
	tasks.Go(func() error {
		return tables.Follow(ctx, r.Bus, r.Catalog, func(c *courier) { c.committed.Raise() }, events.KindCommit)
	})
	return tasks.Wait()
}

// courier takes one table's commits to its post-commit hooks.
type courier struct {
	*runner
	config    *config.Follower
	table     events.Table
	health    *health.Reporter
	committed notify.Broadcast

	mu sync.Mutex
	// failing has the hooks whose last run failed.
	failing map[string]bool
}

// Run gives each hook a loop of its own, and starts them again when the settings change.
func (c *courier) Run(ctx context.Context) {
	defer c.health.Forget()
	for ctx.Err() == nil {
		s, err := c.config.Await(ctx, c.table)
		if err != nil {
			return
		}
		c.failing = map[string]bool{}
		turn, cancel := context.WithCancel(ctx)
		var loops sync.WaitGroup
		for _, hook := range s.PostHooks {
			loops.Go(func() { c.loop(turn, hook, s) })
		}
		if len(s.PostHooks) == 0 {
			_ = c.health.Fine(ctx) // a hook that failed may just have been removed
		}
		c.config.AwaitChange(ctx, c.table, s)
		cancel()
		loops.Wait()
	}
}

func (c *courier) loop(ctx context.Context, hook settings.Hook, s *settings.Table) {
	var head *catalog.Table
	for failures := 0; ; {
		committed, pause := c.committed.Next(), lookInterval
		err := fault.Guard(func() error {
			newest, err := c.Catalog.Load(ctx, c.table, head)
			if err != nil || !newest.Exists() {
				return err
			}
			head = newest
			return c.deliver(ctx, hook, head)
		})
		if ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		c.failing[hook.Name] = err != nil
		fine := !slices.Contains(slices.Collect(maps.Values(c.failing)), true)
		c.mu.Unlock()
		if failures++; err == nil {
			if failures = 0; fine {
				_ = c.health.Fine(ctx) // the next round tries again
			}
		} else {
			// A refusal comes too late to mean anything, so it is a failure like any other.
			err = fault.New(fault.ClassOf(err), err, cmp.Or(fault.Hint(err), "mend the hook")+"; its commits wait, and none is skipped")
			if committed = nil; !c.health.Fail(ctx, fault.At("post-commit", err), s.Failure.RetryTimeout).Final {
				pause = min(100*time.Millisecond<<min(failures, 6), max(s.Failure.RetryTimeout/4, 100*time.Millisecond))
			}
		}
		select {
		case <-committed:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// cursor is the last commit that a hook has had.
type cursor struct {
	TableID  string `json:"tableId"`
	Sequence int64  `json:"sequence"`
}

// deliver runs the hook for the commits past its cursor. A commit names the hooks that its table had
// when it was made, so a new hook gets no older one and misses no later one.
func (c *courier) deliver(ctx context.Context, hook settings.Hook, head *catalog.Table) error {
	key := "_lakemill/hooks/" + catalog.Folder(c.table) + hook.Name + ".json"
	var at cursor
	if err := store.ReadRecord(ctx, c.Store, key, &at); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if at.TableID != head.UUID {
		at = cursor{TableID: head.UUID}
	}
	return head.History(ctx, at.Sequence, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if slices.Contains(strings.Split(snapshot.Summary()[commit.SummaryPostHooks], ","), hook.Name) {
			request := events.HookRequest{Hook: hook.Name, Phase: "post", Args: hook.Args}
			if _, err := c.call(ctx, hook, request, new(outbox.Event(head, snapshot))); err != nil {
				return false, err
			}
		} else if snapshot.Sequence < head.LastSequence {
			return true, nil
		}
		data, err := store.EncodeRecord(cursor{head.UUID, snapshot.Sequence})
		if err == nil {
			err = c.Store.Put(context.WithoutCancel(ctx), key, store.Bytes(data))
		}
		return true, err
	})
}
