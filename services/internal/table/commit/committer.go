package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// maxAttempts bounds the races that one commit may lose. Each loss is another commit's success.
const maxAttempts = 50

// Committer commits to one table, and remembers its newest known version.
//
// Safety rests on the catalog's compare-and-swap, Check and checkFormerIDs alone. Any number of
// committers, in any processes, may work on a table at once; a lock only saves them wasted attempts.
type Committer struct {
	Store   store.Store
	Catalog catalog.Catalog
	Table   events.Table
	// Frequent keeps the manifests that were just written at hand, for one who commits again and again.
	Frequent bool
	// OnConflict, if set, is told of each lost race.
	OnConflict func()

	// Rewriting is held by a writer while it replaces files. Upkeep that has lost a race to one takes it too.
	Rewriting Turn

	turn sync.Mutex
	head atomic.Pointer[catalog.Table]
	// proposals counts the engines' commits that are under way or waiting.
	proposals atomic.Int32
}

// Lock queues the commits of a table. It returns the function that lets the next one go.
type Lock func(ctx context.Context, table events.Table) (release func(), err error)

// Head is the newest version known, or nil before the first Load.
func (c *Committer) Head() *catalog.Table { return c.head.Load() }

// Load fetches the newest version.
func (c *Committer) Load(ctx context.Context) (*catalog.Table, error) {
	known := c.Head()
	head, err := c.Catalog.Load(ctx, c.Table, known)
	if err == nil {
		c.head.CompareAndSwap(known, head)
	}
	return head, err
}

// Prepare returns the version to plan a writer's change on. An outside catalog creates the table first.
func (c *Committer) Prepare(ctx context.Context, head *catalog.Table, change *Change) (*catalog.Table, error) {
	var first *catalog.Metadata
	if !head.Exists() {
		first = head.Clone()
		applySchema(first, change)
		applySpec(first, change)
	}
	prepared, err := c.Catalog.Prepare(ctx, head, first)
	if err == nil {
		c.head.CompareAndSwap(head, prepared)
	}
	return prepared, err
}

// Commit makes the change a snapshot, and returns the version that has it. If the error is of class
// fault.Unknown, the snapshot may exist or may yet appear; after any other error it never will.
func (c *Committer) Commit(ctx context.Context, change *Change) (*catalog.Table, error) {
	if change.Operation == "" {
		change.Operation = rulesOf[change.Kind].operation
	}
	// The hooks run once, and outside the lock: a conflict changes none of the files.
	if hooks := change.Write.policy.Hooks; hooks != nil && change.touchesFiles() {
		var err error
		if change.tags, err = hooks(ctx, c.Head(), change); err != nil {
			return nil, err
		}
	}
	b := builder{store: c.Store, change: change, remember: c.Frequent}
	// So it stays if anything below panics.
	change.Write.outcome = unknown
	table, err := c.loop(ctx, change.Write.policy.Lock, func(head *catalog.Table) (*catalog.Metadata, error) {
		// Settling a lost reply takes reads of its own, so a conflict can be with this very commit.
		if b.attempts > 0 {
			if landed, err := settle(ctx, head, change.Write.tableID, change.Write.ID, change.Write.Sequence); landed || err != nil {
				return nil, err
			}
		}
		return b.next(ctx, head)
	})
	if errors.Is(err, ErrInvalid) {
		// A change is planned by the rules that refused it, so the table has gained a branch or a sort order since.
		err = stale("%v", err)
	}
	if err == nil {
		change.Write.outcome = committed
		b.tidy(ctx, table)
	} else if fault.ClassOf(err) != fault.Unknown {
		change.Write.outcome = notCommitted
	}
	return table, err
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

// Amend commits a change of the metadata that makes no snapshot. edit reports whether it changed
// anything, and may be called again after it has had its effect.
func (c *Committer) Amend(ctx context.Context, lock Lock, edit func(head *catalog.Table, next *catalog.Metadata) (bool, error)) (*catalog.Table, error) {
	return c.loop(ctx, lock, func(head *catalog.Table) (*catalog.Metadata, error) {
		if !head.Exists() {
			return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, head.Name)
		}
		next := head.Clone()
		next.LastUpdatedMS = max(time.Now().UnixMilli(), head.LastUpdatedMS)
		if changed, err := edit(head, next); !changed || err != nil {
			return nil, err
		}
		return next, nil
	})
}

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
