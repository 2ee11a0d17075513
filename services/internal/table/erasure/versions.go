package erasure

import (
	"context"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// DeleteVersions deletes what tells of the history as it was before EraseHistory: the earlier versions of the metadata
// and of the view, partition statistics, and the partitions that an engine's archived commits name. It comes before Sweep,
// which spares the files of every version of the view.
func (e *Eraser) DeleteVersions(ctx context.Context) error {
	relisted := e.relisted
	files := e.Committer.Store
	if err := e.deleteMetadataVersions(ctx, relisted); err != nil {
		return err
	}
	if err := relisted.RemoveArchivedPartitionValues(ctx, files); err != nil {
		return err
	}

	pointer, err := view.PointerOf(relisted)
	if err != nil {
		return err
	}
	versions, err := view.List(ctx, relisted)
	if err != nil {
		return err
	}
	var keys []string
	for _, version := range versions {
		if version.Precedes(pointer) {
			keys = append(keys, version.Keys...)
		}
	}

	prefix := partitionstats.KeyPrefix(relisted.Name)
	statistics, err := files.List(ctx, prefix)
	if err != nil {
		return err
	}
	for _, object := range statistics {
		number, _, _ := strings.Cut(strings.TrimPrefix(object.Key, prefix), "-")
		if sequence, err := strconv.ParseInt(number, 10, 64); err == nil && sequence < relisted.LastSequence {
			keys = append(keys, object.Key)
		}
	}
	return deleteAll(ctx, files, keys)
}

// deleteMetadataVersions deletes those before a version. The catalog needs its last two, so it first commits a further one.
func (e *Eraser) deleteMetadataVersions(ctx context.Context, relisted *catalog.Table) error {
	if relisted.Outside {
		return nil
	}
	_, err := e.Committer.Amend(ctx, e.Policy.Lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		if newest.UUID != relisted.UUID {
			return false, errDropped(newest)
		}
		next.MetadataLog = nil
		return true, nil
	})
	if err != nil {
		return err
	}
	if err := e.Committer.WriteHint(ctx); err != nil {
		return err
	}

	versions, err := file.Versions(ctx, e.Committer.Store, relisted.Name)
	// The oldest goes first, which the catalog relies on.
	for i := 0; err == nil && i < len(versions) && versions[i] < relisted.Version; i++ {
		err = e.Committer.Store.Delete(ctx, file.VersionKey(relisted.Name, versions[i]))
	}
	return err
}
