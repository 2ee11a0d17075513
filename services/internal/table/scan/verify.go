package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Verdict is what Verify found.
type Verdict struct {
	Table    events.Table `json:"table"`
	Files    int64        `json:"files"`
	Rows     int64        `json:"rows"`
	Problems []Problem    `json:"problems"`
}

// Problem is one file that is not as the metadata says.
type Problem struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// Verify reads every live file, and compares its size, rows, partition and statistics with the
// metadata. Its error means that it could not look.
func Verify(ctx context.Context, table *catalog.Table, progress func(done, total int64)) (Verdict, error) {
	verdict := Verdict{Table: table.Name, Problems: []Problem{}}
	files, err := table.LiveFiles(ctx, table.Current())
	if err != nil {
		return verdict, err
	}
	totalBytes := catalog.TotalsOf(files).Bytes
	seen := map[string]bool{}
	var done int64
	for _, file := range files {
		path := file.FilePath()
		err := verifyFile(ctx, table, file)
		if seen[path] {
			err = &DamageError{path, fmt.Errorf("%s is in the table twice", path)}
		}
		if _, damaged := errors.AsType[*DamageError](err); damaged {
			verdict.Problems = append(verdict.Problems, Problem{path, err.Error()})
		} else if err != nil {
			return verdict, err
		}
		if seen[path], verdict.Files, done = true, verdict.Files+1, done+file.FileSizeBytes(); file.IsData() {
			verdict.Rows += file.Count()
		}
		progress(done, totalBytes)
	}
	summary := table.Current().Summary()
	_, stated := summary["total-records"]
	if said := summary.Int("total-records"); stated && said != verdict.Rows {
		verdict.Problems = append(verdict.Problems, Problem{table.MetadataLocation, fmt.Sprintf("the snapshot counts %d rows, and its manifests %d", said, verdict.Rows)})
	}
	return verdict, nil
}

func verifyFile(ctx context.Context, table *catalog.Table, file catalog.File) error {
	path, root := file.FilePath(), table.Columns()
	damaged := func(format string, args ...any) error {
		return &DamageError{path, catalog.Damaged(path, fmt.Errorf(format, args...))}
	}
	key, err := table.Key(path)
	if err != nil {
		return err
	}
	if object, err := table.Files().Stat(ctx, key); err == nil && object.Size != file.FileSizeBytes() {
		return damaged("it has %d bytes, and the table's metadata says %d", object.Size, file.FileSizeBytes())
	} else if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err := checkNoFormerID(ctx, table, file); err != nil {
		return err
	}
	if !file.IsData() {
		if file.ContentType() == iceberg.EntryContentPosDeletes {
			root = datafile.PositionSchema()
		}
		return File(ctx, table, file, root, func([]byte) error { return nil })
	}
	spec := table.Spec(int(file.SpecID()))
	splitter, err := partition.NewSplitter(spec, root)
	if err != nil {
		return err
	}
	// Encoding the rows again gives the statistics that they should have.
	again, err := datafile.NewWriter(datafile.Avro, io.Discard, root)
	if err != nil {
		return err
	}
	var checked []byte
	if err := File(ctx, table, file, root, func(r []byte) error {
		if key := splitter.Key(r); !bytes.Equal(key, checked) {
			if checked = bytes.Clone(key); spec.Key(splitter.Values()) != table.PartitionKey(file) {
				return damaged("it holds a row of another partition")
			}
		}
		return again.Write(r)
	}); err != nil {
		return err
	}
	found, err := again.Close()
	lower, upper := file.LowerBoundValues(), file.UpperBoundValues()
	// Other writers may cut their bounds at other lengths.
	ours := commit.WriteOf(path) != ""
	for id, nulls := range file.NullValueCounts() {
		// A bound keeps its width when its column is promoted.
		same := func(a, b []byte) bool {
			return bytes.Equal(a, b) || a != nil && b != nil && bytes.Equal(datafile.BoundValue(root.FindID(id).Last().Kind, a), datafile.BoundValue(root.FindID(id).Last().Kind, b))
		}
		if column, ok := found.Columns[id]; ok && ours && (column.Nulls != nulls || !same(column.Lower, lower[id]) || !same(column.Upper, upper[id])) {
			return damaged("the values of %s do not match their statistics", root.FindID(id).Name())
		}
	}
	return err
}
