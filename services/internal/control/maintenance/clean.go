package maintenance

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// keptVersions is how many metadata files stay at any age. The catalog needs two.
	keptVersions = 10
	// cleanBatch bounds one round, so that archiving is not kept waiting.
	cleanBatch = 2000
)

// cleaned says how far cleaning has come. Every step can be done twice, so it may lag.
type cleaned struct {
	// Sequence is that of the last snapshot whose own files are gone.
	Sequence int64 `json:"sequence"`
	// Version is the last metadata file that is gone.
	Version int64 `json:"version"`
}

func cleanedKey(table *catalog.Table) string { return table.ArchiveFolder() + "cleaned.json" }

func readCleaned(ctx context.Context, table *catalog.Table) (cleaned, error) {
	var c cleaned
	if err := store.ReadRecord(ctx, table.Files(), cleanedKey(table), &c); !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	return c, nil
}

// expired reports whether the files that only a snapshot has may go. It is readable for the keep
// duration, and for as long as it was current; after both comes the grace for queries under way.
func expired(snapshot, next *catalog.Snapshot, u settings.Maintenance, now time.Time) bool {
	if isTruncate(next) {
		// What the next commit did is read from the files that it removed, so they stay as long as it does.
		snapshot = next
	}
	return now.Sub(snapshot.Time()) >= u.KeepDuration+u.CleanGrace && now.Sub(next.Time()) >= u.CleanGrace
}

func isTruncate(snapshot *catalog.Snapshot) bool {
	return snapshot.Summary()[commit.SummaryTruncated] != ""
}

// clean goes through the expired snapshots in order. What a snapshot has and the next one lacks is
// in no later one, unless the history forks, so few other snapshots need to be read.
func (h *historian) clean(ctx context.Context, head *catalog.Table, u settings.Maintenance, now time.Time) error {
	done, err := readCleaned(ctx, head)
	if err != nil {
		return err
	}
	before := done
	var previous *catalog.Snapshot
	var pinned map[string]bool
	var lastVersion int64
	err = head.History(ctx, done.Sequence, func(next *catalog.Snapshot, _ *catalog.Schema) (more bool, err error) {
		snapshot := previous
		if previous = next; snapshot == nil {
			return true, nil
		}
		if !expired(snapshot, next, u, now) || head.Snapshot(snapshot.ID) != nil && !isPinned(head, snapshot) {
			return false, nil
		}
		if pinned == nil {
			if pinned, err = h.spared(ctx, head, done.Sequence); err != nil {
				return false, err
			}
		}
		if err := h.cleanSnapshot(ctx, head, snapshot, next, pinned); err != nil {
			return false, err
		}
		done.Sequence, lastVersion = snapshot.Sequence, next.Summary().Int(commit.SummaryVersion)-1
		return done.Sequence < before.Sequence+cleanBatch, nil
	})
	if done == before {
		return err
	}
	if done.Version == 0 && err == nil && !head.Outside {
		// A table that was dropped and made again does not start at 1.
		var versions []int64
		if versions, err = file.Versions(ctx, h.Store, h.table); len(versions) > 0 {
			done.Version = versions[0] - 1
		}
	}
	// Oldest first, which the catalog relies on.
	for err == nil && done.Version < min(lastVersion, head.Version-keptVersions) {
		if err = h.Store.Delete(ctx, file.VersionKey(h.table, done.Version+1)); err == nil {
			done.Version++
		}
	}
	data, encodeErr := store.EncodeRecord(done)
	if err := errors.Join(err, encodeErr, h.Store.Put(ctx, cleanedKey(head), store.Bytes(data))); err != nil {
		return err
	}
	return h.cleanStatistics(ctx, head, done.Sequence)
}

// cleanSnapshot deletes the manifest list last, since it is the way to the rest.
func (h *historian) cleanSnapshot(ctx context.Context, head *catalog.Table, snapshot, next *catalog.Snapshot, pinned map[string]bool) error {
	if !follows(next, snapshot) {
		return nil
	}
	own, err := head.Manifests(ctx, snapshot)
	var later []iceberg.ManifestFile
	var removed []catalog.File
	if err == nil {
		later, err = head.Manifests(ctx, next)
	}
	if err == nil {
		removed, err = head.RemovedFiles(ctx, next)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil // an earlier round got this far
	} else if err != nil {
		return err
	}
	var urls []string
	for _, file := range removed {
		urls = append(urls, file.FilePath())
	}
	for _, manifest := range own {
		if !slices.ContainsFunc(later, func(m iceberg.ManifestFile) bool { return m.FilePath() == manifest.FilePath() }) {
			urls = append(urls, manifest.FilePath())
		}
	}
	for _, url := range append(urls, snapshot.ManifestList) {
		key, err := head.Key(url)
		if err != nil || pinned[key] || !strings.HasPrefix(path.Clean(key), catalog.Folder(h.table)) {
			continue
		}
		if err := h.Store.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// cleanStatistics deletes the partition statistics of snapshots that are cleaned.
func (h *historian) cleanStatistics(ctx context.Context, head *catalog.Table, through int64) error {
	prefix := statisticsPrefix(h.table)
	objects, err := h.Store.List(ctx, prefix)
	for _, object := range objects {
		number, _, _ := strings.Cut(strings.TrimPrefix(object.Key, prefix), "-")
		sequence, parseErr := strconv.ParseInt(number, 10, 64)
		named := slices.ContainsFunc(head.PartitionStatistics, func(p catalog.PartitionStatistics) bool { return path.Base(p.Path) == path.Base(object.Key) })
		if err == nil && parseErr == nil && sequence <= through && !named {
			err = h.Store.Delete(ctx, object.Key)
		}
	}
	return err
}

// sweep deletes old files under the table's folder that nothing knows.
//
// The order makes it safe at any age. A file that was listed, and whose write had no marker after
// that, has committed or never will; and the table is loaded after both.
func (h *historian) sweep(ctx context.Context, age time.Duration) error {
	folder := catalog.Folder(h.table)
	objects, err := h.Store.List(ctx, folder)
	if err != nil {
		return err
	}
	unsettled, err := h.committer.Unsettled(ctx)
	if err != nil {
		return err
	}
	head, err := h.committer.Load(ctx)
	if err != nil || !head.Exists() {
		return err
	}
	known, err := h.knownFiles(ctx, head)
	if err != nil {
		return err
	}
	for _, object := range objects {
		// Versions and statistics are written without a marker, and cleaning has its own rules for them.
		// The metadata files of an outside catalog are its own business.
		ours := strings.HasPrefix(object.Key, statisticsPrefix(h.table)) || file.IsVersionFile(h.table, object.Key) ||
			head.Outside && strings.Contains(object.Key, "metadata.json")
		if ours || known[object.Key] || unsettled[commit.WriteOf(object.Key)] || time.Since(object.Modified) < age {
			continue
		}
		if err := h.Store.Delete(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}

// knownFiles are those of every snapshot that is not cleaned yet, and the statistics of engines.
func (h *historian) knownFiles(ctx context.Context, head *catalog.Table) (map[string]bool, error) {
	done, err := readCleaned(ctx, head)
	if err != nil {
		return nil, err
	}
	known, err := h.spared(ctx, head, done.Sequence)
	if err != nil {
		return nil, err
	}
	add := func(url string) {
		if key, err := head.Key(url); err == nil {
			known[key] = true
		}
	}
	for _, each := range head.Statistics {
		add(each.Path)
	}
	for _, each := range head.PartitionStatistics {
		add(each.Path)
	}
	return known, addHistory(ctx, head, done.Sequence, known)
}
