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
	// Columns are the schema of each key's row, with the ids and the types that the table had when the file was written.
	Columns *schema.Field
	Keys    []Key
	// IsLastRow is set for the file that File.LastRow names, which has a whole row.
	IsLastRow bool
	key       string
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
		stored, err := ReadStored(ctx, table, file)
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

// ReadStored reads a file as it was written, whatever has become of the table's columns since.
func ReadStored(ctx context.Context, table *catalog.Table, file File) (Stored, error) {
	stored := Stored{IsLastRow: file.isLastRow(), key: commit.TombstoneFolder(table.Name, table.UUID) + file.Name}
	data, _, err := table.Files().Get(ctx, stored.key)
	if err != nil {
		return Stored{}, err
	}
	stored.Columns, err = writtenColumns(data)
	if err == nil {
		err = datafile.Read(datafile.Avro, store.Bytes(data), fileSchema(stored.Columns), func(r []byte) error {
			stored.Keys = append(stored.Keys, keyOf(slices.Clone(r)))
			return nil
		})
	}
	if err != nil {
		return Stored{}, catalog.Damaged(table.Files().URL(stored.key), err)
	}
	return stored, nil
}

// writtenColumns returns Stored.Columns for a file's content.
func writtenColumns(data []byte) (*schema.Field, error) {
	written, err := datafile.WrittenSchema(store.Bytes(data))
	if err != nil {
		return nil, err
	}
	key := written.FindID(keyID)
	if key == nil {
		return nil, errors.New("it has no keys")
	}
	columns := schema.Empty()
	columns.Children = key.Last().Children
	return columns, nil
}

// Replace stores the file again with some of its keys, or with none.
func (s Stored) Replace(ctx context.Context, files store.Store, staying []Key) error {
	data, err := encode(s.Columns, staying)
	if err != nil {
		return err
	}
	return files.Put(ctx, s.key, store.Bytes(data))
}
