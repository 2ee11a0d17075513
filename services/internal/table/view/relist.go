package view

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Current returns the version of a table's view that engines are given, or nil if the view has never moved.
func Current(ctx context.Context, head *catalog.Table) (*catalog.Table, error) {
	if !HasMoved(head) {
		return nil, nil //nolint:nilnil // an empty view need have no file
	}
	// A view that has moved is only read, so no store is needed.
	return new(Loader).Load(ctx, nil, head)
}

// Replace stores a version of the view that differs from current in its snapshot alone, and makes next point to it.
// next is to follow head. The view stays at the same commit.
func Replace(
	ctx context.Context, files store.Store, head, current *catalog.Table, snapshot *catalog.Snapshot, next *catalog.Metadata,
) error {
	pointer, err := PointerOf(head)
	if err != nil {
		return err
	}
	pointer.Generation++
	pointer.Version = versionName(pointer.Generation, pointer.Sequence, rand.Text()[:8])
	pointer.Moved = time.Now().UTC()

	metadata := current.Clone()
	metadata.Snapshots = []*catalog.Snapshot{snapshot}
	data, err := metadata.Encode()
	if err != nil {
		return err
	}
	if err := files.Put(ctx, Folder(head)+pointer.Version+metadataSuffix, store.Bytes(data)); err != nil {
		return err
	}
	return pointer.store(next)
}

// Precedes reports whether the version was replaced by the one that a pointer names, or lost the race to it.
func (s *Stored) Precedes(pointer Pointer) bool {
	return s.Generation > 0 && s.Generation <= pointer.Generation && s.name != pointer.Version
}
