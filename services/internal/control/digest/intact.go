package digest

import (
	"context"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
)

// trustedFor is how long a metadata file counts as intact after it was written or checked.
const trustedFor = time.Minute

// MetadataChecks keeps a table whose metadata file is damaged or gone from passing as quiet, at the cost of one
// request for each table in trustedFor. The zero value is ready, and is safe for concurrent use.
type MetadataChecks struct {
	mu sync.Mutex
	// passed has when each table's file was last found intact.
	passed map[events.Table]time.Time
}

// isIntact reports whether the store still has the very file that a version was read from.
func (c *MetadataChecks) isIntact(ctx context.Context, head *catalog.Table, now time.Time) bool {
	c.mu.Lock()
	passed := c.passed[head.Name]
	c.mu.Unlock()
	written := time.UnixMilli(head.LastUpdatedMS)
	if now.Sub(written) < trustedFor || now.Sub(passed) < trustedFor {
		return true
	}

	object, err := head.Files().Stat(ctx, file.VersionKey(head.Name, head.Version))
	if err != nil || object.Tag != head.Tag {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.passed == nil {
		c.passed = map[events.Table]time.Time{}
	}
	c.passed[head.Name] = now
	return true
}
