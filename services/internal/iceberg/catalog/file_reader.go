package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// FileReader reads the tables of the warehouse's own catalog. A table's head is its metadata/v<N>.metadata.json
// with the highest N.
type FileReader struct{ Reader store.Reader }

// Files implements Reader.
func (s FileReader) Files() store.Reader { return s.Reader }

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
	return numbered(ctx, files, Folder(name)+"metadata/v")
}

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

// Tables implements Reader. It lists the names that have a folder in the warehouse, and those that
// are in an outside catalog, of which Load then tells.
func (s FileReader) Tables(ctx context.Context) ([]events.Table, error) {
	namespaces, err := s.Reader.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	var tables []events.Table
	for _, namespace := range namespaces {
		names, err := s.TablesIn(ctx, namespace)
		// A folder that cannot be listed is no namespace of ours, and must not hide the others.
		if err != nil && fault.ClassOf(err) != fault.Permanent {
			return nil, err
		}
		tables = append(tables, names...)
	}
	outside, err := claimed(ctx, s.Reader)
	return slices.Compact(slices.Sorted(slices.Values(append(tables, outside...)))), err
}

// TablesIn lists the names that have a folder in one namespace, in order.
func (s FileReader) TablesIn(ctx context.Context, namespace string) (tables []events.Table, err error) {
	if namespace == events.ReservedNamespace {
		return nil, nil
	}
	names, err := s.Reader.Folders(ctx, namespace+"/")
	for _, name := range names {
		if table, err := events.ParseTable(namespace + "." + name); err == nil {
			tables = append(tables, table)
		}
	}
	slices.Sort(tables)
	return tables, err
}

// Load implements Reader.
func (s FileReader) Load(ctx context.Context, name events.Table, known *Table) (*Table, error) {
	if known != nil && known.Exists() {
		if table, err := s.follow(ctx, known); table != nil || err != nil {
			return table, err
		}
	}
	table, err := s.newest(ctx, name)
	if err == nil && !table.Exists() {
		err = refuseIfClaimed(ctx, s.Reader, name)
	}
	if err != nil {
		return nil, err
	}
	return table, nil
}

// newest finds the head by listing. The drops are listed second, since a drop is recorded before its
// versions are deleted.
func (s FileReader) newest(ctx context.Context, name events.Table) (*Table, error) {
	for attempt := 1; ; attempt++ {
		versions, err := Versions(ctx, s.Reader, name)
		if err != nil {
			return nil, err
		}
		drops, err := numbered(ctx, s.Reader, dropPrefix(name))
		if err != nil {
			return nil, err
		}
		version, dropped := slices.Max(append(versions, 0)), slices.Max(append(drops, 0))
		key := VersionKey(name, version)
		if version+dropped == 0 {
			return s.absent(name, 0, nil), nil
		} else if dropped >= version {
			version, key = dropped, dropKey(name, dropped)
		}
		table, err := s.readVersion(ctx, name, version, key)
		if !errors.Is(err, store.ErrNotFound) || attempt == 3 {
			return table, err
		}
	}
}

// absent is a table that does not exist, and whose next version will follow the given one.
func (s FileReader) absent(name events.Table, version int64, properties map[string]string) *Table {
	metadata := NewMetadata(s.Reader.URL(strings.TrimSuffix(Folder(name), "/")))
	maps.Copy(metadata.Properties, properties)
	delete(metadata.Properties, DroppedProperty)
	return NewTable(s.Reader, Identity{Name: name, Version: version}, metadata)
}

func (s FileReader) version(name events.Table, version int64, metadata *Metadata) *Table {
	if _, dropped := metadata.Properties[DroppedProperty]; dropped {
		return s.absent(name, version, metadata.Properties)
	}
	return NewTable(s.Reader, Identity{Name: name, Version: version, MetadataLocation: s.Reader.URL(VersionKey(name, version))}, metadata)
}

func (s FileReader) readVersion(ctx context.Context, name events.Table, version int64, key string) (*Table, error) {
	data, object, err := s.Reader.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	metadata, err := ParseMetadata(data, s.Reader.URL(key))
	if err != nil {
		return nil, err
	}
	table := s.version(name, version, metadata)
	table.tag = object.Tag
	return table, nil
}

// follow steps forward from a known version, which costs less than a listing of all versions. It
// returns nil if that does not settle the matter.
func (s FileReader) follow(ctx context.Context, known *Table) (*Table, error) {
	const farthest = 64
	version := known.Version
	for ; version < known.Version+farthest; version++ {
		if _, err := s.Reader.Stat(ctx, VersionKey(known.Name, version+1)); errors.Is(err, store.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	if same, err := s.unchanged(ctx, known); !same || version == known.Version+farthest {
		return nil, err
	}
	if version == known.Version {
		return known, nil
	}
	table, err := s.readVersion(ctx, known.Name, version, VersionKey(known.Name, version))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return table, err
}

func (s FileReader) unchanged(ctx context.Context, table *Table) (bool, error) {
	object, err := s.Reader.Stat(ctx, VersionKey(table.Name, table.Version))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && object.Tag == table.tag, err
}
