package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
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
	misplaced := table.CheckPlace()
	if misplaced != nil {
		verdict.Problems = append(verdict.Problems, Problem{table.MetadataLocation, fault.Describe(misplaced)})
	}
	files, err := table.LiveFiles(ctx, table.Current())
	if err != nil {
		return verdict, errors.Join(misplaced, err)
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
			verdict.Problems = append(verdict.Problems, Problem{path, fault.Describe(err)})
		} else if err != nil {
			return verdict, err
		}

		seen[path] = true
		verdict.Files++
		if file.IsData() {
			verdict.Rows += file.Count()
		}
		done += file.FileSizeBytes()
		progress(done, totalBytes)
	}

	summary := table.Current().Summary()
	_, stated := summary["total-records"]
	if said := summary.Int("total-records"); stated && said != verdict.Rows {
		text := fmt.Sprintf("the snapshot counts %d rows, and its manifests %d", said, verdict.Rows)
		verdict.Problems = append(verdict.Problems, Problem{table.MetadataLocation, text})
	}
	return verdict, nil
}

// verifyFile returns a DamageError for a file that is not as the metadata says.
func verifyFile(ctx context.Context, table *catalog.Table, file catalog.File) error {
	if err := verifySize(ctx, table, file); err != nil {
		return err
	}
	if err := checkNoFormerID(ctx, table, file); err != nil {
		return err
	}

	ignore := func([]byte) error { return nil }
	switch file.ContentType() {
	case iceberg.EntryContentData:
		return verifyRows(ctx, table, file)
	case iceberg.EntryContentPosDeletes:
		return File(ctx, table, file, datafile.PositionSchema(), ignore)
	}
	return File(ctx, table, file, table.Columns(), ignore)
}

func damagedf(file catalog.File, format string, args ...any) error {
	return &DamageError{file.FilePath(), catalog.Damaged(file.FilePath(), fmt.Errorf(format, args...))}
}

func verifySize(ctx context.Context, table *catalog.Table, file catalog.File) error {
	key, err := table.Key(file.FilePath())
	if err != nil {
		return err
	}
	object, err := table.Files().Stat(ctx, key)
	switch {
	case errors.Is(err, store.ErrNotFound):
		// Reading the file reports that it is missing.
		return nil
	case err != nil:
		return err
	case object.Size != file.FileSizeBytes():
		return damagedf(file, "it has %d bytes, and the table's metadata says %d", object.Size, file.FileSizeBytes())
	}
	return nil
}

// verifyRows compares the rows of a data file with its partition and its statistics.
func verifyRows(ctx context.Context, table *catalog.Table, file catalog.File) error {
	root := table.Columns()
	spec := table.Spec(int(file.SpecID()))
	// The values of a column that has been dropped cannot be compared with the partition.
	spec.Fields = slices.DeleteFunc(slices.Clone(spec.Fields), func(f partition.Field) bool { return root.FindID(f.SourceID) == nil })
	splitter, err := partition.NewSplitter(spec, root)
	if err != nil {
		return err
	}
	// Encoding the rows again gives the statistics that they should have.
	encoder, err := datafile.NewWriter(datafile.Avro, io.Discard, root)
	if err != nil {
		return err
	}

	var checkedKey []byte
	err = File(ctx, table, file, root, func(r []byte) error {
		if key := splitter.Key(r); !bytes.Equal(key, checkedKey) {
			if spec.Key(splitter.Values()) != spec.Key(file.Partition()) {
				return damagedf(file, "it holds a row of another partition")
			}
			checkedKey = bytes.Clone(key)
		}
		return encoder.Write(r)
	})
	if err != nil {
		return err
	}
	found, err := encoder.Close()
	if err != nil {
		return err
	}

	// Only lakemill's own statistics are compared, since other writers may cut their bounds at other lengths.
	if commit.WriteOf(file.FilePath()) == "" {
		return nil
	}
	return verifyStatistics(file, root, found)
}

func verifyStatistics(file catalog.File, root *schema.Field, found datafile.Summary) error {
	lower := file.LowerBoundValues()
	upper := file.UpperBoundValues()
	for id, nulls := range file.NullValueCounts() {
		column, ok := found.Columns[id]
		if !ok {
			continue
		}
		if column.Nulls != nulls || !sameBound(root, id, column.Lower, lower[id]) || !sameBound(root, id, column.Upper, upper[id]) {
			return damagedf(file, "the values of %s do not match their statistics", root.FindID(id).Name())
		}
	}
	return nil
}

// sameBound compares two bounds of a column by value, since a stored bound keeps its width when its column is promoted.
func sameBound(root *schema.Field, id int, a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if a == nil || b == nil {
		return false
	}
	kind := root.FindID(id).Last().Kind
	return bytes.Equal(datafile.BoundValue(kind, a), datafile.BoundValue(kind, b))
}
