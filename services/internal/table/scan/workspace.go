package scan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/semaphore"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Workspace is what comparisons share. The zero Workspace has the system's temporary folder, and makes none wait.
type Workspace struct {
	// Scratch is a folder for the temporary file that is needed if many rows are in files that differ.
	Scratch string
	// Turns bounds how many comparisons hold the hashes of rows or of deleted keys at once. It may be nil.
	Turns *semaphore.Weighted
}

// awaitTurn returns once a comparison of some files may start. The caller calls end when that is done.
func (w Workspace) awaitTurn(ctx context.Context, files fileDelta) (end func(), err error) {
	if w.Turns == nil || !files.needsHashes() {
		return func() {}, nil
	}
	if err := w.Turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { w.Turns.Release(1) }, nil
}

// needsHashes reports whether rows may have to be paired with each other, or matched with equality deletes.
func (d fileDelta) needsHashes() bool {
	hasTwoSides := len(d.thinned)+len(d.removed) > 0 && len(d.thinned)+len(d.added) > 0
	isEquality := func(file catalog.File) bool { return file.ContentType() == iceberg.EntryContentEqDeletes }
	return hasTwoSides || slices.ContainsFunc(d.deletesBefore, isEquality) || slices.ContainsFunc(d.deletesAfter, isEquality)
}
