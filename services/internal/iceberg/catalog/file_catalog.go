package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// FileCatalog is the catalog that needs nothing but the store. To commit is to create
// metadata/v<N+1>.metadata.json on condition that it does not exist.
//
// Old versions are deleted oldest first, and never the last two. So a writer that slept can create
// a version whose number was used before, on a line that nobody reads. While v<N> is unchanged,
// v<N+1> cannot have been deleted; every step here that trusts a number checks that afterwards.
type FileCatalog struct {
	FileReader
	store store.Store
}

// NewFileCatalog returns the catalog of a store.
func NewFileCatalog(files store.Store) FileCatalog { return FileCatalog{FileReader{files}, files} }

// Prepare implements Catalog. A table's place follows from its name, so its first commit creates it.
func (w FileCatalog) Prepare(_ context.Context, head *Table, _ *Metadata) (*Table, error) {
	return head, nil
}

// Commit implements Catalog.
func (w FileCatalog) Commit(ctx context.Context, base *Table, next *Metadata) (*Table, error) {
	const loggedVersions = 10
	if base.Exists() {
		next.MetadataLog = append(next.MetadataLog, MetadataLogEntry{base.LastUpdatedMS, base.MetadataLocation})
		next.MetadataLog = next.MetadataLog[max(0, len(next.MetadataLog)-loggedVersions):]
	}
	data, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	table := w.version(base.Name, base.Version+1, next)
	table.lastList = base.lastList
	if table.tag, err = store.CreateOnce(ctx, w.store, VersionKey(base.Name, table.Version), data); errors.Is(err, store.ErrExists) {
		return nil, ErrConflict
	} else if err != nil {
		return nil, err
	}
	if err := w.confirm(ctx, base, table); errors.Is(err, ErrConflict) {
		return nil, err
	} else if err != nil {
		return nil, fault.New(fault.Unknown, err, fault.Hint(err))
	}
	// The hint is only for other readers, and the next commit or RepairHint writes it again.
	_ = w.writeHint(ctx, table)
	return table, nil
}

// confirm makes sure that a version just created is on the line that readers follow.
func (w FileCatalog) confirm(ctx context.Context, base, created *Table) error {
	if base.Exists() {
		if same, err := w.unchanged(ctx, base); same || err != nil {
			return err
		}
	}
	head, err := w.newest(ctx, base.Name)
	if err != nil {
		return err
	}
	switch {
	case head.Version == created.Version && base.Exists():
		// The version before the head is never cleaned, so the table was removed under the writer.
		return errors.Join(ErrConflict, w.store.Delete(ctx, VersionKey(base.Name, created.Version)))
	case head.UUID != created.UUID:
		return errors.Join(ErrConflict, w.store.Delete(ctx, VersionKey(base.Name, created.Version)))
	case !base.Exists():
		return nil
	case created.LastSequence > base.LastSequence:
		if landed, err := head.Landed(ctx, created.Newest().ID, base.LastSequence); landed || err != nil {
			return err
		}
	}
	// The stray version is older than all others, so cleaning takes it next. A change with no snapshot
	// may have landed after all, and is safe to make again.
	return ErrConflict
}

func hintKey(name events.Table) string { return Folder(name) + "metadata/version-hint.text" }

func (w FileCatalog) writeHint(ctx context.Context, table *Table) error {
	return w.store.Put(ctx, hintKey(table.Name), store.Bytes(strconv.AppendInt(nil, table.Version, 10)))
}

// RepairHint brings version-hint.text up to a version, after a crash or a race left it behind.
func (w FileCatalog) RepairHint(ctx context.Context, table *Table) error {
	data, _, err := w.store.Get(ctx, hintKey(table.Name))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if hinted, _ := strconv.ParseInt(string(data), 10, 64); hinted >= table.Version {
		return nil
	}
	return w.writeHint(ctx, table)
}
