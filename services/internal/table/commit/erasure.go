package commit

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Erasing is what the two commits of an erasure add to a change. Package erasure says what they do.
type Erasing struct {
	// Searched is, for an Erasure, the last sequence number of the version whose files were searched.
	Searched int64
	// Relist returns, for a Relisting, the newest version with the history that the commit is to follow. It is called
	// for each attempt.
	Relist func(ctx context.Context, head *catalog.Table) (*catalog.Table, error)
	// RejectsGone is, for a Relisting, by how much the table's count of rejects falls.
	RejectsGone int64
}

// OnlyAppendedSince reports whether main has had nothing but lakemill's plain appends after a sequence number.
func OnlyAppendedSince(head *catalog.Table, sequence int64) bool {
	var appends int64
	for _, snapshot := range head.Snapshots {
		if snapshot.Sequence <= sequence {
			continue
		}
		summary := snapshot.Summary()
		isOwn := summary[SummaryOrigin] != "" && summary[SummaryOutside] == ""
		if isOwn && summary["operation"] == Append && summary.Int("added-delete-files") == 0 {
			appends++
		}
	}
	return appends == head.LastSequence-sequence
}

// checkSearched refuses an Erasure if another commit may have moved its rows to other files, or deleted some by position.
func checkSearched(head *catalog.Table, _ State, c *Change) error {
	if !OnlyAppendedSince(head, c.Searched) {
		return stale("its files changed during an erasure")
	}
	return nil
}

// relisted returns the version that a change's snapshot builds on.
func (c *Change) relisted(ctx context.Context, head *catalog.Table) (*catalog.Table, error) {
	if c.Relist == nil {
		return head, nil
	}
	return c.Relist(ctx, head)
}

// dropRelisted takes every snapshot but the new one out of a REST catalog's metadata, since the protocol cannot change
// a snapshot. Relist has archived them.
func (c *Change) dropRelisted(head *catalog.Table, next *catalog.Metadata) {
	if c.Relist == nil || !head.Outside {
		return
	}
	gone := map[int64]bool{}
	for _, snapshot := range head.Snapshots {
		gone[snapshot.ID] = true
	}
	next.DropSnapshots(gone)
}

// FenceAll makes a change raise the epoch of every owner that has a write under way, and that of maintenance.
func (c *Committer) FenceAll(ctx context.Context, head *catalog.Table, change *Change) error {
	state, err := StateOf(head)
	if err != nil {
		return err
	}
	unsettled, err := c.Unsettled(ctx, head)
	if err != nil {
		return err
	}
	change.epochs = map[string]int64{OwnerMaintenance: state.Epochs[OwnerMaintenance] + 1}
	for _, span := range unsettled.spans {
		change.epochs[span.owner] = state.Epochs[span.owner] + 1
	}
	return nil
}

// Unfenced leaves out the writes that can no longer commit to a table with a state.
func (u Unsettled) Unfenced(state State) Unsettled {
	isFenced := func(span writeSpan) bool { return span.epoch < state.Epochs[span.owner] }
	return Unsettled{spans: slices.DeleteFunc(slices.Clone(u.spans), isFenced)}
}

// AwaitFencedRewrites waits until no fenced write of maintenance shows signs of life, or the patience is over. Such a
// write cannot commit, but it can still store files. It reports whether none is left.
func (c *Committer) AwaitFencedRewrites(ctx context.Context, state State, policy Policy, patience time.Duration) (bool, error) {
	const pollInterval = 100 * time.Millisecond
	giveUp := time.Now().Add(patience)
	for {
		markers, err := c.Store.List(ctx, markerFolder(c.Table)+OwnerMaintenance+"-")
		if err != nil {
			return false, err
		}
		alive := false
		for _, marker := range markers {
			w, ok := parseWrite(marker.Key)
			beats := time.Since(marker.Modified) <= policy.Heartbeat*time.Duration(policy.Misses)
			alive = alive || ok && beats && w.Epoch < state.Epochs[w.Owner]
		}
		if !alive || time.Now().After(giveUp) {
			return !alive, nil
		}
		if !notify.Sleep(ctx, pollInterval) {
			return false, ctx.Err()
		}
	}
}

// MetadataPrefix starts the keys of further manifests and manifest lists of the write, below the table's folder.
func (w *Write) MetadataPrefix() string { return "metadata/" + w.Name() }

// pendingErasureFolder has a record for each table whose erasure has not finished.
const pendingErasureFolder = "_lakemill/erasing/"

// PendingErasureKey names that record, which has keys of the table.
func PendingErasureKey(table events.Table) string {
	return pendingErasureFolder + string(table) + ".json"
}

// PendingErasures returns the tables whose erasure is under way, or was cut off.
func PendingErasures(ctx context.Context, files store.Reader) (tables []events.Table, err error) {
	records, err := files.List(ctx, pendingErasureFolder)
	for _, record := range records {
		if name, ok := strings.CutSuffix(path.Base(record.Key), ".json"); ok {
			tables = append(tables, events.Table(name))
		}
	}
	return tables, err
}
