package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

const (
	// commitsPerCleaning is how many commits make it worth cleaning before the time for it has come.
	commitsPerCleaning = 100
	// longestRest is the longest that a table goes without cleaning.
	longestRest = 24 * time.Hour
)

// historyLoop archives snapshots, and deletes expired snapshots, rejects, tombstones and orphans.
type historyLoop struct {
	*Maintainer
	cleaner expiry.Cleaner
	// hasBegun is set once a round has asked for news.
	hasBegun bool
	// loaded is the last look that ended well, and expired the last of them that also acted on age. Each may be nil.
	loaded, expired *look
	// expiredAt is when the loop last tried to act on age, and orphansAt when it last looked for orphans.
	expiredAt, orphansAt time.Time
}

func newHistoryLoop(m *Maintainer) *historyLoop {
	return &historyLoop{Maintainer: m, cleaner: expiry.Cleaner{Committer: m.committer}}
}

func retentionOf(s *settings.Table) expiry.Retention {
	m := s.Maintenance
	return expiry.Retention{KeepDuration: m.KeepDuration, Grace: m.CleanGrace, KeepCount: m.KeepCount, MaxSnapshots: m.MaxSnapshots}
}

// round acts on age only now and then, so that each call expires a batch. Between those times it only archives, and
// only if the metadata has too many snapshots.
func (h *historyLoop) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	if !h.archives(s) && !h.cleans(s) || h.awaitsWriter() {
		return checkInterval, errNotNow
	}
	interval := min(max(shortestKeep(s)/4, 500*time.Millisecond), checkInterval)
	wait := interval - time.Since(h.expiredAt)
	early := wait > 0
	if early && (!h.archives(s) || h.knownToHaveRoom(s)) {
		return wait, errNotNow
	}
	if !early {
		wait = interval
	}

	began := time.Now()
	before := h.news(ctx)
	if !h.hasBegun {
		h.hasBegun = true
		h.loaded = h.lookAtBirth(s, before)
		h.expired = h.loaded
	}
	byAge := !early && h.ageIsDue(s, before)
	if !byAge && !h.mayBeCrowded(s, before) {
		return wait, errNotNow
	}
	h.loaded = nil
	if byAge {
		h.expired = nil
	}
	head, err := h.tidy(ctx, s, byAge)
	if head != nil && (err == nil || errors.Is(err, errNotNow)) {
		h.loaded = newLook(began, s, before, head)
		if byAge {
			h.expired = h.loaded
		}
	}
	return wait, err
}

// tidy archives, and with byAge also cleans. It returns the version that it leaves.
func (h *historyLoop) tidy(ctx context.Context, s *settings.Table, byAge bool) (*catalog.Table, error) {
	head, err := h.load(ctx)
	if err != nil {
		return head, err
	}
	if !byAge && hasRoom(head, s) {
		return head, nil
	}
	if h.archives(s) {
		archiver := expiry.Archiver{Committer: h.committer, Lock: h.Locks.Policy(s).Lock, Retention: retentionOf(s)}
		head, err = archiver.Archive(ctx, head, h.outbox.PublishedThrough(head))
		if err != nil {
			return nil, fault.At("archive", err)
		}
	}
	if !byAge {
		return head, nil
	}

	h.expiredAt = time.Now()
	if !h.cleans(s) || !head.GC() {
		return head, nil
	}
	counting, deletes := store.CountDeletes(ctx)
	err = h.clean(counting, head, s)
	if deletes.Load() > 0 {
		h.Log.Info("cleaned expired files", "table", head.Name, "deletes", deletes.Load(), "done", err == nil)
	}
	return head, fault.At("clean", err)
}

func shortestKeep(s *settings.Table) time.Duration {
	return min(s.Maintenance.KeepDuration, s.RejectsKeep)
}

// ageIsDue reports whether to look for what has grown too old.
//
// All that expires was made by a commit, and nothing is to outlive its time by much more than a quarter. So the rest
// between two looks can be a quarter of the shortest retention, or of the time since the last commit.
func (h *historyLoop) ageIsDue(s *settings.Table, now news) bool {
	commits := h.expired.commitsSince(s, now)
	if commits >= commitsPerCleaning || h.cleans(s) && h.cleaner.Behind() {
		return true
	}
	rest := shortestKeep(s) / 4
	if commits == 0 {
		rest = max(rest, h.expired.at.Sub(h.expired.lastCommit)/4)
	}
	if h.cleans(s) && s.Maintenance.CleanOrphans {
		rest = min(rest, s.Maintenance.OrphanAge/2)
	}
	return time.Since(h.expired.at) >= min(rest, longestRest)
}

// mayBeCrowded reports whether the commits since the last look may have filled the metadata.
func (h *historyLoop) mayBeCrowded(s *settings.Table, now news) bool {
	commits := h.loaded.commitsSince(s, now)
	switch {
	case !h.archives(s) || commits == 0:
		return false
	case commits == manyCommits:
		return true
	}
	return int64(h.loaded.snapshots)+commits >= int64(s.Maintenance.MaxSnapshots)
}

// hasRoom reports whether a table's metadata has fewer snapshots than it may.
func hasRoom(head *catalog.Table, s *settings.Table) bool {
	return len(head.Snapshots) < s.Maintenance.MaxSnapshots
}

// knownToHaveRoom is hasRoom with no request at all. Only a writer can tell, since it knows its own commits.
func (h *historyLoop) knownToHaveRoom(s *settings.Table) bool {
	return h.side == Inline && hasRoom(h.committer.Head(), s)
}

// clean deletes each kind of expired file, also if another kind failed. It looks for orphans only if none did.
func (h *historyLoop) clean(ctx context.Context, head *catalog.Table, s *settings.Table) error {
	m := s.Maintenance
	snapshotsErr := h.cleaner.DeleteExpired(ctx, head, retentionOf(s), time.Now())
	rejectsErr := rejects.Expire(ctx, h.committer, s.RejectsKeep)
	var tombstonesErr error
	if len(s.RecordKey) > 0 {
		// `scan --added` needs a commit's tombstones for as long as its rows.
		tombstonesErr = tombstones.Expire(ctx, h.Store, head, max(s.DeleteKeep, m.KeepDuration+m.CleanGrace))
	}
	if err := errors.Join(snapshotsErr, rejectsErr, tombstonesErr); err != nil {
		return err
	}

	if !m.CleanOrphans || time.Since(h.orphansAt) < min(m.OrphanAge/2, longestRest) {
		return nil
	}
	if err := h.cleaner.RemoveOrphans(ctx, m.OrphanAge); err != nil {
		return err
	}
	h.orphansAt = time.Now()
	return nil
}
