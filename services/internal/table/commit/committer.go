package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
// Safety rests on the catalog's compare-and-swap and on the checks of each attempt alone. Any number of
// committers, in any processes, may work on a table at once; a lock only saves them wasted attempts.
type Committer struct {
	Store   store.Store
	Catalog catalog.Catalog
	Table   events.Table
	// Frequent is for a committer that soon commits again. It caches the manifests that it writes, and builds on the
	// version that it remembers unless a Peek finds a newer one.
	Frequent bool
	// OnConflict, if set, is told of each lost race.
	OnConflict func()

	// Rewriting is held by a keyed table's writer for each commit, from its look at the index to its update of it.
	// A compaction in the same process takes it for its own commit, or for all its work after losing a race to the writer.
	Rewriting Turn

	// looping lets one of this committer's commits into the loop at a time.
	looping sync.Mutex
	head    atomic.Pointer[catalog.Table]
	// proposals counts the engines' commits that are under way or waiting.
	proposals atomic.Int32
	hint      hintState

	makeFileCache sync.Once
	fileCache     *catalog.ManifestCache[[]catalog.File]
}

// FileCache is for catalog.Table.LightFiles with the bounds of the record key. A keyed table's writer and its compactor
// share it, since it takes about 3 kB for each live file.
func (c *Committer) FileCache() *catalog.ManifestCache[[]catalog.File] {
	c.makeFileCache.Do(func() { c.fileCache = catalog.NewManifestCache[[]catalog.File](1) })
	return c.fileCache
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

// Peek is a cheaper Load, which may miss that the table was dropped, or has changed long ago.
func (c *Committer) Peek(ctx context.Context) (*catalog.Table, error) {
	known := c.Head()
	head, err := c.Catalog.Peek(ctx, c.Table, known)
	if err == nil {
		c.head.CompareAndSwap(known, head)
	}
	return head, err
}

// Prepare returns the version to plan a writer's change on. A REST catalog creates the table first.
func (c *Committer) Prepare(ctx context.Context, head *catalog.Table, change *Change) (*catalog.Table, error) {
	var first *catalog.Metadata
	if !head.Exists() {
		first = head.Clone()
		applySchema(head, first, change)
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
	write := change.Write
	// The hooks run outside the lock, and not for each attempt: a conflict changes none of the files.
	if err := c.RunHooks(ctx, change); err != nil {
		return nil, err
	}

	// If anything below panics, the outcome stays unknown, and Write.End deletes nothing.
	write.outcome = unknown
	b := builder{store: c.Store, change: change, cacheManifests: c.Frequent}
	table, err := c.loop(ctx, write.policy.Lock, func(head *catalog.Table) (*catalog.Metadata, error) {
		// A conflict can be with an earlier attempt of this very commit, which landed and whose reply was lost.
		if b.attempts > 0 {
			landed, err := hasLanded(ctx, head, write.tableID, write.ID, write.Sequence)
			if landed || err != nil {
				return nil, err
			}
		}
		return b.next(ctx, head)
	})
	if errors.Is(err, ErrInvalid) {
		// A change is planned by the rules that refused it, so the table has gained a branch or a sort order since.
		err = stale("%v", err)
	}

	switch {
	case err == nil:
		write.outcome = committed
		b.deleteLostAttempts(ctx, table)
	case fault.ClassOf(err) != fault.Unknown:
		write.outcome = notCommitted
	}
	return table, err
}

// RunHooks has the pre-commit hooks look at a change whose write has begun, unless they have passed these very files.
// Commit does that too, so only a caller who needs the answer earlier has to.
func (c *Committer) RunHooks(ctx context.Context, change *Change) error {
	if change.Operation == "" {
		change.Operation = rulesOf[change.Kind].operation
	}
	hooks := change.Write.policy.Hooks
	if hooks == nil {
		return nil
	}
	paths := change.touchedPaths()
	if len(paths) == 0 || slices.Equal(paths, change.passedPaths) {
		return nil
	}
	if err := change.awaitFiles(); err != nil {
		return err
	}
	tags, err := hooks(ctx, c.Head(), change)
	if err != nil {
		return err
	}
	change.tags = tags
	change.passedPaths = paths
	return nil
}

// Amendment edits next, which is a copy of head's metadata, and reports whether it changed anything.
// It may be called again on a head that has its change already.
type Amendment func(head *catalog.Table, next *catalog.Metadata) (changed bool, err error)

// Amend commits a change of the metadata that makes no snapshot.
func (c *Committer) Amend(ctx context.Context, lock Lock, edit Amendment) (*catalog.Table, error) {
	defer func() { _ = c.WriteHint(ctx) }()
	return c.loop(ctx, lock, func(head *catalog.Table) (*catalog.Metadata, error) {
		if !head.Exists() {
			return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, head.Name)
		}
		next := head.Clone()
		next.LastUpdatedMS = max(time.Now().UnixMilli(), head.LastUpdatedMS)
		changed, err := edit(head, next)
		if !changed || err != nil {
			return nil, err
		}
		return next, nil
	})
}
