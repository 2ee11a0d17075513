package rewrite

import (
	"bytes"
	"context"
	"iter"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// DeleteAt stores a position delete file for rows of one data file. The positions are in order.
func (j Job) DeleteAt(ctx context.Context, data catalog.File, positions iter.Seq[int64]) (catalog.File, error) {
	var out bytes.Buffer
	writer, err := datafile.NewWriter(j.Format, &out, datafile.PositionSchema())
	if err != nil {
		return catalog.File{}, err
	}
	path := []byte(data.FilePath())
	var r []byte
	for position := range positions {
		r = datafile.AppendDelete(r[:0], path, position)
		if err := writer.Write(r); err != nil {
			return catalog.File{}, err
		}
	}
	summary, err := writer.Close()
	if err != nil {
		return catalog.File{}, err
	}

	// With the whole path as its bounds, the file is read only for its data file.
	summary.Columns[datafile.DeletePathID] = datafile.Column{Lower: path, Upper: path}
	key := j.Write.DataKey(j.Format)
	if err := j.Store.Put(ctx, key, store.Bytes(out.Bytes())); err != nil {
		return catalog.File{}, err
	}
	content := catalog.Content{Kind: iceberg.EntryContentPosDeletes}
	return content.NewFile(j.Table.URL(key), j.Format, j.Table.Spec(int(data.SpecID())), data.Partition(), summary)
}

// Fold gives a data file one position delete file in place of all its Deletes. Readers then no longer
// compare its rows with each equality delete, and those can go without the file being rewritten.
func (j Job) Fold(ctx context.Context, data catalog.File) (catalog.File, error) {
	gone, _, err := j.Deletes.Gone(ctx, data)
	if err != nil {
		return catalog.File{}, err
	}
	file, err := j.DeleteAt(ctx, data, func(yield func(int64) bool) {
		for position := range data.Count() {
			if gone.Has(position) && !yield(position) {
				return
			}
		}
	})
	file.Sequence = j.Table.LastSequence
	return file, err
}
