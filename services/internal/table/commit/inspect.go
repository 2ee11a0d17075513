package commit

import (
	"context"
	"errors"
	"path"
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
	plain := key == path.Clean(key) && !strings.ContainsAny(key, "\\\x00")
	if err != nil || !plain || !strings.HasPrefix(key, catalog.Folder(table.Name)) {
		return Invalid("%s is not under the table's location %s", url, table.Location)
	}
	return nil
}

// inspect reads an engine's snapshot into the change. It refuses one that readers or maintenance could not
// follow: with files elsewhere, missing or in ORC, or with deletes for a file that is gone. before is
// the table with the snapshot's parent as its current one.
func (c *engineChange) inspect(ctx context.Context, before *catalog.Table, snapshot *catalog.Snapshot) error {
	if err := c.readManifests(ctx, before, snapshot); err != nil {
		return err
	}
	targets, err := c.checkAdded(ctx, before)
	if err != nil {
		return err
	}
	if err := c.checkDeleteTargets(ctx, before, snapshot, targets); err != nil {
		return err
	}
	return c.count(ctx, before, snapshot)
}

// blameEngine makes an error of inspect that no retry would mend, such as a missing or damaged file, an ErrInvalid.
func blameEngine(err error) error {
	permanent := fault.ClassOf(err) == fault.Permanent && !errors.Is(err, ErrInvalid)
	if permanent || errors.Is(err, store.ErrNotFound) {
		return Invalid("%v", err)
	}
	return err
}

// readManifests takes the added and the removed files from the manifests that the snapshot's parent does not have.
func (c *engineChange) readManifests(ctx context.Context, before *catalog.Table, snapshot *catalog.Snapshot) error {
	if err := Inside(before, snapshot.ManifestList); err != nil {
		return err
	}
	inherited, err := before.Manifests(ctx, before.Current())
	if err != nil {
		return err
	}
	manifests, err := before.Manifests(ctx, snapshot)
	if err != nil {
		return err
	}

	for _, manifest := range manifests {
		if catalog.HasManifest(inherited, manifest) {
			continue
		}
		if err := Inside(before, manifest.FilePath()); err != nil {
			return err
		}
		err := before.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error { return c.readEntry(before, entry) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *engineChange) readEntry(table *catalog.Table, entry iceberg.ManifestEntry) error {
	file := catalog.FileOf(entry)
	if entry.Status() == iceberg.EntryStatusDELETED {
		c.Remove = append(c.Remove, file.FilePath())
		c.removed = append(c.removed, file)
		return nil
	}
	if entry.Status() == iceberg.EntryStatusADDED {
		c.Add = append(c.Add, file)
	}
	if format := file.Format(); format != datafile.Parquet && format != datafile.Avro {
		return Invalid("%s is %s, and lakemill keeps tables in Parquet and Avro", file.FilePath(), file.FileFormat())
	}
	return Inside(table, file.FilePath())
}

// checkAdded makes sure that each added file is stored. It returns the paths of the data files that the added
// position deletes name. A rewrite of delete files has none, since it may keep deletes for files that are gone.
func (c *engineChange) checkAdded(ctx context.Context, table *catalog.Table) (targets map[string]bool, err error) {
	var mu sync.Mutex
	targets = map[string]bool{}
	addTarget := func(path []byte, _ int64) {
		mu.Lock()
		defer mu.Unlock()
		// The lookup allocates no string, and most deletes name the same file as the one before.
		if !targets[string(path)] {
			targets[string(path)] = true
		}
	}

	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for _, file := range c.Add {
		checks.Go(func() error {
			key, _ := table.Key(file.FilePath()) // readEntry has found it inside the table's folder
			if _, err := table.Files().Stat(ctx, key); err != nil {
				return err
			}
			if file.ContentType() != iceberg.EntryContentPosDeletes || c.Operation == Replace {
				return nil
			}
			return datafile.ReadDeletes(file.Format(), store.ReaderAt(ctx, table.Files(), key, file.FileSizeBytes()), addTarget)
		})
	}
	err = checks.Wait()
	return targets, err
}

// checkDeleteTargets returns ErrStale unless each target is live in the snapshot, or removed by it. It empties targets.
func (c *engineChange) checkDeleteTargets(
	ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, targets map[string]bool,
) error {
	if len(targets) == 0 {
		return nil
	}
	live, err := table.LiveFiles(ctx, snapshot)
	if err != nil {
		return err
	}
	for _, file := range live {
		delete(targets, file.FilePath())
	}
	for _, path := range c.Remove {
		delete(targets, path)
	}
	for path := range targets {
		return stale("%s, from which rows are deleted, is no longer part of it", path)
	}
	return nil
}

// count works out what the snapshot's summary should say. An engine may leave out every count.
func (c *engineChange) count(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) error {
	totals, err := table.Totals(ctx, snapshot)
	if err != nil {
		return err
	}
	c.counts = fileCounts(catalog.TotalsOf(c.Add), catalog.TotalsOf(c.removed))
	c.counts.SetTotals(totals)
	if c.Operation != Replace {
		c.Rows = c.counts.Int("added-records")
	}
	return nil
}
