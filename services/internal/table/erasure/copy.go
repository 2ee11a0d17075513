package erasure

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// copier makes the copies of one write, each once.
type copier struct {
	*Eraser
	finder Finder
	write  *commit.Write
	// copies has, by the path of each file that must go, the files that stand for it. There may be none.
	copies map[string][]catalog.File
	// read has the paths of the position delete files that have been dealt with.
	read map[string]bool
}

func (e *Eraser) newCopier(finder Finder, write *commit.Write) *copier {
	return &copier{Eraser: e, finder: finder, write: write, copies: map[string][]catalog.File{}, read: map[string]bool{}}
}

// copy makes the copies that a file needs, if any. A position delete file must come after the data files that it names.
// Its deletes for a file that has rows to erase, and no copy, are left out.
func (c *copier) copy(ctx context.Context, file Stored) error {
	path := file.FilePath()
	if _, copied := c.copies[path]; copied || c.missing[path] || c.read[path] {
		return nil
	}
	var err error
	if file.ContentType() == iceberg.EntryContentPosDeletes {
		err = c.copyPositions(ctx, file.File)
		c.read[path] = true
	} else {
		err = c.copyRows(ctx, file)
	}
	if errors.Is(err, store.ErrNotFound) {
		c.missing[path] = true
		return nil
	}
	return err
}

func (c *copier) copyRows(ctx context.Context, file Stored) error {
	positions := c.found[file.FilePath()]
	switch int64(len(positions)) {
	case 0:
		return nil
	case file.Count():
		c.copies[file.FilePath()] = nil
		return nil
	}
	job := rewrite.Job{Store: c.Committer.Store, Table: c.survey.table, Write: c.write, Columns: file.Columns, Scratch: c.Scratch}
	copied, err := job.CopyWithout(ctx, file.File, positions)
	if err == nil {
		c.copies[file.FilePath()] = []catalog.File{copied}
	}
	return err
}

// copyPositions gives a position delete file that names a file with a copy one file for each data file that it names.
func (c *copier) copyPositions(ctx context.Context, deletes catalog.File) error {
	if c.isDangling(deletes, c.finder) {
		c.copies[deletes.FilePath()] = nil
		return nil
	}
	if target := deletes.OnlyTarget(); target != "" && c.found[target] == nil {
		return nil
	}

	byTarget := map[string]scan.Bitmap{}
	changes := false
	err := scan.EachDelete(ctx, c.survey.table, deletes, func(path []byte, position int64) {
		target := string(path)
		changes = changes || c.found[target] != nil
		rows := c.survey.rows[target]
		if target, position, stays := c.moved(target, position); stays {
			byTarget[target] = byTarget[target].With(position, rows)
		}
	})
	if err != nil || !changes {
		return err
	}

	var copies []catalog.File
	for _, target := range slices.Sorted(maps.Keys(byTarget)) {
		if byTarget[target] == nil {
			continue
		}
		copied, err := c.writePositions(ctx, deletes, target, byTarget[target])
		if err != nil {
			return err
		}
		copies = append(copies, copied)
	}
	c.copies[deletes.FilePath()] = copies
	return nil
}

// moved returns where a row of a data file is among the copies. It reports false for a row that none has.
func (c *copier) moved(path string, position int64) (string, int64, bool) {
	erased := c.found[path]
	if erased == nil {
		return path, position, true
	}
	before, isErased := slices.BinarySearch(erased, position)
	if isErased || len(c.copies[path]) == 0 {
		return "", 0, false
	}
	return c.copies[path][0].FilePath(), position - int64(before), true
}

// writePositions stores a position delete file for one data file, with the partition and the sequence number of another.
func (c *copier) writePositions(ctx context.Context, original catalog.File, target string, gone scan.Bitmap) (catalog.File, error) {
	table := c.survey.table
	writer := deletion.Writer{Store: c.Committer.Store, Table: table, Write: c.write, Format: original.Format()}
	data := catalog.File{DataFile: renamedFile{original.DataFile, target}}
	written, err := writer.Encode(data, table.Spec(int(original.SpecID())), gone)
	if err != nil {
		return catalog.File{}, err
	}
	written.File.Sequence = original.Sequence
	return written.File, written.Put(ctx)
}

// renamedFile describes a file by its path, and by another file of its partition.
type renamedFile struct {
	iceberg.DataFile
	path string
}

func (f renamedFile) FilePath() string { return f.path }
