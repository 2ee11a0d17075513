package erasure

import (
	"context"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// relist returns a version of the table as it is once its snapshots and its view have their new manifest lists.
func (r *relister) relist(ctx context.Context, head *catalog.Table) (*catalog.Table, error) {
	if err := CheckRefs(head); err != nil {
		return nil, err
	}
	if err := r.catchUp(ctx, head); err != nil {
		return nil, err
	}
	next := head.Clone()
	r.relisting.Through = head.LastSequence
	if err := r.relisting.Store(next); err != nil {
		return nil, err
	}
	// Statistics name partitions and count values. Compaction writes lakemill's again.
	next.Statistics = nil
	next.PartitionStatistics = nil

	if err := r.relistSnapshots(head, next); err != nil {
		return nil, err
	}
	if err := r.relistView(ctx, head, next); err != nil {
		return nil, err
	}
	if head.Outside {
		// The commit takes the snapshots out of the catalog. lakemill can still read them in its archive.
		if err := head.Archive(ctx, r.Committer.Store, head.Snapshots); err != nil {
			return nil, err
		}
	}
	return head.With(next), r.Replacing(ctx, r.replacedOfEngines(head))
}

// relistSnapshots changes the snapshots in the metadata, and drops those that have expired.
func (r *relister) relistSnapshots(head *catalog.Table, next *catalog.Metadata) error {
	expired := map[int64]bool{}
	for i, snapshot := range next.Snapshots {
		change, kept := r.changes[snapshot.ID]
		if kept {
			next.Snapshots[i] = withList(snapshot, head.URL(r.relisting.ListKey(head, snapshot.ID)), change)
		} else {
			expired[snapshot.ID] = true
		}
	}
	for name, ref := range next.Refs {
		if expired[ref.SnapshotID] {
			return errMissing(head, "a file of "+name)
		}
	}
	next.DropSnapshots(expired)
	return nil
}

// withList returns a snapshot with another manifest list, and with totals that fit it. Some engines count rows by those.
func withList(snapshot *catalog.Snapshot, url string, change catalog.Totals) *catalog.Snapshot {
	fields := snapshot.SnapshotFields
	fields.ManifestList = url
	summary := snapshot.Summary()
	if totals, stated := summary.Totals(); stated {
		totals = totals.Plus(change)
		summary.SetTotals(totals)
		// With delete files, a keyed table's count of rows becomes an upper bound.
		if rows := summary.Int(commit.SummaryLiveRows); rows > totals.Records {
			summary.Add(commit.SummaryLiveRows, totals.Records-rows)
		}
	}
	return catalog.NewSnapshot(fields, summary).WithoutPartitionValues()
}

func (r *relister) relistView(ctx context.Context, head *catalog.Table, next *catalog.Metadata) error {
	current, err := view.Current(ctx, head)
	if current == nil || current.Current() == nil {
		return err
	}
	key := r.nextKey("view")
	change, err := r.writeList(ctx, current.Current(), key)
	if err != nil {
		return err
	}
	if change == nil {
		return errMissing(head, "a file of its view, which `lakemill optimize --full` makes again,")
	}
	return view.Replace(ctx, r.Committer.Store, head, current, withList(current.Current(), head.URL(key), *change), next)
}

// replacedOfEngines returns the keys of what the surveyed snapshots name, and no write of lakemill's has stored, but for
// the data files that stay. Sweep spares those of them that a snapshot still has.
func (r *relister) replacedOfEngines(head *catalog.Table) (keys []string) {
	urls := slices.Concat(
		slices.Collect(maps.Keys(r.survey.lists)), slices.Collect(maps.Keys(r.survey.manifestPaths)),
		slices.Collect(maps.Keys(r.copies)), r.leftOver,
	)
	for _, statistics := range head.Statistics {
		urls = append(urls, statistics.Path)
	}
	for _, statistics := range head.PartitionStatistics {
		urls = append(urls, statistics.Path)
	}
	for _, url := range urls {
		key, err := head.Key(url)
		if err == nil && commit.WriteOf(key) == "" && commit.Inside(head, url) == nil && !isKeptByName(head, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
