package scan

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// searchedWhole is the size in bytes up to which a search reads a file in one request.
const searchedWhole = 256 << 10

// Search is Rows for a caller that looks for some rows by a few columns. It may pass over a part of the file if mayHave
// is false for it. mayHave gets the file's description with the statistics of that part.
func (d *Deletes) Search(
	ctx context.Context, data catalog.File, root *schema.Field, mayHave func(catalog.File) bool, each func(position int64, row []byte) error,
) error {
	// An engine's footer may have bounds in other units, or in another order.
	if data.Format() != datafile.Parquet || mayBeImported(data) || data.FileSizeBytes() <= searchedWhole {
		return d.Rows(ctx, data, root, each)
	}
	gone, _, err := d.Gone(ctx, data)
	if err != nil {
		return err
	}
	d.Forget(data)
	key, err := d.table.Key(data.FilePath())
	if err != nil {
		return err
	}
	root, err = withFormerIDs(ctx, d.table, data, root)
	if err != nil {
		return err
	}

	partMayHave := func(summary datafile.Summary) (bool, error) {
		part, err := catalog.NewFile(data.FilePath(), data.Format(), d.table.Spec(int(data.SpecID())), data.Partition(), summary)
		return err == nil && mayHave(part), err
	}
	var stopped error
	stored := store.ReaderAt(ctx, d.table.Files(), key, data.FileSizeBytes())
	rows, err := datafile.SearchParquet(stored, root, partMayHave, func(position int64, r []byte) error {
		switch {
		case position%4096 == 0 && ctx.Err() != nil:
			stopped = ctx.Err()
		case !gone.Has(position):
			stopped = each(position, r)
		}
		return stopped
	})
	if stopped != nil {
		return stopped
	}
	return readOutcome(d.table, data, rows, err)
}
