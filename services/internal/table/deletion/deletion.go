// Package deletion is the one place that knows how rows are deleted by position: as Iceberg v2's position delete files,
// each of which names one data file.
//
// A caller says which rows of a data file go, and gets a file to add and the files that this one replaces. Deletion
// vectors fit the same calls, with every earlier one replaced.
package deletion

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// MostFiles is how many delete files Writer.Add leaves a data file at most. A query opens each of them.
const MostFiles = 4

// negligibleRows is the size up to which a delete file joins any merge. That is about as large as an empty one.
const negligibleRows = 500

// Writer makes the delete files of one write. It is safe for concurrent use.
type Writer struct {
	Store store.Store
	// Table is a version that has the data files and their delete files.
	Table  *catalog.Table
	Write  *commit.Write
	Format datafile.Format
}

// Deletion is a delete file in memory.
type Deletion struct {
	File catalog.File
	// Replaces are the delete files whose rows it has taken over. The same commit must remove them.
	Replaces []catalog.File
	// Put stores the file.
	Put func(ctx context.Context) error
}

// Add deletes further rows of a data file. existing are the delete files that name only this data file.
func (w Writer) Add(ctx context.Context, data catalog.File, existing []catalog.File, positions []int64) (Deletion, error) {
	var gone scan.Bitmap
	for _, position := range positions {
		gone = gone.With(position, data.Count())
	}
	merged := toMerge(existing, int64(len(positions)))
	for _, file := range merged {
		err := scan.EachDelete(ctx, w.Table, file, func(_ []byte, position int64) { gone = gone.With(position, data.Count()) })
		if err != nil {
			return Deletion{}, err
		}
	}
	deletion, err := w.Encode(data, w.Table.Spec(int(data.SpecID())), gone)
	deletion.Replaces = merged
	return deletion, err
}

// toMerge chooses the delete files that a new one of so many rows takes over. That is none while there is room for one
// more. Then it is the smallest, and each next one that is at most twice what the merge has so far, so that a large file
// is seldom written again.
func toMerge(existing []catalog.File, rows int64) []catalog.File {
	surplus := len(existing) + 1 - MostFiles
	if surplus <= 0 {
		return nil
	}
	bySize := slices.SortedFunc(slices.Values(existing), func(a, b catalog.File) int { return cmp.Compare(a.Count(), b.Count()) })
	for i, file := range bySize {
		if i >= surplus && file.Count() > max(2*rows, negligibleRows) {
			return bySize[:i]
		}
		rows += file.Count()
	}
	return bySize
}

// Encode deletes some rows of a data file, and replaces no delete file. spec is that of the data file, which for a
// new file the table may not have yet.
func (w Writer) Encode(data catalog.File, spec partition.Spec, gone scan.Bitmap) (Deletion, error) {
	var out bytes.Buffer
	writer, err := datafile.NewWriter(w.Format, &out, datafile.PositionSchema())
	if err != nil {
		return Deletion{}, err
	}
	path := []byte(data.FilePath())
	var r []byte
	for position := range gone.All() {
		r = datafile.AppendDelete(r[:0], path, position)
		if err := writer.Write(r); err != nil {
			return Deletion{}, err
		}
	}
	summary, err := writer.Close()
	if err != nil {
		return Deletion{}, err
	}

	// With the whole path as its bounds, the file is read only for its data file.
	summary.Columns[datafile.DeletePathID] = datafile.Column{Lower: path, Upper: path}
	key := w.Write.DataKey(w.Format)
	content := catalog.Content{Kind: iceberg.EntryContentPosDeletes}
	file, err := content.NewFile(w.Table.URL(key), w.Format, spec, data.Partition(), summary)
	put := func(ctx context.Context) error { return w.Store.Put(ctx, key, store.Bytes(out.Bytes())) }
	return Deletion{File: file, Put: put}, err
}

// ByTarget returns the position delete files that name one data file each, by that file's path.
func ByTarget(files []catalog.File) map[string][]catalog.File {
	byTarget := map[string][]catalog.File{}
	for _, file := range files {
		if file.ContentType() != iceberg.EntryContentPosDeletes {
			continue
		}
		if target := file.OnlyTarget(); target != "" {
			byTarget[target] = append(byTarget[target], file)
		}
	}
	return byTarget
}
