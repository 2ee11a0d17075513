package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// maxAttempts bounds the races that one commit may lose. Each loss is another commit's success.
const maxAttempts = 50

// buildFunc returns the metadata that is to follow head. It returns nil if there is nothing to commit.
type buildFunc func(head *catalog.Table) (*catalog.Metadata, error)

// loop takes the locks, and then calls build with the newest version until its result commits or it has none.
func (c *Committer) loop(ctx context.Context, lock Lock, build buildFunc) (*catalog.Table, error) {
	c.looping.Lock()
	defer c.looping.Unlock()
	if lock != nil {
		release, err := lock(ctx, c.Table)
		if err != nil {
			return nil, fmt.Errorf("cannot take the table's lock: %w", err)
		}
		defer release()
	}

	head, remembered, err := c.firstBase(ctx, lock)
	if err != nil {
		return nil, err
	}

	for attempt := 1; ; attempt++ {
		next, err := buildChecked(ctx, head, build)
		if next != nil {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			var table *catalog.Table
			table, err = c.Catalog.Commit(ctx, head, next)
			if err == nil {
				c.head.Store(table)
				c.hint.owe(table)
				return table, nil
			}
		}

		switch {
		case errors.Is(err, catalog.ErrConflict):
			head, err = c.loadAfterConflict(ctx, attempt)
			if err != nil {
				return nil, err
			}
		case next == nil && remembered:
			// A refusal, or a finding that there is nothing to do, counts only if it was made on the newest version.
			newest, loadErr := c.Load(ctx)
			if loadErr != nil {
				return nil, loadErr
			}
			if newest.Identity == head.Identity {
				return head, err
			}
			head = newest
		default:
			return head, err
		}
		remembered = false
	}
}

// firstBase returns the version that the first attempt builds on. remembered is set if that may not be the newest.
func (c *Committer) firstBase(ctx context.Context, lock Lock) (head *catalog.Table, remembered bool, err error) {
	head = c.Head()
	switch {
	case head == nil, lock != nil && !c.Frequent:
		head, err = c.Load(ctx)
		return head, false, err
	case lock == nil:
		// A table with no lock has no other committer as a rule.
		return head, true, nil
	}
	head, err = c.Peek(ctx)
	return head, true, err
}

// loadAfterConflict returns the version to try again on. Its errors are of class fault.Unknown, since only the next
// attempt can find out that the commit which came first was this very one.
func (c *Committer) loadAfterConflict(ctx context.Context, attempt int) (*catalog.Table, error) {
	if c.OnConflict != nil {
		c.OnConflict()
	}
	pause(ctx, attempt)
	newest, err := c.Load(ctx)
	if err != nil {
		return nil, fault.New(fault.Unknown, err, fault.Hint(err))
	}
	if attempt == maxAttempts {
		return nil, fault.New(fault.Unknown, fmt.Errorf("%w, %d times in a row", catalog.ErrConflict, attempt),
			"have the table's committers take turns: "+advice.Set(c.Table, "hoodie.write.lock.provider=nats"))
	}
	return newest, nil
}

// buildChecked returns the version that build makes of head, if it passes the check that every version must.
func buildChecked(ctx context.Context, head *catalog.Table, build buildFunc) (*catalog.Metadata, error) {
	next, err := build(head)
	if next == nil || err != nil {
		return nil, err
	}
	if err := checkFormerIDs(ctx, head, next); err != nil {
		return nil, err
	}
	return next, nil
}

// pause waits for a random time, so that racing committers drift apart. The first retry is at once.
func pause(ctx context.Context, attempt int) {
	longest := time.Duration(min(attempt-1, 20)) * 10 * time.Millisecond
	notify.Sleep(ctx, rand.N(longest+1))
}

// hasLanded finds out whether an earlier attempt, which began after a sequence number, has made its snapshot.
// If the table was dropped meanwhile, it has not.
func hasLanded(ctx context.Context, head *catalog.Table, tableID string, snapshotID, after int64) (bool, error) {
	if tableID != "" && tableID != head.UUID {
		return false, nil
	}
	landed, err := head.Landed(ctx, snapshotID, after)
	if err != nil {
		err = fault.New(fault.Unknown, err, fault.Hint(err))
	}
	return landed, err
}
