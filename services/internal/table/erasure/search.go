package erasure

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

const (
	// MostRows bounds the stored rows of one erasure, whose positions are held in memory.
	MostRows = 10_000_000
	// filesAtOnce is how many data files are searched side by side.
	filesAtOnce = 4
)

// Found is what a search has found.
type Found struct {
	// LiveRows counts the rows that a query of the table returns now.
	LiveRows int64
	// StoredRows counts every copy of a row in any file, and the entries of equality delete files. Files counts those files.
	StoredRows, Files int64
	// Elsewhere counts those of Files that lie outside the table's folder, where nothing is deleted.
	Elsewhere int64
	// Entries is set if a manifest tells of a removed file, whose bounds or partition may be of such a row.
	Entries bool
}

// Any reports whether the table's files or manifests need to change.
func (f Found) Any() bool { return f.Files > 0 || f.Entries }

// EachFile calls each, for several files at once, with every data file and equality delete file that some snapshot has.
// It takes store.ErrNotFound from each to mean that the file was cleaned meanwhile.
func (e *Eraser) EachFile(ctx context.Context, each func(context.Context, Stored) error) error {
	return e.visit(ctx, 0, map[string]bool{}, each)
}

func (e *Eraser) visit(ctx context.Context, from int, seen map[string]bool, each func(context.Context, Stored) error) error {
	visits, ctx := newWorkers(ctx, filesAtOnce)
	err := e.survey.eachFile(ctx, from, seen, func(file Stored) error {
		if file.ContentType() == iceberg.EntryContentPosDeletes {
			return nil
		}
		visits.start(func() error {
			err := each(ctx, file)
			if !errors.Is(err, store.ErrNotFound) {
				return err
			}
			visits.mu.Lock()
			defer visits.mu.Unlock()
			e.missing[file.FilePath()] = true
			return nil
		})
		return ctx.Err()
	})
	return cmp.Or(visits.wait(), err)
}

// Search finds the rows to erase, and changes nothing.
func (e *Eraser) Search(ctx context.Context, finder Finder) (Found, error) {
	if err := e.searchNewFiles(ctx, finder); err != nil {
		return Found{}, err
	}
	found := Found{StoredRows: e.foundRows, Files: int64(len(e.found))}
	head := e.survey.table
	for url := range e.found {
		if commit.Inside(head, url) != nil {
			found.Elsewhere++
		}
	}
	live, err := e.liveFiles(ctx, head)
	if err != nil {
		return Found{}, err
	}
	found.LiveRows, err = e.countLiveRows(ctx, head, live)
	if err != nil || found.Any() {
		return found, err
	}
	err = e.survey.eachEntry(ctx, 0, func(_ listedManifest, entry iceberg.ManifestEntry) error {
		found.Entries = found.Entries || e.isLeftOver(entry, finder)
		return nil
	})
	return found, err
}

// searchNewFiles searches the files that the survey has gained since the last call.
func (e *Eraser) searchNewFiles(ctx context.Context, finder Finder) error {
	var mu sync.Mutex
	err := e.visit(ctx, e.searchedManifests, e.searched, func(ctx context.Context, file Stored) error {
		if !finder.MayHold(file.File) {
			return nil
		}
		positions, err := finder.Find(ctx, file)
		if err != nil || len(positions) == 0 {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		e.found[file.FilePath()] = positions
		e.foundRows += int64(len(positions))
		if e.foundRows > MostRows {
			return TooMany(e.Committer.Table)
		}
		return nil
	})
	e.searchedManifests = len(e.survey.manifests)
	return err
}

// TooMany is the error for a condition that matches more than MostRows.
func TooMany(table events.Table) error {
	return fault.Permanentf("erase them in parts, or use `lakemill delete`",
		"the condition matches over %d stored rows of %s", MostRows, table)
}

// isLeftOver reports whether an entry may tell of a row to erase, although its file is part of no snapshot that is kept.
// That is the entry of a removed file, or one of position deletes in a partition whose rows have gone.
func (e *Eraser) isLeftOver(entry iceberg.ManifestEntry, finder Finder) bool {
	file := catalog.FileOf(entry)
	if _, kept := e.survey.rows[file.FilePath()]; kept {
		return e.isDangling(file, finder)
	}
	isPositions := file.ContentType() == iceberg.EntryContentPosDeletes
	if isPositions && e.survey.table.Global(file) {
		return false
	}
	return entry.Status() == iceberg.EntryStatusDELETED && finder.MayHold(file)
}

// isDangling reports whether a position delete file is for a data file that no snapshot has, and may be all that is
// left of a partition to erase.
func (e *Eraser) isDangling(file catalog.File, finder Finder) bool {
	if file.ContentType() != iceberg.EntryContentPosDeletes || e.survey.table.Global(file) || file.OnlyTarget() == "" {
		return false
	}
	_, kept := e.survey.rows[file.OnlyTarget()]
	return !kept && finder.MayHold(file)
}

// liveFiles returns the delete files of the current snapshot, and those of its data files that have rows to erase.
func (e *Eraser) liveFiles(ctx context.Context, head *catalog.Table) (files []catalog.File, err error) {
	manifests, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return nil, err
	}
	err = head.EntriesOfAll(ctx, manifests, func(entry iceberg.ManifestEntry) error {
		file := catalog.FileOf(entry)
		switch {
		case entry.Status() == iceberg.EntryStatusDELETED:
		case e.missing[file.FilePath()]:
			return errMissing(head, file.FilePath())
		case !file.IsData() || e.found[file.FilePath()] != nil:
			files = append(files, file)
		}
		return nil
	})
	return files, err
}

func errMissing(table *catalog.Table, what string) error {
	return fault.Permanentf("see what is damaged: "+advice.Command("verify", table.Name),
		"%s cannot be searched, since %s is missing", table.Name, what)
}

// countLiveRows counts the rows to erase that no delete file hides. files are from liveFiles.
func (e *Eraser) countLiveRows(ctx context.Context, head *catalog.Table, files []catalog.File) (rows int64, err error) {
	deletes := scan.NewDeletes(head, files)
	for _, file := range files {
		if !file.IsData() {
			continue
		}
		gone, _, err := deletes.Gone(ctx, file)
		if err != nil {
			return 0, err
		}
		for _, position := range e.found[file.FilePath()] {
			if !gone.Has(position) {
				rows++
			}
		}
	}
	return rows, nil
}

// HasTags reports whether a hook has given tags to a snapshot that is kept.
func (e *Eraser) HasTags() bool { return e.survey.tagged }
