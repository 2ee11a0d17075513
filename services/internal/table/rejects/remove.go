package rejects

import (
	"context"
	"errors"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// EachStored calls each with every reject file under a table's name, whether or not it counts: also one that was
// replayed, or that a failed write or an earlier table of the name has left.
func EachStored(ctx context.Context, files store.Reader, table events.Table, each func(key string, file File) error) error {
	objects, err := files.List(ctx, commit.RejectFolder(table))
	if err != nil {
		return err
	}
	for _, object := range objects {
		if !strings.HasSuffix(object.Key, "rejects.json") {
			continue
		}
		data, _, err := files.Get(ctx, object.Key)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if err := each(object.Key, File{url: files.URL(object.Key), data: data}); err != nil {
			return err
		}
	}
	return nil
}

// Replace stores a reject file again with some of its rejects, or with none. Its age counts from then.
func Replace(ctx context.Context, files store.Store, key string, staying []Reject) error {
	data, err := encodeFile(append([]Reject{}, staying...))
	if err != nil {
		return err
	}
	return files.Put(ctx, key, store.Bytes(data))
}

// Count reads how many rejects a version of a table has that are neither replayed nor expired.
func Count(ctx context.Context, table *catalog.Table) (count int64, err error) {
	err = List(ctx, table, func(Reject) error {
		count++
		return nil
	})
	return count, err
}
