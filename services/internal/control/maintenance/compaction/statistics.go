package compaction

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// statisticsShowNothingDue reports whether the table has partition statistics, and they rule out any rewrite and
// any move of its view.
func statisticsShowNothingDue(ctx context.Context, head *catalog.Table, s *settings.Table, occasion Occasion) (bool, error) {
	partitions, err := partitionstats.FromStatistics(ctx, head)
	if partitions == nil || err != nil {
		return false, err
	}
	for _, p := range partitions {
		if mayBeDue(p, s, occasion) {
			return false, nil
		}
	}
	viewMayMove := viewLags(head, s) && !view.LeavesOutSome(partitions)
	return !viewMayMove, nil
}

// SummaryShowsNothingDue reports whether a periodic Compact is sure to have nothing to write, by the totals in the
// summary of the table's current snapshot. It makes no request.
func SummaryShowsNothingDue(head *catalog.Table, s *settings.Table) bool {
	summary := head.Current().Summary()
	totals, stated := summary.Totals()
	// An engine may state any totals.
	isOwn := summary[commit.SummaryOrigin] != "" && summary[commit.SummaryOutside] == ""
	state, err := commit.StateOf(head)
	if !stated || !isOwn || err != nil || s.Metadata && partitionstats.Kept(head) {
		return false
	}
	// No partition is worse off than one that has all the files, each of them tiny and Avro.
	worst := &partitionstats.Partition{
		Files: totals.DataFiles, AvroFiles: totals.DataFiles, Bytes: totals.Bytes, EqualityFiles: totals.DeleteFiles,
	}
	return !mayBeDue(worst, s, periodicOccasion(head, state)) && !viewMayMoveAsItIs(head, s)
}

// writeStatistics gives the current snapshot its partition statistics, in place of any older ones.
func (r *run) writeStatistics(ctx context.Context) error {
	head := r.Committer.Head()
	current := head.Current()
	if !r.settings.Metadata || r.statisticsRefused || current == nil || !partitionstats.Kept(head) {
		return nil
	}
	if slices.ContainsFunc(head.PartitionStatistics, func(p catalog.PartitionStatistics) bool { return p.SnapshotID == current.ID }) {
		return nil
	}

	files, err := r.liveFiles(ctx, head)
	if err != nil {
		return err
	}
	data, err := partitionstats.Of(head, files).Encode(head)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s%d-%s.parquet", partitionstats.KeyPrefix(head.Name), current.Sequence, rand.Text()[:8])
	if err := r.Store.Put(ctx, key, store.Bytes(data)); err != nil {
		return err
	}

	erasedMeanwhile := false
	entry := catalog.PartitionStatistics{SnapshotID: current.ID, Path: head.URL(key), Bytes: int64(len(data))}
	_, err = r.Committer.Amend(ctx, r.policy.Lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		next.PartitionStatistics = []catalog.PartitionStatistics{entry}
		erasedMeanwhile = !catalog.SameLists(head, newest)
		return !erasedMeanwhile && newest.Snapshot(current.ID) != nil && !slices.Contains(newest.PartitionStatistics, entry), nil
	})
	if erasedMeanwhile && err == nil {
		// The file may name a partition that was erased.
		return r.Store.Delete(ctx, key)
	}
	if errors.Is(err, catalog.ErrRefused) && fault.ClassOf(err) != fault.Unknown {
		r.statisticsRefused = true
		r.Log.Info("the catalog takes no partition statistics, so plans read the manifests", "table", head.Name, "error", err)
		return r.Store.Delete(ctx, key)
	}
	return err
}
