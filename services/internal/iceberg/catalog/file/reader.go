package file

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Reader reads the tables of the file catalog. A table's head is its metadata/v<N>.metadata.json
// with the highest N.
type Reader struct {
	files  store.Reader
	recent *recentVersions
}

// NewReader returns the half of the catalog that changes nothing.
func NewReader(files store.Reader) Reader { return Reader{files: files, recent: newRecentVersions()} }

// Files implements catalog.Reader.
func (r Reader) Files() store.Reader { return r.files }

// VersionKey is the key of one version of a table's metadata.
func VersionKey(name events.Table, version int64) string {
	return fmt.Sprintf("%smetadata/v%d.metadata.json", catalog.Folder(name), version)
}

// IsVersionFile reports whether a key is one of a table's metadata versions, or the hint to them.
func IsVersionFile(name events.Table, key string) bool {
	return key == hintKey(name) || strings.HasPrefix(key, catalog.Folder(name)+"metadata/v") && strings.HasSuffix(key, ".metadata.json")
}

// Versions lists the versions of a table's metadata that are stored, oldest first.
func Versions(ctx context.Context, files store.Reader, name events.Table) ([]int64, error) {
	return numbered(ctx, files, catalog.Folder(name)+"metadata/v")
}

// numbered returns the N of each <prefix><N>.metadata.json, in order.
func numbered(ctx context.Context, files store.Reader, prefix string) ([]int64, error) {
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

// Tables implements catalog.Reader. It lists the names that have a folder in the warehouse, and those that
// are in an external catalog, for which Load then returns an error that says so.
func (r Reader) Tables(ctx context.Context) ([]events.Table, error) {
	namespaces, err := r.files.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	var tables []events.Table
	for _, namespace := range namespaces {
		names, err := r.TablesIn(ctx, namespace)
		// A folder that cannot be listed is no namespace of ours, and must not hide the others.
		if err != nil && fault.ClassOf(err) != fault.Permanent {
			return nil, err
		}
		tables = append(tables, names...)
	}
	external, err := catalog.Claimed(ctx, r.files)
	return slices.Compact(slices.Sorted(slices.Values(append(tables, external...)))), err
}

// TablesIn lists the names that have a folder in one namespace, in order.
func (r Reader) TablesIn(ctx context.Context, namespace string) (tables []events.Table, err error) {
	if namespace == events.ReservedNamespace {
		return nil, nil
	}
	names, err := r.files.Folders(ctx, namespace+"/")
	for _, name := range names {
		if table, err := events.ParseTable(namespace + "." + name); err == nil {
			tables = append(tables, table)
		}
	}
	slices.Sort(tables)
	return tables, err
}

// Load implements catalog.Reader.
func (r Reader) Load(ctx context.Context, name events.Table, known *catalog.Table) (head *catalog.Table, err error) {
	known = r.recent.newerOf(name, known)
	if known != nil && known.Exists() {
		head, err = r.follow(ctx, known, known.Version)
	} else {
		head, err = r.loadByListing(ctx, name)
	}
	if err == nil {
		r.recent.remember(head)
	}
	return head, err
}

func (r Reader) loadByListing(ctx context.Context, name events.Table) (*catalog.Table, error) {
	table, err := r.Newest(ctx, name)
	if err == nil && !table.Exists() {
		err = catalog.RefuseIfClaimed(ctx, r.files, name)
	}
	if err != nil {
		return nil, err
	}
	return table, nil
}

// Newest finds a table's head by listing, whether or not the table is claimed for an external catalog.
func (r Reader) Newest(ctx context.Context, name events.Table) (head *catalog.Table, err error) {
	// A version that was listed may be cleaned or dropped before it is read.
	whileGone := retry.Policy{MaxTries: 3, When: func(err error) bool { return errors.Is(err, store.ErrNotFound) }}
	err = whileGone.Do(ctx, func() (err error) {
		head, err = r.listAndRead(ctx, name)
		return err
	})
	return head, err
}

// listAndRead lists the drops second, since a drop is recorded before its versions are deleted.
func (r Reader) listAndRead(ctx context.Context, name events.Table) (*catalog.Table, error) {
	versions, err := Versions(ctx, r.files, name)
	if err != nil {
		return nil, err
	}
	drops, err := numbered(ctx, r.files, dropPrefix(name))
	if err != nil {
		return nil, err
	}
	lastVersion := slices.Max(append(versions, 0))
	lastDrop := slices.Max(append(drops, 0))
	switch {
	case lastVersion == 0 && lastDrop == 0:
		return r.absent(name, 0, nil), nil
	case lastDrop >= lastVersion:
		return r.readVersion(ctx, name, lastDrop, dropKey(name, lastDrop))
	}
	return r.readVersion(ctx, name, lastVersion, VersionKey(name, lastVersion))
}

// absent is a table that does not exist, and whose next version will follow the given one.
func (r Reader) absent(name events.Table, version int64, properties map[string]string) *catalog.Table {
	metadata := catalog.NewMetadata(r.files.URL(strings.TrimSuffix(catalog.Folder(name), "/")))
	maps.Copy(metadata.Properties, properties)
	delete(metadata.Properties, DroppedProperty)
	return catalog.NewTable(r.files, catalog.Identity{Name: name, Version: version}, metadata)
}

// version is the table that one metadata file describes.
func (r Reader) version(name events.Table, version int64, metadata *catalog.Metadata) *catalog.Table {
	if _, dropped := metadata.Properties[DroppedProperty]; dropped {
		return r.absent(name, version, metadata.Properties)
	}
	identity := catalog.Identity{Name: name, Version: version, MetadataLocation: r.files.URL(VersionKey(name, version))}
	return catalog.NewTable(r.files, identity, metadata)
}

func (r Reader) readVersion(ctx context.Context, name events.Table, version int64, key string) (*catalog.Table, error) {
	data, object, err := r.files.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	metadata, err := catalog.ParseMetadata(data, r.files.URL(key))
	if err != nil {
		return nil, err
	}
	table := r.version(name, version, metadata)
	table.Tag = object.Tag
	return table, nil
}

// follow finds the head from a known version, and from a later or the same one that was seen to exist.
func (r Reader) follow(ctx context.Context, known *catalog.Table, seen int64) (*catalog.Table, error) {
	table, err := r.stepForward(ctx, known, seen)
	if table != nil || err != nil {
		return table, err
	}
	return r.loadByListing(ctx, known.Name)
}

// stepForward asks for one version after another, which as a rule costs less than a listing of them all. It returns nil
// if that does not settle the matter.
func (r Reader) stepForward(ctx context.Context, known *catalog.Table, version int64) (*catalog.Table, error) {
	const farthest = 64
	for version < known.Version+farthest {
		_, err := r.files.Stat(ctx, VersionKey(known.Name, version+1))
		if errors.Is(err, store.ErrNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		version++
	}
	if same, err := r.unchanged(ctx, known); !same || version == known.Version+farthest {
		return nil, err
	}
	if version == known.Version {
		return known, nil
	}
	table, err := r.readVersion(ctx, known.Name, version, VersionKey(known.Name, version))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return table, err
}

// unchanged reports whether the very file that a version was read from is still stored.
func (r Reader) unchanged(ctx context.Context, table *catalog.Table) (bool, error) {
	object, err := r.files.Stat(ctx, VersionKey(table.Name, table.Version))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && object.Tag == table.Tag, err
}
