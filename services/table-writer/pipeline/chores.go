package pipeline

import (
	"context"
	"log/slog"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// idleInterval is how often a table with nothing to commit looks for commits that nobody announced.
	idleInterval = 30 * time.Second
	// shortestIdle keeps a cleaning that is overdue from making the commit stage spin.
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

	// nextCleaning is when to look for failed writes again.
	nextCleaning time.Time
}

// untilNext is how long the commit stage may wait for a batch before it does its chores again.
func (c *chores) untilNext() time.Duration {
	return min(idleInterval, max(time.Until(c.nextCleaning), shortestIdle))
}

// cleanFailedWrites removes the files of failed writes, when it is time. In this replica only the commit stage writes
// under the shard's owner, so between two batches each unfinished write of that owner is somebody else's.
func (c *chores) cleanFailedWrites(ctx context.Context) {
	c.do(ctx, func() error {
		if time.Now().Before(c.nextCleaning) {
			return nil
		}
		left, err := c.table.Committer.CleanFailed(ctx, commit.OwnerOfShard(c.table.Shard), c.policy, time.Now())
		switch {
		case c.policy.Cleaning == commit.Eager && (left > 0 || err != nil):
			c.nextCleaning = time.Now().Add(min(time.Second, c.policy.Heartbeat))
		case c.policy.Cleaning == commit.Lazy:
			c.nextCleaning = time.Now().Add(c.policy.Heartbeat)
		default:
			// Only a failure of this run can leave more, and the next run then cleans.
			c.nextCleaning = time.Now().AddDate(1, 0, 0)
		}
		return err
	})
}

// announceMissed announces the commits that another committer made and could not announce.
func (c *chores) announceMissed(ctx context.Context) {
	c.do(ctx, func() error {
		known := c.table.Committer.Head()
		head, err := c.table.Committer.Load(ctx)
		if err != nil {
			return err
		}
		if head.Identity == known.Identity && c.table.Outbox.PublishedThrough(head) >= head.LastSequence {
			return nil
		}
		return completeLastCommit(ctx, c.catalog, c.table.Outbox, head)
	})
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
