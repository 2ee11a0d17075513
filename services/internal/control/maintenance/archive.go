package maintenance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// historian is the loop that archives snapshots and cleans files.
type historian struct {
	*Maintainer
	// lookedAt is when age was last acted on, and sweptAt when orphans were last looked for.
	lookedAt, sweptAt time.Time
	forks             forks
}

func (h *historian) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	u := s.Maintenance
	if !h.archives(s) && !h.cleans(s) {
		return checkInterval, errNotNow
	}
	// Age is acted on in batches. A writer knows its own head, and so can tell that nothing is urgent.
	pause := min(max(min(u.KeepDuration, s.RejectsKeep)/4, 500*time.Millisecond), checkInterval)
	wait := pause - time.Since(h.lookedAt)
	if known := h.committer.Head(); wait > 0 && (!h.archives(s) || h.side == Inline && known != nil && len(known.Snapshots) < u.MaxSnapshots) {
		return wait, errNotNow
	}
	head, err := h.load(ctx)
	if err != nil {
		return pause, err
	}
	if wait > 0 && len(head.Snapshots) < u.MaxSnapshots {
		return wait, errNotNow
	}
	if h.archives(s) {
		if head, err = h.archive(ctx, head, s); err != nil {
			return pause, fault.At("archive", err)
		}
	}
	if wait > 0 {
		return wait, nil
	}
	h.lookedAt = time.Now()
	if !h.cleans(s) || !head.GC() {
		return pause, nil
	}
	err = errors.Join(h.clean(ctx, head, u, time.Now()), rejects.Expire(ctx, h.committer, s.RejectsKeep))
	if len(s.RecordKey) > 0 {
		// `scan --added` needs a commit's deleted keys for as long as its rows.
		err = errors.Join(err, tombstones.Expire(ctx, h.Store, head, max(s.DeleteKeep, u.KeepDuration+u.CleanGrace)))
	}
	if u.CleanOrphans && err == nil && time.Since(h.sweptAt) >= min(u.OrphanAge/2, 24*time.Hour) {
		if err = h.sweep(ctx, u.OrphanAge); err == nil {
			h.sweptAt = time.Now()
		}
	}
	return pause, fault.At("clean", err)
}

// toArchive chooses the snapshots that leave the metadata. When there are too many it takes a quarter
// more than it must, so that most commits are followed by no archiving at all.
func toArchive(m *catalog.Metadata, u settings.Maintenance, announced int64, now time.Time) []*catalog.Snapshot {
	kept := map[int64]bool{m.CurrentSnapshotID: true}
	for _, ref := range m.Refs {
		kept[ref.SnapshotID] = true
	}
	surplus := 0
	if len(m.Snapshots) >= u.MaxSnapshots {
		surplus = len(m.Snapshots) - u.MaxSnapshots + u.MaxSnapshots/4
	}
	var leaving []*catalog.Snapshot
	for _, snapshot := range m.Snapshots[:max(len(m.Snapshots)-u.KeepCount, 0)] {
		if !kept[snapshot.ID] && snapshot.Sequence <= announced && (len(leaving) < surplus || now.Sub(snapshot.Time()) >= u.KeepDuration) {
			leaving = append(leaving, snapshot)
		}
	}
	return leaving
}

func (h *historian) archive(ctx context.Context, head *catalog.Table, s *settings.Table) (*catalog.Table, error) {
	announced := h.announcer.PublishedThrough(head)
	leaving := toArchive(head.Metadata, s.Maintenance, announced, time.Now())
	if len(leaving) == 0 {
		return head, nil
	}
	if err := head.Archive(ctx, h.Store, leaving); err != nil {
		return nil, err
	}
	return h.committer.Amend(ctx, h.Locks.Policy(s).Lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		gone := map[int64]bool{}
		for _, snapshot := range leaving {
			gone[snapshot.ID] = true
		}
		// Someone may have tagged one meanwhile.
		for _, ref := range next.Refs {
			delete(gone, ref.SnapshotID)
		}
		state, err := commit.StateOf(newest)
		if err != nil || newest.UUID != head.UUID {
			return false, err
		}
		changed := next.DropSnapshots(gone)
		if dropSchemas(next); newest.Outside {
			// There the state changes only together with a snapshot, and the next commit stores as much.
			return changed, nil
		}
		state.Announced = max(state.Announced, announced)
		return changed, state.Store(next)
	})
}

// dropSchemas drops those that no snapshot needs.
func dropSchemas(m *catalog.Metadata) {
	used := map[int]bool{m.CurrentSchemaID: true}
	for _, snapshot := range m.Snapshots {
		used[snapshot.SchemaID] = true
	}
	m.Schemas = slices.DeleteFunc(m.Schemas, func(s *catalog.Schema) bool { return !used[s.ID] })
}
