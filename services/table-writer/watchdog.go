package tablewriter

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// The watchdog needs no knowledge of what can go wrong. It asks the stream whether messages wait for the table, and
// the clock whether the table has committed. The stage that it names only helps the user to look in the right place.

// watchInterval is the time between two looks at a table that has not committed for long.
const watchInterval = 5 * time.Second

// stallHints say what a table in each stage waits for.
var stallHints = map[string]string{
	stageSettings: "it has no settings yet; start config-resolver",
	stageOpen:     "it is loading the table; check the store and the catalog",
	stageSource:   "NATS does not deliver them; check the server's log and its limits on consumers",
	stageMemory:   "other tables hold the memory; mend those that are slow, or raise --memory",
	stageDecode:   "its messages are slow to decode; check the writer's CPU",
	stageEncode:   "its files are slow to encode; check the writer's CPU, and the number of partitions",
	stageCount:    "NATS is slow to count its messages; check the server",
	stageLock:     "a compaction of the table holds its files; it goes on after that",
	stageUpload:   "it is merging, rewriting or storing files; check the store",
	stageHooks:    "a pre-commit hook has not answered; check the hook and hook-runner",
	stageCommit:   "it is waiting for the catalog or the table's lock; check them",
	stageAnnounce: "it is publishing a commit event; check NATS",
	stageClean:    "it is removing the files of failed writes; check the store",
	stageOrder:    "a retype or a replay is under way; it goes on after that",
}

// progress is when a table last committed, and what it has been doing since.
type progress struct {
	mu sync.Mutex
	// committedAt starts as the time at which this replica got the table.
	committedAt time.Time
	// emptyAt is when the watchdog last found no message waiting. Old messages can begin to wait after that: the
	// table gets a further subject, or its stream is a mirror that catches up.
	emptyAt time.Time
	// stage is "" while the table has no commit or other errand in hand. busySince is when it last left that state.
	stage     string
	busySince time.Time
}

// enter records the stage that the table's one line of commits is in.
func (t *table) enter(stage string) {
	p := &t.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage == "" {
		p.busySince = time.Now()
	}
	p.stage = stage
}

func (t *table) progressed() {
	t.progress.mu.Lock()
	defer t.progress.mu.Unlock()
	t.progress.committedAt = time.Now()
}

// foundEmpty records that no message waits.
func (p *progress) foundEmpty() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.emptyAt = time.Now()
}

func (p *progress) sinceEmpty() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.emptyAt)
}

// read returns the stage, how long the table has been busy, and how long it has gone without a commit.
func (p *progress) read() (stage string, busy, quiet time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage != "" {
		busy = time.Since(p.busySince)
	}
	return p.stage, busy, time.Since(p.committedAt)
}

// watchedPolicy is the policy with hooks that record their stage.
func (a *attempt) watchedPolicy() commit.Policy {
	policy := a.policy
	if policy.Hooks == nil {
		return policy
	}
	policy.Hooks = func(ctx context.Context, head *catalog.Table, change *commit.Change) (map[string]string, error) {
		a.enter(stageHooks)
		defer a.enter(stageCommit)
		return a.policy.Hooks(ctx, head, change)
	}
	return policy
}

// watch reports the table as retrying while it is stalled.
func (t *table) watch(ctx context.Context) {
	for notify.Sleep(ctx, t.watchInterval) {
		waited, err := t.stalledFor(ctx)
		if err != nil {
			continue // without the bus nothing can be found out, or told
		}
		if waited > 0 {
			t.reportStall(ctx, waited)
		} else if t.health.Stalled() {
			_ = t.health.Fine(ctx) // the next look tries again
		}
	}
}

// stalledFor returns how long messages have waited with no commit, or 0 if the table is not stalled.
func (t *table) stalledFor(ctx context.Context) (time.Duration, error) {
	t.mu.Lock()
	inputs, s, committed := t.inputs, t.inForce, maps.Clone(t.committed)
	t.mu.Unlock()
	stage, busy, quiet := t.progress.read()
	limit := t.stallAfter(0)
	if s != nil {
		limit = t.stallAfter(s.CommitInterval)
	}
	// A table that is being opened does not know its position yet. If that takes long, any of its messages may be waiting.
	opening := len(committed) == 0
	// The looks begin before the limit, so that it is known by then since when messages have waited.
	if quiet < limit/2 || opening && (stage == "" || busy < limit) {
		return 0, nil
	}
	if inputs == nil && t.shard == 0 {
		inputs = []checkpoint.Input{checkpoint.Ingest(t.name)}
	}
	anyWaiting := false
	for _, input := range inputs {
		stream := t.Bus.Stream(input.Stream)
		oldest, err := stream.Next(ctx, committed[input.Stream], input.Filters...)
		if err != nil {
			return 0, err
		}
		if oldest.Sequence == 0 {
			continue
		}
		anyWaiting = true
		info, err := stream.Info(ctx)
		if err != nil {
			return 0, err
		}
		waited := min(info.TimeStamp.Sub(oldest.Time), quiet, t.progress.sinceEmpty())
		if waited >= limit {
			return waited, nil
		}
	}
	if !anyWaiting {
		t.progress.foundEmpty()
	}
	return 0, nil
}

func (t *table) reportStall(ctx context.Context, waited time.Duration) {
	stage := t.waitingIn()
	stall := fmt.Errorf("messages have waited for %s with no commit, in the stage %s", waited.Round(time.Second), stage)
	t.health.Stall(ctx, fault.At(stage, fault.New(fault.Retryable, stall, stallHints[stage])))
	if stage == stageSource {
		t.reread.Raise()
	}
}

// waitingIn names the last stage that has work of the table's in hand.
func (t *table) waitingIn() string {
	if stage, _, _ := t.progress.read(); stage != "" {
		return stage
	}
	a := t.running.Load()
	switch {
	case a == nil:
		return stageOpen
	case a.unended.Load() > 0:
		return stageEncode
	case a.holding.Load() > 0:
		return stageDecode
	case t.memory.budget.Spent():
		return stageMemory
	}
	return stageSource
}
