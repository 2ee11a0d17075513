package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// loop calls build with the newest version until its result commits. A nil result ends it.
func (c *Committer) loop(ctx context.Context, lock Lock, build func(*catalog.Table) (*catalog.Metadata, error)) (_ *catalog.Table, err error) {
	c.turn.Lock()
	defer c.turn.Unlock()
	if lock != nil {
		release, err := lock(ctx, c.Table)
		if err != nil {
			return nil, fmt.Errorf("cannot take the table's lock: %w", err)
		}
		defer release()
	}
	// With no lock there is no reason to think that anyone else has committed.
	head, fresh := c.Head(), false
	if head == nil || lock != nil {
		if head, err = c.Load(ctx); err != nil {
			return nil, err
		}
		fresh = true
	}
	for attempt := 1; ; attempt++ {
		next, err := checked(ctx, head, build)
		if next != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if next != nil {
			var table *catalog.Table
			if table, err = c.Catalog.Commit(ctx, head, next); err == nil {
				c.head.Store(table)
				return table, nil
			}
		}
		conflict := errors.Is(err, catalog.ErrConflict)
		// What was decided on a remembered version counts only if that is still the newest.
		if !conflict && (fresh || next != nil) {
			return head, err
		}
		if conflict {
			if c.OnConflict != nil {
				c.OnConflict()
			}
			pause(ctx, attempt)
		}
		newest, loadErr := c.Load(ctx)
		switch {
		case loadErr != nil && conflict:
			return nil, fault.New(fault.Unknown, loadErr, fault.Hint(loadErr))
		case loadErr != nil:
			return nil, loadErr
		case !conflict && newest.Identity == head.Identity:
			return head, err
		case attempt == maxAttempts:
			return nil, fault.New(fault.Unknown, fmt.Errorf("%w, %d times in a row", catalog.ErrConflict, attempt),
				"set hoodie.write.lock.provider=nats, so that the table's committers take turns")
		}
		head, fresh = newest, true
	}
}

// checked returns the version that build makes of head, if it may follow head.
func checked(ctx context.Context, head *catalog.Table, build func(*catalog.Table) (*catalog.Metadata, error)) (*catalog.Metadata, error) {
	next, err := build(head)
	if next == nil || err != nil {
		return nil, err
	}
	if err := checkFormerIDs(ctx, head, next); err != nil {
		return nil, err
	}
	return next, nil
}

// pause lets racing committers drift apart. The first retry is at once.
func pause(ctx context.Context, attempt int) {
	select {
	case <-time.After(rand.N(time.Duration(min(attempt-1, 20))*10*time.Millisecond + 1)):
	case <-ctx.Done():
	}
}

// settle finds out whether an earlier attempt has landed. If the table was dropped, nothing has.
func settle(ctx context.Context, head *catalog.Table, tableID string, snapshotID, after int64) (bool, error) {
	if tableID != "" && tableID != head.UUID {
		return false, nil
	}
	landed, err := head.Landed(ctx, snapshotID, after)
	if err != nil {
		err = fault.New(fault.Unknown, err, fault.Hint(err))
	}
	return landed, err
}

// maxAttempts bounds the races that one commit may lose. Each loss is another commit's success.
const maxAttempts = 50
