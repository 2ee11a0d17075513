package pipeline

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// hintInterval is the least time between two version hints, unless a flush asks for one.
	hintInterval = time.Second
	// hintRetry follows a hint that failed, and lastHintTimeout bounds the one at the end of a run.
	hintRetry       = 5 * time.Second
	lastHintTimeout = 2 * time.Second
	// markerLinger is how long a table's marker waits for a further commit, unless a heartbeat is due sooner.
	markerLinger = 20 * time.Second
	// patrolInterval is the least time between two looks, by a table with nothing to commit, for commits that nobody
	// announced. Each table of the replica adds patrolPerTable on average, so that all of them together make 40
	// requests a minute at most.
	patrolInterval = 30 * time.Second
	patrolPerTable = 2 * time.Second
	// patrolsPerLoad says how many of those looks are one that costs a second request, and also notices a drop or damage.
	patrolsPerLoad = 3
	// shortestIdle keeps a chore that is overdue from making the commit stage spin.
	shortestIdle = 10 * time.Millisecond
)

// chores is what the commit stage does between two batches. No guarantee rests on a chore being done at once, so its
// failure does not stop the table.
type chores struct {
	table    Table
	catalog  catalog.Catalog
	policy   commit.Policy
	activity *Activity
	log      *slog.Logger
	// tableCount is how many tables the replica knows of.
	tableCount func() int
	// lookFailed is set while the last patrol could not read the table. Other goroutines read it.
	lookFailed *atomic.Bool
	// afterLook, if set, is called when a patrol has found a new version.
	afterLook func()

	// series has the marker of the run's commits.
	series commit.Series

	// Each of these says when a chore is due, and is zero if it is not to be done.
	nextCleaning time.Time
	nextHint     time.Time
	seriesEnd    time.Time
	nextPatrol   time.Time
	// patrols counts those that were done.
	patrols int
}

// begin plans the chores of a new run. One that follows a fence does not begin by cleaning: whoever fenced it has just
// done that, and is alive, so the two would only fence each other in turn.
func (c *chores) begin(afterFence bool) {
	if !afterFence {
		c.nextCleaning = time.Now()
	}
	c.planPatrol()
}

// afterCommit plans the chores that follow a commit.
func (c *chores) afterCommit() {
	now := time.Now()
	sinceHint := now.Sub(c.table.Committer.HintedAt())
	c.nextHint = now.Add(max(hintInterval-sinceHint, 0))
	c.seriesEnd = now.Add(min(markerLinger, c.policy.Heartbeat))
	c.planPatrol()
	// Under lazy cleaning the table may have other writers, and one of them may die.
	if c.nextCleaning.IsZero() && c.policy.Cleaning == commit.Lazy {
		c.nextCleaning = now.Add(c.policy.Heartbeat)
	}
}

// untilNext is how long the commit stage may wait for a batch before a chore is due.
func (c *chores) untilNext() time.Duration {
	wait := time.Until(c.nextPatrol)
	for _, at := range []time.Time{c.nextHint, c.seriesEnd} {
		if !at.IsZero() {
			wait = min(wait, time.Until(at))
		}
	}
	if c.canClean() {
		wait = min(wait, time.Until(c.nextCleaning))
	}
	return max(wait, shortestIdle)
}

func isDue(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// doDue does the chores whose time has come. Once ctx has ended it only drops them.
func (c *chores) doDue(ctx context.Context) {
	if isDue(c.nextHint) {
		c.nextHint = time.Time{}
		c.do(ctx, func() error { return c.writeHint(ctx) })
	}
	if isDue(c.seriesEnd) {
		c.seriesEnd = time.Time{}
		c.do(ctx, func() error {
			if settled := c.series.End(ctx); !settled {
				c.nextCleaning = time.Now().Add(c.policy.Heartbeat)
			}
			return nil
		})
	}
	if c.canClean() && isDue(c.nextCleaning) {
		c.nextCleaning = time.Time{}
		c.do(ctx, func() error { return c.cleanFailedWrites(ctx) })
	}
	if isDue(c.nextPatrol) {
		c.planPatrol()
		c.do(ctx, func() error { return c.announceMissed(ctx) })
	}
}

func (c *chores) writeHint(ctx context.Context) error {
	err := c.table.Committer.WriteHint(ctx)
	if err != nil {
		c.nextHint = time.Now().Add(hintRetry)
	}
	return err
}

// end leaves no marker and no old hint behind, also after a halt or an error. The next run makes up for a failure.
func (c *chores) end(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastHintTimeout)
	defer cancel()
	_ = c.table.Committer.WriteHint(ctx)
	c.series.End(ctx)
}

// canClean is false for a table that does not exist, since that has nowhere to put a higher epoch.
func (c *chores) canClean() bool {
	head := c.table.Committer.Head()
	return !c.nextCleaning.IsZero() && head != nil && head.Exists()
}

// cleanFailedWrites removes the files of failed writes, and plans another look if it had to leave some. In this replica
// only the commit stage writes under the shard's owner, so each other marker of that owner is somebody else's.
func (c *chores) cleanFailedWrites(ctx context.Context) error {
	pause := c.policy.Heartbeat
	if c.policy.Cleaning == commit.Eager {
		pause = min(time.Second, pause)
	}
	left, err := c.table.Committer.CleanFailedBeside(ctx, &c.series, commit.OwnerOfShard(c.table.Shard), c.policy, time.Now())
	if left > 0 || err != nil {
		c.nextCleaning = time.Now().Add(pause)
	}
	return err
}

// planPatrol spreads the looks of the replica's tables over time. Engines commit to an outside catalog with no event as
// a rule, so there the looks do not become rarer with the number of tables.
func (c *chores) planPatrol() {
	wait := patrolInterval
	if head := c.table.Committer.Head(); head != nil && !head.Outside {
		wait += rand.N(2*patrolPerTable*time.Duration(c.tableCount()) + 1)
	}
	c.nextPatrol = time.Now().Add(wait)
}

// announceMissed announces the commits that another committer made and could not announce.
func (c *chores) announceMissed(ctx context.Context) error {
	committer := c.table.Committer
	known := committer.Head()
	look := committer.Peek
	c.patrols++
	// A peek does not read the known version again, so it cannot tell that a damaged one has been restored.
	if c.patrols%patrolsPerLoad == 0 || c.lookFailed.Load() {
		look = committer.Load
	}
	head, err := look(ctx)
	c.lookFailed.Store(err != nil)
	if err == nil && head.Identity != known.Identity && c.afterLook != nil {
		c.afterLook()
	}
	if err == nil {
		c.recordRollbacks(ctx, head)
		head = committer.Head()
	}
	isAnnounced := func() bool { return c.table.Outbox.PublishedThrough(head) >= head.LastSequence }
	if err == nil && (head.Identity != known.Identity || !isAnnounced()) {
		err = completeLastCommit(ctx, c.catalog, c.table.Outbox, head)
	}
	if err != nil || !isAnnounced() {
		c.nextPatrol = time.Now().Add(patrolInterval)
	}
	return err
}

func (c *chores) do(ctx context.Context, chore func() error) {
	if ctx.Err() != nil {
		return
	}
	c.activity.Enter(StageClean)
	defer c.activity.Idle()
	if err := fault.Guard(chore); err != nil {
		c.log.Debug("a chore must wait", "table", c.table.Name, "error", err)
	}
}
