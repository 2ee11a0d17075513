// Package preview reads a table's latest rows, with work that does not grow with the size of its data.
package preview

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Limits bound a preview.
type Limits struct {
	// Rows is how many are wanted, and RowBytes is the size of them all at which no further one is added.
	Rows, RowBytes int
	// Files is how many of the newest data files are looked at.
	Files int
	// FileBytes is how much of them is read to the end. Of a file past that, only the first rows are read.
	FileBytes int64
}

// Rows are live rows of a table's current snapshot, in its current columns.
type Rows struct {
	// Rows are those of the newest files, and the last of a file comes first. Within one commit, and in a file that
	// compaction has sorted, that need not be the order in which they arrived.
	Rows [][]byte
	// FromStart is set if some are the first of a file that was too large to read to its end.
	FromStart bool
}

// errEnough ends the reading of a file.
var errEnough = errors.New("the preview has enough rows")

// Latest returns the table's latest rows.
func Latest(ctx context.Context, table *catalog.Table, limits Limits) (Rows, error) {
	data, deleteFiles, err := newestFiles(ctx, table, limits.Files)
	if err != nil {
		return Rows{}, err
	}
	deletes := scan.NewDeletes(table, slices.Concat(data, deleteFiles))

	var latest Rows
	room := tail{mostRows: limits.Rows, mostBytes: limits.RowBytes}
	var bytesRead int64
	for _, file := range data {
		bytesRead += file.FileSizeBytes()
		isTooLarge := bytesRead > limits.FileBytes
		last := room
		err := deletes.File(ctx, file, table.Columns(), func(r []byte) error {
			if isTooLarge && last.isFull() {
				latest.FromStart = true
				return errEnough
			}
			last.add(r)
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return Rows{}, err
		}
		slices.Reverse(last.rows)
		latest.Rows = append(latest.Rows, last.rows...)
		if last.isFull() {
			break
		}
		room.mostRows -= len(last.rows)
		room.mostBytes -= last.bytes
	}
	return latest, nil
}

// newestFiles returns some of the newest data files, newest first, and the delete files that may apply to them.
// It does not open the manifests that are older than those.
func newestFiles(ctx context.Context, table *catalog.Table, most int) (data, deletes []catalog.File, err error) {
	manifests, err := table.Manifests(ctx, table.Current())
	if err != nil {
		return nil, nil, err
	}
	newerManifest := func(a, b iceberg.ManifestFile) int { return cmp.Compare(b.SequenceNum(), a.SequenceNum()) }
	newerFile := func(a, b catalog.File) int { return cmp.Compare(b.Sequence, a.Sequence) }
	for _, manifest := range slices.SortedStableFunc(slices.Values(manifests), newerManifest) {
		// No file is newer than its manifest, and no delete applies to a file that is newer than itself.
		if len(data) == most && manifest.SequenceNum() < data[most-1].Sequence {
			break
		}
		err := table.EachLiveFile(ctx, manifest, func(file catalog.File) error {
			if file.IsData() {
				data = append(data, file)
			} else {
				deletes = append(deletes, file)
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		slices.SortStableFunc(data, newerFile)
		data = data[:min(len(data), most)]
	}
	return data, deletes, nil
}

// tail keeps the last rows that it is given, as few as make it full.
type tail struct {
	mostRows, mostBytes int

	rows  [][]byte
	bytes int
}

func (t *tail) isFull() bool { return len(t.rows) >= t.mostRows || t.bytes >= t.mostBytes }

func (t *tail) add(r []byte) {
	t.rows = append(t.rows, slices.Clone(r))
	t.bytes += len(r)
	for len(t.rows) > t.mostRows || t.bytes-len(t.rows[0]) >= t.mostBytes {
		t.bytes -= len(t.rows[0])
		t.rows = slices.Delete(t.rows, 0, 1)
	}
}
