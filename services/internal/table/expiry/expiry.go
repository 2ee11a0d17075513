// Package expiry ends the life of a table's old snapshots, and removes its orphan files.
//
// A snapshot expires in two steps. The Archiver moves it out of the metadata, and lakemill can still read it there.
// Once its retention is over, the Cleaner deletes the files that no later snapshot has.
package expiry

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

const (
	// keptVersions is how many metadata files stay at any age. The file catalog needs two.
	keptVersions = 10
	// snapshotsPerCall bounds one call of DeleteExpired, so that archiving is not kept waiting.
	snapshotsPerCall = 2000
)

// Retention says how long snapshots stay.
type Retention struct {
	// KeepDuration is how long a snapshot can be read. Its files stay for Grace longer, for queries under way.
	KeepDuration, Grace time.Duration
	// KeepCount snapshots stay in the metadata at any age. With MaxSnapshots of them there, the oldest are archived early.
	KeepCount, MaxSnapshots int
}

// expired reports whether the files that only a snapshot has may go. It is readable for the keep
// duration, and for as long as it was current; after both comes the grace.
func (r Retention) expired(snapshot, next *catalog.Snapshot, now time.Time) bool {
	if isToldByComparing(snapshot, next) {
		// What the next commit did is read from this snapshot's files, so they stay as long as it does.
		snapshot = next
	}
	return now.Sub(snapshot.Time()) >= r.KeepDuration+r.Grace && now.Sub(next.Time()) >= r.Grace
}

// isToldByComparing reports whether the changes of a commit may have to be found by comparing it with the snapshot before.
// An append, a compaction and a keyed batch need no earlier file, unless they change the columns or undo other commits.
func isToldByComparing(before, snapshot *catalog.Snapshot) bool {
	summary := snapshot.Summary()
	edits := summary["operation"] == commit.Overwrite || summary["operation"] == commit.Delete
	listsItsChanges := !edits || commit.MergedBy(summary) != nil
	return !listsItsChanges || needsRemovedFiles(snapshot) || tellsOfUndoing(snapshot) || snapshot.SchemaID != before.SchemaID
}

// needsRemovedFiles is true for a truncate, a `delete` and data expiry, which store no list of the rows that they took out.
func needsRemovedFiles(snapshot *catalog.Snapshot) bool {
	return snapshot.Summary()[commit.SummaryTruncated] != "" || scan.IsRemoval(snapshot)
}

// Cleaner deletes the files of one table that nothing needs any more. Only one goroutine may use it.
type Cleaner struct {
	Committer *commit.Committer
	forks     forks
	behind    bool
}

// Behind reports whether the last DeleteExpired stopped at its bound, so that more may have expired already.
func (c *Cleaner) Behind() bool { return c.behind }

// progress is the stored record of how far cleaning has come. Every step can be done twice, so the record may lag.
type progress struct {
	// Sequence is that of the last snapshot whose own files are gone.
	Sequence int64 `json:"sequence"`
	// Version is the last metadata file that is gone.
	Version int64 `json:"version"`
	viewProgress
}

func progressKey(table *catalog.Table) string { return table.ArchiveFolder() + "cleaned.json" }

func readProgress(ctx context.Context, table *catalog.Table) (progress, error) {
	var done progress
	err := store.ReadRecord(ctx, table.Files(), progressKey(table), &done)
	if errors.Is(err, store.ErrNotFound) {
		return done, nil
	}
	return done, err
}

// CleanedThrough is a sequence number up to which only the snapshots that the table's metadata holds have their files.
func CleanedThrough(ctx context.Context, table *catalog.Table) (int64, error) {
	done, err := readProgress(ctx, table)
	return done.Sequence, err
}

func (c *Cleaner) saveProgress(ctx context.Context, table *catalog.Table, done progress) error {
	data, err := store.EncodeRecord(done)
	if err != nil {
		return err
	}
	return c.Committer.Store.Put(ctx, progressKey(table), store.Bytes(data))
}

// DeleteExpired deletes the files of the expired snapshots, their metadata files and partition statistics, and the
// versions of the table's view that have no readers any more.
func (c *Cleaner) DeleteExpired(ctx context.Context, head *catalog.Table, retention Retention, now time.Time) error {
	before, err := readProgress(ctx, head)
	if err != nil {
		return err
	}
	done := before
	var viewsErr error
	done.viewProgress, viewsErr = c.deleteViews(ctx, head, before.viewProgress, retention.Grace, now)
	changed := done.Generation != before.Generation || len(done.Spared) != len(before.Spared)

	// Only a longer age of main's counts for files, since subscribers are promised the keep duration.
	retention.KeepDuration = max(retention.KeepDuration, archiveAge(head.Metadata, retention))
	s := &sweep{Cleaner: c, head: head, retention: retention, now: now, viewed: newViewedFiles(head)}
	reached, err := s.cleanSnapshots(ctx, done.Sequence)
	c.behind = reached.sequence >= done.Sequence+snapshotsPerCall || s.atRewind
	done.Spared = slices.Compact(slices.Sorted(slices.Values(slices.Concat(done.Spared, s.spared))))
	done.Sequence = reached.sequence
	cameFurther := done.Sequence != before.Sequence
	if !changed && !cameFurther {
		return errors.Join(viewsErr, err)
	}
	if cameFurther && err == nil && !head.Outside {
		done.Version, err = c.deleteVersions(ctx, head.Name, done.Version, min(reached.version, head.Version-keptVersions))
	}

	// What was done before a failure is saved too.
	saveErr := c.saveProgress(ctx, head, done)
	if err := errors.Join(viewsErr, err, saveErr); err != nil || !cameFurther {
		return err
	}
	return c.deleteStatistics(ctx, head, done.Sequence)
}

// cleanedThrough is the last snapshot that was cleaned, and the last metadata version in which it was the newest.
type cleanedThrough struct{ sequence, version int64 }

// sweep is one pass over a table's expired snapshots.
type sweep struct {
	*Cleaner
	head      *catalog.Table
	retention Retention
	now       time.Time
	// retained is nil until the first snapshot is due.
	retained map[string]bool
	viewed   *viewedFiles
	// spared has the keys of the files that would have gone but for the view.
	spared []string
	// atRewind is set if the sweep ends just before a rewind.
	atRewind bool
}

// cleanSnapshots goes through the expired snapshots after a sequence number, in order. What a snapshot has and the next
// one lacks is in no later one, unless the history forks, so few other snapshots need to be read.
// It returns how far it came, also with an error.
func (s *sweep) cleanSnapshots(ctx context.Context, after int64) (cleanedThrough, error) {
	reached := cleanedThrough{sequence: after}
	pinned := pinnedSnapshots(s.head.Metadata, s.now)
	var previous *catalog.Snapshot
	var due []succession
	err := s.head.History(ctx, after, func(next *catalog.Snapshot, _ *catalog.Schema) (more bool, err error) {
		snapshot := previous
		previous = next
		if snapshot == nil {
			return true, nil
		}
		// A pinned snapshot is never archived. It must not hold up those after it, and its files are retained.
		awaitsArchiving := s.head.Snapshot(snapshot.ID) != nil && !pinned[snapshot.ID]
		if awaitsArchiving || !s.retention.expired(snapshot, next, s.now) {
			return false, nil
		}

		due = append(due, succession{snapshot, next})
		// A rewind's files are retained until all before it is cleaned, so what comes after it is for the next sweep.
		s.atRewind = commit.IsRewind(next)
		return !s.atRewind && snapshot.Sequence < after+snapshotsPerCall, nil
	})
	if len(due) == 0 {
		return reached, err
	}
	// What was read before a failure is cleaned too.
	historyErr := err
	granted, err := s.claim(ctx, after, due[len(due)-1].snapshot.Sequence)
	if !granted {
		return reached, err
	}
	s.retained, err = s.retainedFiles(ctx, s.head, after, pinned)
	if err != nil {
		return reached, err
	}
	for _, d := range due {
		if err := s.cleanSnapshot(ctx, d.snapshot, d.next); err != nil {
			return reached, err
		}
		reached = cleanedThrough{sequence: d.snapshot.Sequence, version: d.next.Summary().Int(commit.SummaryVersion) - 1}
	}
	return reached, historyErr
}

// succession is a snapshot, and the one after it in the history.
type succession struct{ snapshot, next *catalog.Snapshot }

// cleanSnapshot deletes the files that a snapshot has and the next one lacks, unless they are retained, are part of
// the view, or lie outside the table's folder.
func (s *sweep) cleanSnapshot(ctx context.Context, snapshot, next *catalog.Snapshot) error {
	var urls []string
	var err error
	switch {
	case follows(next, snapshot):
		urls, err = droppedBy(ctx, s.head, next, snapshot)
	case tellsOfUndoing(next) || tellsOfUndoing(snapshot):
		// The next one is a fork, and so all that it has is retained.
		urls, err = filesOf(ctx, s.head, snapshot)
	}
	if errors.Is(err, store.ErrNotFound) {
		// An earlier call got this far.
		return nil
	}
	if err != nil {
		return err
	}
	if err := s.viewed.readThrough(ctx, snapshot.Sequence); err != nil {
		return err
	}

	for _, url := range urls {
		key, err := s.head.Key(url)
		if err != nil || s.retained[key] || !strings.HasPrefix(path.Clean(key), catalog.Folder(s.head.Name)) {
			continue
		}
		if s.viewed.keys[key] {
			s.spared = append(s.spared, key)
			continue
		}
		if err := s.Committer.Store.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// droppedBy returns the URLs of the files that a parent has and its child lacks, in the order to delete them in.
// The manifest list is last, since it is the way to the rest.
func droppedBy(ctx context.Context, head *catalog.Table, child, parent *catalog.Snapshot) ([]string, error) {
	parentManifests, err := head.Manifests(ctx, parent)
	if err != nil {
		return nil, err
	}
	childManifests, err := head.Manifests(ctx, child)
	if err != nil {
		return nil, err
	}
	removed, err := head.RemovedFiles(ctx, child)
	if err != nil {
		return nil, err
	}

	var urls []string
	for _, f := range removed {
		urls = append(urls, f.FilePath())
	}
	for _, manifest := range parentManifests {
		if !catalog.HasManifest(childManifests, manifest) {
			urls = append(urls, manifest.FilePath())
		}
	}
	return append(urls, parent.ManifestList), nil
}

// deleteVersions deletes the file catalog's metadata files after one version and through another. It goes oldest first,
// which the catalog relies on. It returns the last version that is gone, also with an error.
func (c *Cleaner) deleteVersions(ctx context.Context, table events.Table, gone, through int64) (int64, error) {
	if gone == 0 {
		// A table that was dropped and made again does not start at 1.
		versions, err := file.Versions(ctx, c.Committer.Store, table)
		if err != nil {
			return gone, err
		}
		if len(versions) > 0 {
			gone = versions[0] - 1
		}
	}
	for gone < through {
		if err := c.Committer.Store.Delete(ctx, file.VersionKey(table, gone+1)); err != nil {
			return gone, err
		}
		gone++
	}
	return gone, nil
}

// deleteStatistics deletes the partition statistics of the snapshots through a sequence number, unless head names them.
func (c *Cleaner) deleteStatistics(ctx context.Context, head *catalog.Table, through int64) error {
	prefix := partitionstats.KeyPrefix(head.Name)
	objects, err := c.Committer.Store.List(ctx, prefix)
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, statistics := range head.PartitionStatistics {
		named[path.Base(statistics.Path)] = true
	}

	for _, object := range objects {
		number, _, _ := strings.Cut(strings.TrimPrefix(object.Key, prefix), "-")
		sequence, err := strconv.ParseInt(number, 10, 64)
		if err != nil || sequence > through || named[path.Base(object.Key)] {
			continue
		}
		if err := c.Committer.Store.Delete(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}
