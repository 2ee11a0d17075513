package rewrite

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// CopyWithout stores a data file or an equality delete file again, less the rows at some positions, which are in order.
// The copy can stand wherever the file does: it has its format, its partition, its sequence number and its order of rows.
// Of the job it uses Store, Table, Write, Columns and Scratch.
func (j Job) CopyWithout(ctx context.Context, file catalog.File, positions []int64) (catalog.File, error) {
	out, err := newSpool(j.Scratch)
	if err != nil {
		return catalog.File{}, err
	}
	defer out.close()
	writer, err := datafile.NewWriter(file.Format(), out, j.Columns)
	if err != nil {
		return catalog.File{}, err
	}

	position := int64(-1)
	err = scan.File(ctx, j.Table, file, j.Columns, func(r []byte) error {
		position++
		if len(positions) > 0 && positions[0] == position {
			positions = positions[1:]
			return nil
		}
		return writer.Write(r)
	})
	if err != nil {
		return catalog.File{}, err
	}
	summary, err := writer.Close()
	if err != nil {
		return catalog.File{}, err
	}
	if err := out.end(); err != nil {
		return catalog.File{}, err
	}

	key := j.Write.DataKey(file.Format())
	if err := j.Store.Put(ctx, key, out.content()); err != nil {
		return catalog.File{}, err
	}
	content := catalog.Content{Kind: file.ContentType(), EqualityIDs: file.EqualityFieldIDs()}
	copied, err := content.NewFile(j.Table.URL(key), file.Format(), j.Table.Spec(int(file.SpecID())), file.Partition(), summary)
	copied.Sequence = file.Sequence
	return copied, err
}
