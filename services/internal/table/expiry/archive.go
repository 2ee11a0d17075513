package expiry

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Archiver moves old snapshots out of a table's metadata and into its archive, which keeps the metadata small.
type Archiver struct {
	Committer *commit.Committer
	Lock      commit.Lock
	Retention Retention
}

// Archive archives the snapshots of head that are due, and returns the version after that. Only snapshots up to the
// sequence number announced may go.
func (a Archiver) Archive(ctx context.Context, head *catalog.Table, announced int64) (*catalog.Table, error) {
	head, err := a.removeExpiredRefs(ctx, head)
	if err != nil {
		return nil, err
	}
	leaving := toArchive(head.Metadata, a.Retention, announced, time.Now())
	if len(leaving) == 0 {
		return head, nil
	}
	// The archive has the snapshots before they leave the metadata, so the history never has a gap.
	if err := head.Archive(ctx, a.Committer.Store, leaving); err != nil {
		return nil, err
	}

	return a.Committer.Amend(ctx, a.Lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		state, err := commit.StateOf(newest)
		if err != nil || newest.UUID != head.UUID {
			return false, err
		}
		changed := dropUnlessNamed(next, leaving)
		dropUnusedSchemas(next)
		if newest.Outside {
			// In a REST catalog the state changes only together with a snapshot. The next commit stores what is announced.
			return changed, nil
		}
		state.Announced = max(state.Announced, announced)
		return changed, state.Store(next)
	})
}

// removeExpiredRefs removes the branches and tags that have outlived their max-ref-age-ms. In a REST catalog it
// leaves that to the engines.
func (a Archiver) removeExpiredRefs(ctx context.Context, head *catalog.Table) (*catalog.Table, error) {
	if head.Outside || len(expiredRefs(head.Metadata, time.Now())) == 0 {
		return head, nil
	}
	return a.Committer.Amend(ctx, a.Lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		if newest.UUID != head.UUID {
			return false, fmt.Errorf("%w: it was dropped and made again", commit.ErrStale)
		}
		expired := expiredRefs(next, time.Now())
		for _, name := range expired {
			delete(next.Refs, name)
		}
		return len(expired) > 0, nil
	})
}

// toArchive chooses the snapshots that leave the metadata. When there are too many it takes a quarter
// more than it must, so that most commits are followed by no archiving at all.
func toArchive(m *catalog.Metadata, r Retention, announced int64, now time.Time) []*catalog.Snapshot {
	kept := keptByRefs(m, now)
	surplus := 0
	if len(m.Snapshots) >= r.MaxSnapshots {
		surplus = len(m.Snapshots) - r.MaxSnapshots + r.MaxSnapshots/4
	}

	var leaving []*catalog.Snapshot
	for _, snapshot := range m.Snapshots[:max(len(m.Snapshots)-r.KeepCount, 0)] {
		if kept[snapshot.ID] || snapshot.Sequence > announced {
			continue
		}
		if len(leaving) < surplus || now.Sub(snapshot.Time()) >= archiveAge(m, r) {
			leaving = append(leaving, snapshot)
		}
	}
	return leaving
}

// dropUnlessNamed drops the snapshots, but for any that a ref has come to keep meanwhile. It reports whether any went.
func dropUnlessNamed(m *catalog.Metadata, snapshots []*catalog.Snapshot) bool {
	gone := map[int64]bool{}
	for _, snapshot := range snapshots {
		gone[snapshot.ID] = true
	}
	for id := range keptByRefs(m, time.Now()) {
		delete(gone, id)
	}
	return m.DropSnapshots(gone)
}

func dropUnusedSchemas(m *catalog.Metadata) {
	used := map[int]bool{m.CurrentSchemaID: true}
	for _, snapshot := range m.Snapshots {
		used[snapshot.SchemaID] = true
	}
	m.Schemas = slices.DeleteFunc(m.Schemas, func(s *catalog.Schema) bool { return !used[s.ID] })
}
