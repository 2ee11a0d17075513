package tombstones

import (
	"context"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A commit that ends between the two halves of a change of key may delete a row that no data file has. That row is kept
// whole, in a second file of the same form. It expires and is erased as a tombstone is, but it deletes nothing.

const lastRowSuffix = "-row.avro"

// LastRow is the file with the whole row of the write's last delete. Most writes have none.
func (f File) LastRow() File {
	f.Name = strings.TrimSuffix(f.Name, ".avro") + lastRowSuffix
	return f
}

func (f File) isLastRow() bool { return strings.HasSuffix(f.Name, lastRowSuffix) }

// PutLastRow stores that file. tombstoneFile is what Put returned.
func PutLastRow(ctx context.Context, files store.Store, write *commit.Write, tombstoneFile string, columns *schema.Field, r []byte) error {
	data, err := encode(columns, []Key{{Row: r}})
	if err != nil {
		return err
	}
	name := File{Name: tombstoneFile}.LastRow().Name
	key := write.TombstoneKey(strings.TrimPrefix(name, commit.WriteOf(name)))
	return files.Put(ctx, key, store.Bytes(data))
}
