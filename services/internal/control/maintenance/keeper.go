// Package maintenance keeps tables in shape: compaction, partition statistics, archiving and cleaning.
//
// The same code runs inline in table-writer and async in avro-optimizer; a table's settings say
// which of the two has each duty. Upkeep never changes what a query returns, and its failure never
// fails a table.
package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Side is where upkeep runs.
type Side bool

// The sides.
const (
	Inline Side = false
	Async  Side = true
)

// checkInterval is the longest that a table goes without a look, which bounds the cost of a missed event.
const checkInterval = time.Minute

// Scheduler is what the keepers of one service share.
type Scheduler struct {
	service.Env
	config *config.Follower
	gate   *job.Gate
	side   Side
	state  *prometheus.GaugeVec
	// rewrites bounds how many run at once.
	rewrites chan struct{}
}

// NewScheduler prepares a service's upkeep. A writer leaves most of its cores and memory to ingest.
func NewScheduler(env service.Env, follower *config.Follower, gate *job.Gate, side Side) *Scheduler {
	const perRewrite = 160 << 20
	slots := min(runtime.GOMAXPROCS(0), int(env.Memory/perRewrite))
	if side == Inline {
		slots /= 3
	}
	return &Scheduler{Env: env, config: follower, gate: gate, side: side, state: health.NewGauge(env.Metrics), rewrites: make(chan struct{}, max(slots, 1))}
}

func (s *Scheduler) compacts(t *settings.Table) bool { return Side(t.AsyncCompaction()) == s.side }

func (s *Scheduler) archives(t *settings.Table) bool {
	return t.Maintenance.Enabled && t.Maintenance.Archive && Side(t.Maintenance.ArchiveAsync) == s.side
}

func (s *Scheduler) cleans(t *settings.Table) bool {
	return t.Maintenance.Enabled && t.Maintenance.Clean && t.Maintenance.GC && Side(t.Maintenance.CleanAsync) == s.side
}

// Maintainer does one side's duties for one table.
type Maintainer struct {
	*Scheduler
	table     events.Table
	committer *commit.Committer
	announcer *outbox.Outbox
	health    *health.Reporter
	// The two loops are apart so that the metadata does not grow during a long rewrite.
	wakeFiles, wakeHistory notify.Signal
	orders                 *task.Queue

	// mu guards the rest.
	mu sync.Mutex
	// failures has each loop's last error.
	failures [2]error
}

// Keeper returns a keeper that does nothing until it is Run.
func (s *Scheduler) Keeper(committer *commit.Committer, announcer *outbox.Outbox) *Maintainer {
	wakeFiles := notify.NewSignal()
	return &Maintainer{
		orders:    &task.Queue{Waiting: wakeFiles},
		Scheduler: s, table: committer.Table, committer: committer, announcer: announcer, wakeFiles: wakeFiles, wakeHistory: notify.NewSignal(),
		health: &health.Reporter{Bus: s.Bus, Log: s.Log, Gate: s.gate, Gauge: s.state, Table: committer.Table, Origin: events.OriginUpkeep},
	}
}

// Notify tells the keeper of a commit.
func (k *Maintainer) Notify() {
	k.wakeFiles.Raise()
	k.wakeHistory.Raise()
}

// Run works until the context ends. A rewrite under way is then dropped.
func (k *Maintainer) Run(ctx context.Context) {
	defer k.health.Forget()
	var loops sync.WaitGroup
	files, history := &compactor{Maintainer: k}, &historian{Maintainer: k}
	loops.Go(func() { k.loop(ctx, 0, k.wakeFiles, files.round) })
	loops.Go(func() { k.loop(ctx, 1, k.wakeHistory, history.round) })
	loops.Wait()
}

// errNotNow is from a round that found it too early, or none of its business.
var errNotNow = errors.New("not now")

// notNow is an error that only a user who asked needs to see.
type notNow struct{ error }

func (notNow) Is(target error) bool { return target == errNotNow }

// loop calls round when woken, when the settings change, and when the round has asked for.
func (k *Maintainer) loop(ctx context.Context, index int, woken notify.Signal, round func(context.Context, *settings.Table) (time.Duration, error)) {
	for failures := 0; ; {
		changed := k.config.Changed.Next()
		s, err := k.config.Await(ctx, k.table)
		if err != nil {
			return
		}
		pause := checkInterval
		err = fault.Guard(func() (err error) {
			pause, err = round(ctx, s)
			return err
		})
		if ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errNotNow) {
			if failures++; err == nil {
				failures = 0
			} else if fault.ClassOf(err) != fault.Permanent {
				pause = min(time.Second<<min(failures-1, 6), checkInterval)
			}
			k.report(ctx, index, s, err)
		}
		select {
		case <-woken:
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (k *Maintainer) report(ctx context.Context, index int, s *settings.Table, err error) {
	k.mu.Lock()
	k.failures[index] = err
	fine := cmp.Or(k.failures[:]...) == nil
	k.mu.Unlock()
	if err != nil {
		k.health.Fail(ctx, err, s.Failure.RetryTimeout)
	} else if fine {
		_ = k.health.Fine(ctx) // the next round tries again
	}
}

// load returns the newest version, all announced, or errNotNow if there is no table.
func (k *Maintainer) load(ctx context.Context) (*catalog.Table, error) {
	head, err := k.committer.Load(ctx)
	// A table that cannot be opened at all is its writer's to report.
	switch {
	case err != nil && k.committer.Head() == nil:
		return nil, notNow{err}
	case err != nil:
		return nil, fault.At("open", err)
	case !head.Exists():
		return nil, notNow{fmt.Errorf("%w: %s", catalog.ErrNoTable, k.table)}
	case commit.Foreign(head):
		return nil, notNow{fmt.Errorf("lakemill has not written to %s, and leaves it alone", k.table)}
	}
	return head, fault.At("announce", k.announcer.Publish(ctx, head))
}
