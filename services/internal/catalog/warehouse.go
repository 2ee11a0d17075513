package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/partition"
	"github.com/lakemill/lakemill/services/internal/store"
)

// Warehouse is the catalog that needs nothing but the store. To commit is to create
// metadata/v<N+1>.metadata.json on condition that it does not exist.
//
// Old versions are deleted oldest first, and never the last two. So a writer that slept can create
// a version whose number was used before, on a line that nobody reads. While v<N> is unchanged,
// v<N+1> cannot have been deleted; every step here that trusts a number checks that afterwards.
type Warehouse struct{ Store store.Store }

// VersionKey is the key of one version of a table's metadata.
func VersionKey(name events.Table, version int64) string {
	return fmt.Sprintf("%smetadata/v%d.metadata.json", Folder(name), version)
}

// IsVersionFile reports whether a key is one of a table's metadata versions, or the hint to them.
func IsVersionFile(name events.Table, key string) bool {
	return key == hintKey(name) || strings.HasPrefix(key, Folder(name)+"metadata/v") && strings.HasSuffix(key, ".metadata.json")
}

// Versions lists the versions of a table's metadata that are stored, oldest first.
func Versions(ctx context.Context, files store.Reader, name events.Table) ([]int64, error) {
	prefix := Folder(name) + "metadata/v"
	objects, err := files.List(ctx, prefix)
	var versions []int64
	for _, object := range objects {
		number, ok := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), ".metadata.json")
		if version, err := strconv.ParseInt(number, 10, 64); ok && err == nil {
			versions = append(versions, version)
		}
	}
	slices.Sort(versions)
	return versions, err
}

// Tables lists the names that have a folder in the warehouse. Some may have no commit yet.
func Tables(ctx context.Context, files store.Reader) ([]events.Table, error) {
	namespaces, err := files.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	var tables []events.Table
	for _, namespace := range namespaces {
		if namespace == events.ReservedNamespace {
			continue
		}
		// A folder that cannot be listed is no namespace of ours, and must not hide the others.
		names, err := files.Folders(ctx, namespace+"/")
		if err != nil && fault.ClassOf(err) != fault.Lasting {
			return nil, err
		}
		for _, name := range names {
			if table, err := events.ParseTable(namespace + "." + name); err == nil {
				tables = append(tables, table)
			}
		}
	}
	return tables, nil
}

// Read returns the newest version of a table, or ErrNoTable.
func Read(ctx context.Context, files store.Reader, name events.Table) (*Table, error) {
	for attempt := 1; ; attempt++ {
		versions, err := Versions(ctx, files, name)
		if err != nil {
			return nil, err
		}
		if len(versions) == 0 {
			return nil, fmt.Errorf("%w: %s", ErrNoTable, name)
		}
		table, err := ReadVersion(ctx, files, name, versions[len(versions)-1])
		if !errors.Is(err, store.ErrNotFound) || attempt == 3 {
			return table, err
		}
	}
}

// ReadVersion returns one version of a table.
func ReadVersion(ctx context.Context, files store.Reader, name events.Table, version int64) (*Table, error) {
	key := VersionKey(name, version)
	data, object, err := files.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	table := newTable(files, name, version, new(Metadata))
	table.tag = object.Tag
	err = json.Unmarshal(data, table.Metadata)
	if table.FormatVersion != 2 && table.FormatVersion != 0 {
		return nil, fault.Lastingf("use a lakemill that knows that version", "%s is of Iceberg format version %d, and only 2 is supported", name, table.FormatVersion)
	}
	if err == nil && table.SchemaByID(table.CurrentSchemaID) == nil {
		err = errors.New("it has no current schema")
	}
	if err != nil {
		return nil, Damaged(files.URL(key), err)
	}
	return table, nil
}

func newTable(files store.Reader, name events.Table, version int64, metadata *Metadata) *Table {
	return &Table{
		Metadata: metadata, Name: name, Version: version, MetadataLocation: files.URL(VersionKey(name, version)),
		files: files, lastList: new(atomic.Pointer[manifestList]),
	}
}

// Load implements Catalog.
func (w Warehouse) Load(ctx context.Context, name events.Table, known *Table) (*Table, error) {
	if known != nil && known.Exists() {
		if table, err := w.follow(ctx, known); table != nil || err != nil {
			return table, err
		}
	}
	table, err := Read(ctx, w.Store, name)
	if !errors.Is(err, ErrNoTable) {
		return table, err
	}
	return newTable(w.Store, name, 0, &Metadata{
		FormatVersion: 2, UUID: uuid.NewString(), Location: w.Store.URL(strings.TrimSuffix(Folder(name), "/")),
		LastPartitionID: partition.FirstFieldID - 1, CurrentSnapshotID: -1,
		SortOrders: json.RawMessage(`[{"order-id":0,"fields":[]}]`), MetadataLog: []MetadataLogEntry{},
	}), nil
}

// follow steps forward from a known version, which costs less than a listing of all versions. It
// returns nil if that does not settle the matter.
func (w Warehouse) follow(ctx context.Context, known *Table) (*Table, error) {
	const farthest = 64
	version := known.Version
	for ; version < known.Version+farthest; version++ {
		if _, err := w.Store.Stat(ctx, VersionKey(known.Name, version+1)); errors.Is(err, store.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	if same, err := w.unchanged(ctx, known); !same || version == known.Version+farthest {
		return nil, err
	}
	if version == known.Version {
		return known, nil
	}
	table, err := ReadVersion(ctx, w.Store, known.Name, version)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return table, err
}

func (w Warehouse) unchanged(ctx context.Context, table *Table) (bool, error) {
	object, err := w.Store.Stat(ctx, VersionKey(table.Name, table.Version))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && object.Tag == table.tag, err
}

// Commit implements Catalog.
func (w Warehouse) Commit(ctx context.Context, base *Table, next *Metadata) (*Table, error) {
	const loggedVersions = 10
	if base.Exists() {
		next.MetadataLog = append(next.MetadataLog, MetadataLogEntry{base.LastUpdatedMS, base.MetadataLocation})
		next.MetadataLog = next.MetadataLog[max(0, len(next.MetadataLog)-loggedVersions):]
	}
	data, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	table := newTable(w.Store, base.Name, base.Version+1, next)
	table.lastList = base.lastList
	if table.tag, err = store.CreateOnce(ctx, w.Store, VersionKey(base.Name, table.Version), data); errors.Is(err, store.ErrExists) {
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
func (w Warehouse) confirm(ctx context.Context, base, created *Table) error {
	if base.Exists() {
		if same, err := w.unchanged(ctx, base); same || err != nil {
			return err
		}
	}
	head, err := Read(ctx, w.Store, base.Name)
	if err != nil {
		return err
	}
	switch {
	case head.Version == created.Version && base.Exists():
		// The version before the head is never cleaned, so the table was removed under the writer.
		return errors.Join(ErrConflict, w.Store.Delete(ctx, VersionKey(base.Name, created.Version)))
	case head.UUID != created.UUID:
		return errors.Join(ErrConflict, w.Store.Delete(ctx, VersionKey(base.Name, created.Version)))
	case !base.Exists():
		return nil
	case created.LastSequence > base.LastSequence:
		if landed, err := head.Landed(ctx, created.CurrentSnapshotID, base.LastSequence); landed || err != nil {
			return err
		}
	}
	// The stray version is older than all others, so cleaning takes it next. A change with no snapshot
	// may have landed after all, and is safe to make again.
	return ErrConflict
}

func hintKey(name events.Table) string { return Folder(name) + "metadata/version-hint.text" }

func (w Warehouse) writeHint(ctx context.Context, table *Table) error {
	return w.Store.Put(ctx, hintKey(table.Name), store.Bytes(strconv.AppendInt(nil, table.Version, 10)))
}

// RepairHint brings version-hint.text up to a version, after a crash or a race left it behind.
func (w Warehouse) RepairHint(ctx context.Context, table *Table) error {
	data, _, err := w.Store.Get(ctx, hintKey(table.Name))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if hinted, _ := strconv.ParseInt(string(data), 10, 64); hinted >= table.Version {
		return nil
	}
	return w.writeHint(ctx, table)
}
