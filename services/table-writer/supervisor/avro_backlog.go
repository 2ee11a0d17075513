package supervisor

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// avroBacklog is some live Avro data files.
type avroBacklog struct{ files, bytes int64 }

// avroCounter counts the Avro backlog of tables, in rounds. It forgets a table that a whole round has left out.
type avroCounter struct {
	// previous and current have the backlog of each manifest, for the tables of the last round and of this one.
	previous map[events.Table]*catalog.ManifestCache[avroBacklog]
	current  map[events.Table]*catalog.ManifestCache[avroBacklog]
}

func (c *avroCounter) beginRound() {
	c.previous = c.current
	c.current = map[events.Table]*catalog.ManifestCache[avroBacklog]{}
}

func (c *avroCounter) count(ctx context.Context, head *catalog.Table) (avroBacklog, error) {
	cache := c.previous[head.Name]
	if cache == nil {
		cache = catalog.NewManifestCache[avroBacklog](1)
	}
	c.current[head.Name] = cache

	byManifest, err := cache.Fold(ctx, head, addIfAvroData)
	if err != nil {
		return avroBacklog{}, err
	}
	var total avroBacklog
	for _, backlog := range byManifest {
		total.files += backlog.files
		total.bytes += backlog.bytes
	}
	return total, nil
}

func addIfAvroData(backlog avroBacklog, file catalog.File) (avroBacklog, error) {
	if file.ContentType() == iceberg.EntryContentData && file.FileFormat() == iceberg.AvroFile {
		backlog.files++
		backlog.bytes += file.FileSizeBytes()
	}
	return backlog, nil
}
