package scan

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// keyColumnsOf returns a schema that has the columns by which an equality delete file matches rows. The file still
// applies after one of them is dropped. Their types then come from the file itself, since archiving and engines drop
// the schemas that no snapshot uses.
func keyColumnsOf(ctx context.Context, table *catalog.Table, deletes catalog.File) (*schema.Field, error) {
	columns := table.Columns()
	if !slices.ContainsFunc(deletes.EqualityFieldIDs(), func(id int) bool { return columns.FindID(id) == nil }) {
		return columns, nil
	}
	// A column that has changed its type was not dropped, and no data file has the id that it gave up.
	if err := checkNoFormerID(ctx, table, deletes); err != nil {
		return nil, err
	}

	key, err := table.Key(deletes.FilePath())
	if err != nil {
		return nil, err
	}
	columns, err = datafile.KeyColumns(deletes.Format(), store.ReaderAt(ctx, table.Files(), key, deletes.FileSizeBytes()))
	if _, fromStore := errors.AsType[*store.ReadError](err); err != nil && !fromStore {
		err = catalog.Damaged(deletes.FilePath(), err)
	}
	return columns, asDamage(deletes, err)
}
