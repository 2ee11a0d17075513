package commit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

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
