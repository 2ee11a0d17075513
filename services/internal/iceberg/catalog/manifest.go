package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"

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

// NewFile describes a data file that was written.
func NewFile(url string, format datafile.Format, spec partition.Spec, values partition.Values, summary datafile.Summary) (File, error) {
	return Content{Kind: iceberg.EntryContentData}.NewFile(url, format, spec, values, summary)
}

// NewFile describes a file with this content that was written.
func (c Content) NewFile(url string, format datafile.Format, spec partition.Spec, values partition.Values, summary datafile.Summary) (File, error) {
	icebergSpec, err := spec.Iceberg()
	if err != nil {
		return File{}, err
	}
	builder, err := iceberg.NewDataFileBuilder(icebergSpec, c.Kind, url,
		iceberg.FileFormat(strings.ToUpper(string(format))), values, nil, nil, summary.Rows, summary.Bytes)
	if err != nil {
		return File{}, err
	}
	counts, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for id, column := range summary.Columns {
		counts[id], nulls[id] = summary.Rows, column.Nulls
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

// WithBoundsOf returns a data file's description with no statistics but the bounds of some columns,
// for those who keep many.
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

// Format is the file's format.
func (f File) Format() datafile.Format {
	return datafile.Format(strings.ToLower(string(f.FileFormat())))
}

// IsData reports whether the file holds rows, as against deletes.
func (f File) IsData() bool { return f.ContentType() == iceberg.EntryContentData }

// ContentName says what the file holds, as events spell it.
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

type manifestList struct {
	url       string
	manifests []iceberg.ManifestFile
}

// Manifests reads a snapshot's manifest list. The caller must not change the result. A nil
// snapshot has no manifests.
func (t *Table) Manifests(ctx context.Context, snapshot *Snapshot) ([]iceberg.ManifestFile, error) {
	if snapshot == nil {
		return nil, nil
	}
	if last := t.lastList.Load(); last != nil && last.url == snapshot.ManifestList {
		return last.manifests, nil
	}
	data, err := t.read(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	return t.RememberList(snapshot.ManifestList, data)
}

// RememberList parses a manifest list, and saves the next call of Manifests from fetching it.
func (t *Table) RememberList(url string, data []byte) ([]iceberg.ManifestFile, error) {
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, Damaged(url, err)
	}
	t.lastList.Store(&manifestList{url, manifests})
	return manifests, nil
}

// written has the last small manifests that this process wrote, by URL, since it soon reads them again to
// announce, merge and compact. A manifest never changes.
var written, _ = lru.New[string, []byte](256)

// RememberManifest may save Entries from fetching a manifest.
func RememberManifest(url string, data []byte) {
	if len(data) <= 16<<10 {
		written.Add(url, slices.Clone(data))
	}
}

// Entries calls each with every entry of a manifest, deleted ones too.
func (t *Table) Entries(ctx context.Context, manifest iceberg.ManifestFile, each func(iceberg.ManifestEntry) error) (err error) {
	data, known := written.Get(manifest.FilePath())
	if !known {
		if data, err = t.read(ctx, manifest.FilePath()); err != nil {
			return err
		}
	}
	reader, err := iceberg.NewManifestReader(manifest, bytes.NewReader(data))
	if err != nil {
		return Damaged(manifest.FilePath(), err)
	}
	defer reader.Close()
	for {
		entry, err := reader.ReadEntry()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return Damaged(manifest.FilePath(), err)
		}
		if err := each(entry); err != nil {
			return err
		}
	}
}

// LiveFiles returns the files that make up a snapshot.
func (t *Table) LiveFiles(ctx context.Context, snapshot *Snapshot) ([]File, error) {
	return t.collect(ctx, snapshot,
		func(m iceberg.ManifestFile) bool { return m.HasAddedFiles() || m.HasExistingFiles() },
		func(e iceberg.ManifestEntry) bool { return e.Status() != iceberg.EntryStatusDELETED })
}

// AddedFiles returns the files that a snapshot added.
func (t *Table) AddedFiles(ctx context.Context, snapshot *Snapshot) ([]File, error) {
	return t.collect(ctx, snapshot,
		func(m iceberg.ManifestFile) bool { return m.SnapshotID() == snapshot.ID && m.HasAddedFiles() },
		func(e iceberg.ManifestEntry) bool { return e.Status() == iceberg.EntryStatusADDED })
}

// RemovedFiles returns the files that a snapshot removed.
func (t *Table) RemovedFiles(ctx context.Context, snapshot *Snapshot) ([]File, error) {
	return t.collect(ctx, snapshot,
		func(m iceberg.ManifestFile) bool { return m.SnapshotID() == snapshot.ID && m.DeletedDataFiles() > 0 },
		func(e iceberg.ManifestEntry) bool { return e.Status() == iceberg.EntryStatusDELETED })
}

// collect returns files in the order in which their rows were committed.
func (t *Table) collect(ctx context.Context, snapshot *Snapshot, open func(iceberg.ManifestFile) bool, keep func(iceberg.ManifestEntry) bool) ([]File, error) {
	manifests, err := t.Manifests(ctx, snapshot)
	var files []File
	for _, manifest := range manifests {
		if err != nil || !open(manifest) {
			continue
		}
		err = t.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
			if keep(entry) {
				files = append(files, File{entry.DataFile(), entry.SequenceNum()})
			}
			return nil
		})
	}
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return files, err
}
