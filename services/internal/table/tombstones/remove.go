package tombstones

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Stored is the whole content of a tombstone file.
type Stored struct {
	// Columns are those of the table's that the file has, and the schema of each key's row.
	Columns *schema.Field
	Keys    []Key
	key     string
}

// EachStored calls each with every tombstone file of a table, whether or not it is in force.
func EachStored(ctx context.Context, table *catalog.Table, each func(Stored) error) error {
	objects, err := table.Files().List(ctx, commit.TombstoneFolder(table.Name, table.UUID))
	if err != nil {
		return err
	}
	for _, object := range objects {
		file, ok := parse(object.Key)
		if !ok {
			continue
		}
		stored, err := readWhole(ctx, table, file, object)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if err := each(stored); err != nil {
			return err
		}
	}
	return nil
}

func readWhole(ctx context.Context, table *catalog.Table, file File, object store.Object) (Stored, error) {
	data, _, err := table.Files().Get(ctx, object.Key)
	if err != nil {
		return Stored{}, err
	}
	ids, err := datafile.FieldIDs(datafile.Avro, store.Bytes(data))
	if err != nil {
		return Stored{}, catalog.Damaged(table.Files().URL(object.Key), err)
	}
	var paths []schema.Path
	for path := range table.Columns().All() {
		if path.Sortable() && ids[path.Last().ID] {
			paths = append(paths, slices.Clone(path))
		}
	}
	stored := Stored{Columns: table.Columns().Select(paths...).Clone(), key: object.Key}
	for path := range stored.Columns.All() {
		path.Last().Required = false
	}
	err = Read(ctx, table, file, stored.Columns, func(key Key) error {
		stored.Keys = append(stored.Keys, Key{Row: slices.Clone(key.Row), Existed: key.Existed})
		return nil
	})
	return stored, err
}

// Replace stores the file again with some of its keys, or with none.
func (s Stored) Replace(ctx context.Context, files store.Store, staying []Key) error {
	data, err := encode(s.Columns, staying)
	if err != nil {
		return err
	}
	return files.Put(ctx, s.key, store.Bytes(data))
}
