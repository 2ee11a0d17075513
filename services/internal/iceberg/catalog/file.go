package catalog

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// File is a data file or a delete file.
type File struct {
	iceberg.DataFile
	// Sequence is the data sequence number. A new file with 0 gets that of its commit.
	Sequence int64
}

// Content says what a file holds.
type Content struct {
	Kind iceberg.ManifestEntryContent
	// EqualityIDs are the columns by which an equality delete file matches rows.
	EqualityIDs []int
}

// Format is the file's format.
func (f File) Format() datafile.Format {
	return datafile.Format(strings.ToLower(string(f.FileFormat())))
}

// IsData reports whether the file holds rows, as against deletes.
func (f File) IsData() bool { return f.ContentType() == iceberg.EntryContentData }

// ContentName says what the file holds, in the words that events use.
func (f File) ContentName() string {
	return [...]string{"data", "position-deletes", "equality-deletes"}[f.ContentType()]
}

// PartitionText gives a file's partition values as text, by field name.
func (t *Table) PartitionText(file File) map[string]*string {
	return t.Spec(int(file.SpecID())).Text(file.Partition(), t.Columns())
}

// PartitionKey is equal for the files of one partition of one spec.
func (t *Table) PartitionKey(file File) string {
	return t.Spec(int(file.SpecID())).Key(file.Partition())
}

// WithBoundsOf returns a data file's description with no statistics but the bounds of some columns.
// It saves memory for a caller that keeps all the files of a table.
func (t *Table) WithBoundsOf(file File, ids []int) (File, error) {
	if !file.IsData() {
		return file, nil
	}
	summary := datafile.Summary{Rows: file.Count(), Bytes: file.FileSizeBytes(), Columns: map[int]datafile.Column{}}
	for _, id := range ids {
		summary.Columns[id] = datafile.Column{Lower: file.LowerBoundValues()[id], Upper: file.UpperBoundValues()[id]}
	}
	light, err := NewFile(file.FilePath(), file.Format(), t.Spec(int(file.SpecID())), file.Partition(), summary)
	light.Sequence = file.Sequence
	return light, err
}

// NewFile describes a file with this content that was written.
func (c Content) NewFile(
	url string, format datafile.Format, spec partition.Spec, values partition.Values, summary datafile.Summary,
) (File, error) {
	icebergSpec, err := spec.Iceberg()
	if err != nil {
		return File{}, err
	}
	builder, err := iceberg.NewDataFileBuilder(icebergSpec, c.Kind, url,
		iceberg.FileFormat(strings.ToUpper(string(format))), values, nil, nil, summary.Rows, summary.Bytes)
	if err != nil {
		return File{}, err
	}

	counts := map[int]int64{}
	nulls := map[int]int64{}
	nans := map[int]int64{}
	lower := map[int][]byte{}
	upper := map[int][]byte{}
	for id, column := range summary.Columns {
		counts[id] = summary.Rows
		nulls[id] = column.Nulls
		if column.NaNs != nil {
			nans[id] = *column.NaNs
		}
		if column.Lower != nil {
			lower[id] = column.Lower
		}
		if column.Upper != nil {
			upper[id] = column.Upper
		}
	}
	builder.ValueCounts(counts).NullValueCounts(nulls).NaNValueCounts(nans).LowerBoundValues(lower).UpperBoundValues(upper)
	if c.EqualityIDs != nil {
		builder.EqualityFieldIDs(c.EqualityIDs)
	}
	if summary.Splits != nil {
		builder.SplitOffsets(summary.Splits)
	}
	return File{DataFile: builder.Build()}, nil
}

// NewFile describes a data file that was written.
func NewFile(url string, format datafile.Format, spec partition.Spec, values partition.Values, summary datafile.Summary) (File, error) {
	return Content{Kind: iceberg.EntryContentData}.NewFile(url, format, spec, values, summary)
}
