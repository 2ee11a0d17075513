package expiry

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// A read-optimized view can fall far behind its table, and must not hold up the table's cleaning. So cleaning goes on
// past it, and only spares the files that a version of the view has. It notes those in its progress, and deletes them
// once the last version that has them is gone.

// viewedFiles finds out which files the stored versions of a table's view have. It reads only what it is asked about.
type viewedFiles struct {
	fileSet
	listed bool
	// unread are the listed versions whose files are not in the set yet.
	unread []*view.Stored
}

func newViewedFiles(head *catalog.Table) *viewedFiles {
	return &viewedFiles{fileSet: fileSet{table: head, keys: map[string]bool{}}, listed: !view.HasMoved(head)}
}

// readThrough adds the files of the versions that may have some of a snapshot's, by the snapshot's sequence number.
func (v *viewedFiles) readThrough(ctx context.Context, sequence int64) (err error) {
	if !v.listed {
		v.unread, err = view.List(ctx, v.table)
		if err != nil {
			return err
		}
		v.listed = true
	}
	isReached := func(version *view.Stored) bool { return version.Sequence <= sequence }
	for _, version := range v.unread {
		if !isReached(version) {
			continue
		}
		snapshot, err := version.Snapshot(ctx, v.table)
		if snapshot != nil {
			err = v.addSnapshot(ctx, snapshot)
		}
		// A version that lacks a file is half written or half deleted, and has no readers.
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	v.unread = slices.DeleteFunc(v.unread, isReached)
	return nil
}

func (v *viewedFiles) readAll(ctx context.Context) error { return v.readThrough(ctx, math.MaxInt64) }

// viewProgress is the part of the stored progress that is about the view.
type viewProgress struct {
	// Generation is that of the view when only its current version was left.
	Generation int64 `json:"viewGeneration,omitempty"`
	// Spared has the keys of the files that only the view needs.
	Spared []string `json:"spared,omitempty"`
}

// deleteViews deletes the versions of the view that were replaced a grace ago, and the files that were spared for them.
// It makes no request while the view is at rest. It returns how far it came, also with an error.
func (c *Cleaner) deleteViews(
	ctx context.Context, head *catalog.Table, done viewProgress, grace time.Duration, now time.Time,
) (viewProgress, error) {
	pointer, err := view.PointerOf(head)
	if err != nil || pointer.Generation <= done.Generation {
		return done, err
	}
	versions, err := view.List(ctx, head)
	if err != nil {
		return done, err
	}

	staying := newViewedFiles(head)
	staying.listed = true
	atRest := true
	for _, version := range versions {
		if version.Replaced.IsZero() || now.Sub(version.Replaced) < grace {
			staying.unread = append(staying.unread, version)
			atRest = atRest && version.Replaced.IsZero()
		} else if err := c.deleteAll(ctx, version.Keys); err != nil {
			return done, err
		}
	}

	done.Spared, err = c.deleteUnviewed(ctx, done.Spared, staying)
	if err == nil && atRest {
		done.Generation = pointer.Generation
	}
	return done, err
}

// deleteUnviewed deletes the spared files that no version has any more, and returns the others.
func (c *Cleaner) deleteUnviewed(ctx context.Context, spared []string, viewed *viewedFiles) (left []string, err error) {
	if len(spared) == 0 {
		return nil, nil
	}
	if err := viewed.readAll(ctx); err != nil {
		return spared, err
	}
	var unviewed []string
	for _, key := range spared {
		if viewed.keys[key] {
			left = append(left, key)
		} else {
			unviewed = append(unviewed, key)
		}
	}
	if err := c.deleteAll(ctx, unviewed); err != nil {
		return spared, err
	}
	return left, nil
}

func (c *Cleaner) deleteAll(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if err := c.Committer.Store.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
