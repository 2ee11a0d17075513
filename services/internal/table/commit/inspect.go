package commit

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// engineChange is an engine's snapshot, as read from its manifests.
type engineChange struct {
	Change
	// removed are the files of Remove.
	removed []catalog.File
	// counts are the summary keys that Iceberg defines.
	counts catalog.Summary
}

// Inside refuses an address that is not plainly under the table's own folder.
func Inside(table *catalog.Table, url string) error {
	key, err := table.Key(url)
	if err != nil || key != path.Clean(key) || !strings.HasPrefix(key, catalog.Folder(table.Name)) || strings.ContainsAny(key, "\\\x00") {
		return Invalid("%s is not under the table's location %s", url, table.Location)
	}
	return nil
}

// inspect reads an engine's snapshot into the change. It refuses one that readers or upkeep could not
// follow: with files elsewhere, missing or in ORC, or with deletes for a file that is gone. before is
// the table with the snapshot's parent as its current one.
func inspect(ctx context.Context, before *catalog.Table, snapshot *catalog.Snapshot, change *engineChange) error {
	err := readChange(ctx, before, snapshot, change)
	if err == nil {
		err = checkAdded(ctx, before, snapshot, change)
	}
	if err == nil {
		err = countChange(ctx, before, snapshot, change)
	}
	if errors.Is(err, store.ErrNotFound) || fault.ClassOf(err) == fault.Permanent && !errors.Is(err, ErrInvalid) {
		return Invalid("%v", err)
	}
	return err
}

func readChange(ctx context.Context, before *catalog.Table, snapshot *catalog.Snapshot, change *engineChange) error {
	if err := Inside(before, snapshot.ManifestList); err != nil {
		return err
	}
	inherited, err := before.Manifests(ctx, before.Current())
	if err != nil {
		return err
	}
	manifests, err := before.Manifests(ctx, snapshot)
	for _, manifest := range manifests {
		if err != nil || slices.ContainsFunc(inherited, func(m iceberg.ManifestFile) bool { return m.FilePath() == manifest.FilePath() }) {
			continue
		}
		if err := Inside(before, manifest.FilePath()); err != nil {
			return err
		}
		err = before.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
			file := catalog.File{DataFile: entry.DataFile(), Sequence: entry.SequenceNum()}
			if entry.Status() == iceberg.EntryStatusDELETED {
				change.Remove = append(change.Remove, file.FilePath())
				change.removed = append(change.removed, file)
				return nil
			} else if entry.Status() == iceberg.EntryStatusADDED {
				change.Add = append(change.Add, file)
			}
			if format := file.Format(); format != datafile.Parquet && format != datafile.Avro {
				return Invalid("%s is %s, and lakemill keeps tables in Parquet and Avro", file.FilePath(), file.FileFormat())
			}
			return Inside(before, file.FilePath())
		})
	}
	return err
}

// countChange works out what the snapshot's summary should say. An engine may leave out every count.
func countChange(ctx context.Context, before *catalog.Table, snapshot *catalog.Snapshot, change *engineChange) error {
	totals, err := before.Totals(ctx, snapshot)
	if err != nil {
		return err
	}
	change.counts = fileCounts(catalog.TotalsOf(change.Add), catalog.TotalsOf(change.removed))
	change.counts.SetTotals(totals)
	if change.Operation != Replace {
		change.Rows = change.counts.Int("added-records")
	}
	return nil
}

// checkAdded is the engine's share of the checks on files. A rewrite of delete files may keep deletes
// that name nothing.
func checkAdded(ctx context.Context, before *catalog.Table, snapshot *catalog.Snapshot, change *engineChange) error {
	var mu sync.Mutex
	needed := map[string]bool{}
	checks, checking := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for _, file := range change.Add {
		checks.Go(func() error {
			key, _ := before.Key(file.FilePath()) // it is inside
			if _, err := before.Files().Stat(checking, key); err != nil || file.ContentType() != iceberg.EntryContentPosDeletes || change.Operation == Replace {
				return err
			}
			return datafile.ReadDeletes(file.Format(), store.ReaderAt(checking, before.Files(), key, file.FileSizeBytes()), func(path []byte, _ int64) {
				mu.Lock()
				defer mu.Unlock()
				if !needed[string(path)] {
					needed[string(path)] = true
				}
			})
		})
	}
	if err := checks.Wait(); err != nil || len(needed) == 0 {
		return err
	}
	live, err := before.LiveFiles(ctx, snapshot)
	if err != nil {
		return err
	}
	for _, file := range live {
		delete(needed, file.FilePath())
	}
	for _, path := range change.Remove {
		delete(needed, path)
	}
	for path := range needed {
		return stale("%s, from which rows are deleted, is no longer part of it", path)
	}
	return nil
}
