package supervisor

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// avroBacklog is some live Avro data files.
type avroBacklog struct{ files, bytes int64 }

// avroCounter counts the Avro backlog of tables. It reads a manifest only if the round before did not have it.
type avroCounter struct {
	// previous and current have the backlog of each manifest of the last round and of this one, by its path.
	previous map[string]avroBacklog
	current  map[string]avroBacklog
}

func (c *avroCounter) beginRound() {
	c.previous = c.current
	c.current = map[string]avroBacklog{}
}

func (c *avroCounter) count(ctx context.Context, head *catalog.Table) (total avroBacklog, err error) {
	manifests, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return total, err
	}
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentData {
			continue
		}
		backlog, known := c.previous[manifest.FilePath()]
		if !known {
			backlog, err = countManifest(ctx, head, manifest)
			if err != nil {
				return total, err
			}
		}
		c.current[manifest.FilePath()] = backlog
		total.files += backlog.files
		total.bytes += backlog.bytes
	}
	return total, nil
}

func countManifest(ctx context.Context, head *catalog.Table, manifest iceberg.ManifestFile) (backlog avroBacklog, err error) {
	err = head.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
		file := entry.DataFile()
		if entry.Status() != iceberg.EntryStatusDELETED && file.FileFormat() == iceberg.AvroFile {
			backlog.files++
			backlog.bytes += file.FileSizeBytes()
		}
		return nil
	})
	return backlog, err
}
