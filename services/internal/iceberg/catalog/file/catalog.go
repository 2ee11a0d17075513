// Package file is the catalog that keeps each table's metadata in numbered files, and needs nothing but the store.
package file

import (
	"context"
	"errors"
	"strconv"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Catalog commits by creating metadata/v<N+1>.metadata.json on condition that it does not exist.
//
// Old versions are deleted oldest first, and never the last two. So a writer that slept can create
// a version whose number was used before, on a line that nobody reads. While v<N> is unchanged,
// v<N+1> cannot have been deleted; every step here that trusts a number checks that afterwards.
type Catalog struct {
	Reader
	store store.Store
}

// New returns the catalog of a store.
func New(files store.Store) Catalog { return Catalog{NewReader(files), files} }

// Prepare implements catalog.Catalog. A table's place follows from its name, so its first commit creates it.
func (c Catalog) Prepare(_ context.Context, head *catalog.Table, _ *catalog.Metadata) (*catalog.Table, error) {
	return head, nil
}

// Peek implements catalog.Catalog. If no version follows the known one, that takes one request.
func (c Catalog) Peek(ctx context.Context, name events.Table, known *catalog.Table) (*catalog.Table, error) {
	known = c.recent.newerOf(name, known)
	if known == nil || !known.Exists() {
		return c.Load(ctx, name, known)
	}
	_, err := c.store.Stat(ctx, VersionKey(name, known.Version+1))
	if errors.Is(err, store.ErrNotFound) {
		return known, nil
	}
	if err != nil {
		return nil, err
	}
	return c.follow(ctx, known, known.Version+1)
}

// Commit implements catalog.Catalog.
func (c Catalog) Commit(ctx context.Context, base *catalog.Table, next *catalog.Metadata) (*catalog.Table, error) {
	if base.Exists() {
		logVersion(next, base)
	}
	data, err := next.Encode()
	if err != nil {
		return nil, err
	}
	table := c.version(base.Name, base.Version+1, next)
	table.InheritCache(base)
	table.Tag, err = store.CreateOnce(ctx, c.store, VersionKey(base.Name, table.Version), data)
	if errors.Is(err, store.ErrExists) {
		return nil, catalog.ErrConflict
	}
	if err != nil {
		return nil, err
	}
	err = c.confirm(ctx, base, table)
	if errors.Is(err, catalog.ErrConflict) {
		return nil, err
	}
	if err != nil {
		return nil, fault.New(fault.Unknown, err, fault.Hint(err))
	}
	c.recent.remember(table)
	return table, nil
}

// logVersion adds base to the metadata log of next, which names only the last few versions.
func logVersion(next *catalog.Metadata, base *catalog.Table) {
	const loggedVersions = 10
	entry := catalog.MetadataLogEntry{TimestampMS: base.LastUpdatedMS, File: base.MetadataLocation}
	log := append(next.MetadataLog, entry)
	next.MetadataLog = log[max(0, len(log)-loggedVersions):]
}

// confirm makes sure that a version just created is on the line that readers follow.
func (c Catalog) confirm(ctx context.Context, base, created *catalog.Table) error {
	if base.Exists() {
		if same, err := c.unchanged(ctx, base); same || err != nil {
			return err
		}
	}
	head, err := c.Newest(ctx, base.Name)
	if err != nil {
		return err
	}
	switch {
	case head.Version == created.Version && base.Exists():
		// The version before the head is never cleaned, so the table was removed under the writer.
		return errors.Join(catalog.ErrConflict, c.store.Delete(ctx, VersionKey(base.Name, created.Version)))
	case head.UUID != created.UUID:
		return errors.Join(catalog.ErrConflict, c.store.Delete(ctx, VersionKey(base.Name, created.Version)))
	case !base.Exists():
		return nil
	case created.LastSequence > base.LastSequence:
		if landed, err := head.Landed(ctx, created.Newest().ID, base.LastSequence); landed || err != nil {
			return err
		}
	}
	// The stray version is older than all others, so cleaning takes it next. A change with no snapshot
	// may have landed after all, and is safe to make again.
	return catalog.ErrConflict
}

func hintKey(name events.Table) string { return catalog.Folder(name) + "metadata/version-hint.text" }

// Hint implements catalog.Catalog. It writes version-hint.text.
func (c Catalog) Hint(ctx context.Context, table *catalog.Table) error {
	if !table.Exists() {
		return nil
	}
	return c.store.Put(ctx, hintKey(table.Name), store.Bytes(strconv.AppendInt(nil, table.Version, 10)))
}

// RepairHint brings version-hint.text up to a version, after a crash or a race left it behind.
func (c Catalog) RepairHint(ctx context.Context, table *catalog.Table) error {
	data, _, err := c.store.Get(ctx, hintKey(table.Name))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if hinted, _ := strconv.ParseInt(string(data), 10, 64); hinted >= table.Version {
		return nil
	}
	return c.Hint(ctx, table)
}
