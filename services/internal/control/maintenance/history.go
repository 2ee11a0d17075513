package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// historyLoop archives snapshots, and deletes expired snapshots, rejects, tombstones and orphans.
type historyLoop struct {
	*Maintainer
	cleaner expiry.Cleaner
	// expiredAt is when the loop last looked for what has grown too old, and orphansAt when it last looked for orphans.
	expiredAt, orphansAt time.Time
}

func newHistoryLoop(m *Maintainer) *historyLoop {
	return &historyLoop{Maintainer: m, cleaner: expiry.Cleaner{Committer: m.committer}}
}

func retentionOf(s *settings.Table) expiry.Retention {
	m := s.Maintenance
	return expiry.Retention{KeepDuration: m.KeepDuration, Grace: m.CleanGrace, KeepCount: m.KeepCount, MaxSnapshots: m.MaxSnapshots}
}

// round acts on age only once in an interval, so that each call expires a batch. Between those times it only
// archives, and only if the metadata has too many snapshots.
func (h *historyLoop) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	if !h.archives(s) && !h.cleans(s) {
		return checkInterval, errNotNow
	}
	shortestKeep := min(s.Maintenance.KeepDuration, s.RejectsKeep)
	interval := min(max(shortestKeep/4, 500*time.Millisecond), checkInterval)
	wait := interval - time.Since(h.expiredAt)
	early := wait > 0
	if early && (!h.archives(s) || h.knownToHaveRoom(s)) {
		return wait, errNotNow
	}

	head, err := h.load(ctx)
	if err != nil {
		return interval, err
	}
	if early && hasRoom(head, s) {
		return wait, errNotNow
	}
	if h.archives(s) {
		archiver := expiry.Archiver{Committer: h.committer, Lock: h.Locks.Policy(s).Lock, Retention: retentionOf(s)}
		head, err = archiver.Archive(ctx, head, h.outbox.PublishedThrough(head))
		if err != nil {
			return interval, fault.At("archive", err)
		}
	}
	if early {
		return wait, nil
	}

	h.expiredAt = time.Now()
	if !h.cleans(s) || !head.GC() {
		return interval, nil
	}
	return interval, fault.At("clean", h.clean(ctx, head, s))
}

// hasRoom reports whether a table's metadata has fewer snapshots than it may.
func hasRoom(head *catalog.Table, s *settings.Table) bool {
	return len(head.Snapshots) < s.Maintenance.MaxSnapshots
}

// knownToHaveRoom is hasRoom with no request to the catalog. Only a writer can tell, since it knows its own commits.
func (h *historyLoop) knownToHaveRoom(s *settings.Table) bool {
	known := h.committer.Head()
	return h.side == Inline && known != nil && hasRoom(known, s)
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

	if !m.CleanOrphans || time.Since(h.orphansAt) < min(m.OrphanAge/2, 24*time.Hour) {
		return nil
	}
	if err := h.cleaner.RemoveOrphans(ctx, m.OrphanAge); err != nil {
		return err
	}
	h.orphansAt = time.Now()
	return nil
}
