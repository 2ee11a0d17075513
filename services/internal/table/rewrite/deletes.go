package rewrite

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
)

// Fold gives a data file one position delete file in place of all its Deletes. Readers then no longer
// compare its rows with each equality delete, and those can go without the file being rewritten.
func (j Job) Fold(ctx context.Context, data catalog.File) (catalog.File, error) {
	gone, _, err := j.Deletes.Gone(ctx, data)
	if err != nil {
		return catalog.File{}, err
	}
	writer := deletion.Writer{Store: j.Store, Table: j.Table, Write: j.Write, Format: j.Format}
	folded, err := writer.Encode(data, j.Table.Spec(int(data.SpecID())), gone)
	if err != nil {
		return catalog.File{}, err
	}
	folded.File.Sequence = j.Table.LastSequence
	return folded.File, folded.Put(ctx)
}
