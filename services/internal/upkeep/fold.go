package upkeep

import (
	"bytes"
	"context"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/datafile"
	"github.com/lakemill/lakemill/services/internal/store"
)

// fold gives a data file one position delete file in place of all its deletes. Readers then no longer
// compare its rows with each equality delete, and those can go without the file being rewritten.
func (c *compactor) fold(ctx context.Context, p *plan, write *commit.Write, data catalog.File, format datafile.Format) (catalog.File, error) {
	gone, _, err := p.deletes.Gone(ctx, data)
	if err != nil {
		return catalog.File{}, err
	}
	var out bytes.Buffer
	writer, err := datafile.NewWriter(format, &out, datafile.PositionSchema())
	path := []byte(data.FilePath())
	var r []byte
	for position := int64(0); position < data.Count() && err == nil; position++ {
		if gone.Has(position) {
			r = datafile.AppendDelete(r[:0], path, position)
			err = writer.Write(r)
		}
	}
	if err != nil {
		return catalog.File{}, err
	}
	summary, err := writer.Close()
	if err != nil {
		return catalog.File{}, err
	}
	// With the whole path as its bounds, the file is read only for its data file.
	summary.Columns[datafile.DeletePathID] = datafile.Column{Lower: path, Upper: path}
	key := write.DataKey(format)
	file, err := catalog.Content{Kind: iceberg.EntryContentPosDeletes}.NewFile(p.head.URL(key), format, p.head.Spec(int(data.SpecID())), data.Partition(), summary)
	if file.Sequence = p.head.LastSequence; err != nil {
		return file, err
	}
	return file, c.Store.Put(ctx, key, store.Bytes(out.Bytes()))
}
