package maintenance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func statisticsPrefix(table events.Table) string {
	return catalog.Folder(table) + "metadata/partition-stats-"
}

// keepStatistics gives the current snapshot its partition statistics, in place of any older ones.
func (c *compactor) keepStatistics(ctx context.Context, s *settings.Table, policy commit.Policy) error {
	head := c.committer.Head()
	current := head.Current()
	if !s.Metadata || c.noStatistics || current == nil || !partitionstats.Kept(head) ||
		slices.ContainsFunc(head.PartitionStatistics, func(p catalog.PartitionStatistics) bool { return p.SnapshotID == current.ID }) {
		return nil
	}
	files, err := c.inventory.files(ctx, head)
	if err != nil {
		return err
	}
	data, err := partitionstats.Of(head, files).Encode(head)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s%d-%s.parquet", statisticsPrefix(c.table), current.Sequence, rand.Text()[:8])
	if err := c.Store.Put(ctx, key, store.Bytes(data)); err != nil {
		return err
	}
	entry := catalog.PartitionStatistics{SnapshotID: current.ID, Path: head.URL(key), Bytes: int64(len(data))}
	_, err = c.committer.Amend(ctx, policy.Lock, func(head *catalog.Table, next *catalog.Metadata) (bool, error) {
		next.PartitionStatistics = []catalog.PartitionStatistics{entry}
		return head.Snapshot(current.ID) != nil && !slices.Contains(head.PartitionStatistics, entry), nil
	})
	if errors.Is(err, catalog.ErrRefused) && fault.ClassOf(err) != fault.Unknown {
		c.noStatistics = true
		c.Log.Info("the catalog takes no partition statistics, so plans read the manifests", "table", c.table, "error", err)
		return c.Store.Delete(ctx, key)
	}
	return err
}
