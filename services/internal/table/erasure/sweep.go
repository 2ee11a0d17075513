package erasure

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/staging"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// rewritePatience is how long Sweep waits for a compaction that began before the erasure to give up.
const rewritePatience = 30 * time.Second

// Swept is what Sweep has done, and what it has had to leave.
type Swept struct {
	Deleted int64
	// OfEngines counts the files that no snapshot has, and that may belong to a write which an engine has yet to commit.
	OfEngines int64
	// OfDropped counts the files of an earlier table of the name, which was dropped with no purge.
	OfDropped int64
	// RewriteUnderWay is set if a compaction from before the erasure may still store files.
	RewriteUnderWay bool
}

// Sweep deletes, at any age, the files in the table's folder that nothing names and no commit can come to name.
// replaced are the keys that History.Replacing was told, in this run or in one that crashed.
//
// As in orphan removal, the order makes it safe: list the files, then the markers, then load the table.
func (e *Eraser) Sweep(ctx context.Context, replaced []string) (swept Swept, err error) {
	committer := e.Committer
	state, err := commit.StateOf(committer.Head())
	if err != nil {
		return swept, err
	}
	ended, err := committer.AwaitFencedRewrites(ctx, state, e.Policy, rewritePatience)
	if err != nil {
		return swept, err
	}
	swept.RewriteUnderWay = !ended

	objects, err := committer.Store.List(ctx, catalog.Folder(committer.Table))
	if err != nil {
		return swept, err
	}
	unsettled, err := committer.Unsettled(ctx, committer.Head())
	if err != nil {
		return swept, err
	}
	unsettled = unsettled.Unfenced(state)
	head, err := committer.Load(ctx)
	if err != nil {
		return swept, err
	}
	if head.UUID != e.survey.table.UUID {
		return swept, errDropped(head)
	}
	named, err := namedKeys(ctx, head)
	if err != nil {
		return swept, err
	}
	droppedAt, err := file.LastDropped(ctx, head)
	if err != nil {
		return swept, err
	}

	slices.Sort(replaced)
	var strays []string
	for _, object := range objects {
		_, wasReplaced := slices.BinarySearch(replaced, object.Key)
		switch {
		case named[object.Key], unsettled.Has(object.Key), isKeptByName(head, object.Key):
		case wasReplaced:
			strays = append(strays, object.Key)
		case !object.Modified.After(droppedAt) && !e.wasSurveyed(head, object.Key):
			swept.OfDropped++
		case commit.WriteOf(object.Key) != "":
			strays = append(strays, object.Key)
		default:
			swept.OfEngines++
		}
	}
	swept.Deleted = int64(len(strays))
	return swept, deleteAll(ctx, committer.Store, strays)
}

// wasSurveyed reports whether a key is that of a file which the table had before the erasure.
func (e *Eraser) wasSurveyed(head *catalog.Table, key string) bool {
	url := head.URL(key)
	_, isFile := e.survey.rows[url]
	return isFile || e.survey.lists[url] || e.survey.manifestPaths[url]
}

// isKeptByName reports whether a file is a metadata version, partition statistics or part of a version of the view.
// Those are written with no marker, and DeleteVersions has its own rules for them.
func isKeptByName(head *catalog.Table, key string) bool {
	isCatalogs := head.Outside && strings.Contains(key, "metadata.json")
	isOwn := strings.HasPrefix(key, view.Folder(head)) || strings.HasPrefix(key, partitionstats.KeyPrefix(head.Name))
	return isCatalogs || isOwn || file.IsVersionFile(head.Name, key)
}

// namedKeys returns the keys of all that the kept snapshots, the stored versions of the view and a staged copy name.
func namedKeys(ctx context.Context, head *catalog.Table) (map[string]bool, error) {
	kept := newSurvey()
	if err := kept.extend(ctx, head); err != nil {
		return nil, err
	}
	versions, err := view.List(ctx, head)
	if err != nil {
		return nil, err
	}
	for _, version := range versions {
		snapshot, err := version.Snapshot(ctx, head)
		if snapshot != nil {
			err = kept.addView(ctx, snapshot, head.Columns())
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}

	staged, err := staging.Load(ctx, head)
	if err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for _, key := range staged.Keys() {
		named[key] = true
	}
	add := func(url string) {
		if key, err := head.Key(url); err == nil {
			named[key] = true
		}
	}
	for url := range kept.lists {
		add(url)
	}
	for url := range kept.manifestPaths {
		add(url)
	}
	for _, statistics := range head.Statistics {
		add(statistics.Path)
	}
	for _, statistics := range head.PartitionStatistics {
		add(statistics.Path)
	}
	// What a commit has removed is needed for as long as the commit's changes can be read.
	err = kept.eachEntry(ctx, 0, func(_ listedManifest, entry iceberg.ManifestEntry) error {
		add(entry.DataFile().FilePath())
		return nil
	})
	if err != nil {
		return nil, err
	}
	return named, checkRefsWhole(ctx, head)
}

// checkRefsWhole fails if a branch or a tag lacks a manifest. A survey takes that for expiry, and its files would go.
func checkRefsWhole(ctx context.Context, head *catalog.Table) error {
	for _, ref := range head.Refs {
		manifests, err := head.Manifests(ctx, head.Snapshot(ref.SnapshotID))
		if err != nil {
			return err
		}
		if err := head.EntriesOfAll(ctx, manifests, func(iceberg.ManifestEntry) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

func deleteAll(ctx context.Context, files store.Store, keys []string) error {
	deletes, ctx := newWorkers(ctx, requestsAtOnce)
	for _, key := range keys {
		deletes.start(func() error { return files.Delete(ctx, key) })
	}
	return deletes.wait()
}
