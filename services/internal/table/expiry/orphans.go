package expiry

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/table/staging"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// RemoveOrphans deletes the files under the table's folder that nothing knows, and that have at least a given age.
//
// The order makes it safe at any age. A file that was listed, and whose write was settled after
// that, has committed or never will; and the table is loaded after both.
func (c *Cleaner) RemoveOrphans(ctx context.Context, age time.Duration) error {
	objects, err := c.Committer.Store.List(ctx, catalog.Folder(c.Committer.Table))
	if err != nil {
		return err
	}
	unsettled, err := c.Committer.Unsettled(ctx, c.Committer.Head())
	if err != nil {
		return err
	}
	head, err := c.Committer.Load(ctx)
	if err != nil || !head.Exists() {
		return err
	}
	known, err := c.knownFiles(ctx, head)
	if err != nil {
		return err
	}

	for _, object := range objects {
		inUse := known[object.Key] || unsettled.Has(object.Key)
		if inUse || neverOrphan(head, object.Key) || time.Since(object.Modified) < age {
			continue
		}
		if err := c.Committer.Store.Delete(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}

// neverOrphan reports whether a file is of a kind that orphan removal leaves alone. Metadata versions, partition
// statistics and the versions of the view are written without a marker, and DeleteExpired has its own rules for them.
// The metadata files of a REST catalog are that catalog's business.
func neverOrphan(head *catalog.Table, key string) bool {
	if head.Outside && strings.Contains(key, "metadata.json") {
		return true
	}
	if strings.HasPrefix(key, view.Folder(head)) {
		return true
	}
	return file.IsVersionFile(head.Name, key) || strings.HasPrefix(key, partitionstats.KeyPrefix(head.Name))
}

// knownFiles returns the keys of the files of every snapshot that is not cleaned yet, of the view, of a staged
// copy, and of the statistics that head names.
func (c *Cleaner) knownFiles(ctx context.Context, head *catalog.Table) (map[string]bool, error) {
	done, err := readProgress(ctx, head)
	if err != nil {
		return nil, err
	}
	retained, err := c.retainedFiles(ctx, head, done.Sequence, pinnedSnapshots(head.Metadata, time.Now()))
	if err != nil {
		return nil, err
	}

	known := fileSet{table: head, keys: retained}
	for _, statistics := range head.Statistics {
		known.add(statistics.Path)
	}
	for _, statistics := range head.PartitionStatistics {
		known.add(statistics.Path)
	}
	if err := known.addHistory(ctx, done.Sequence); err != nil {
		return nil, err
	}

	staged, err := staging.Load(ctx, head)
	if err != nil {
		return nil, err
	}
	for _, key := range staged.Keys() {
		known.keys[key] = true
	}
	viewed := newViewedFiles(head)
	err = viewed.readAll(ctx)
	maps.Copy(known.keys, viewed.keys)
	return known.keys, err
}
