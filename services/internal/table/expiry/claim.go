package expiry

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A rewind makes the files of an old snapshot live again, and a cleaner may be at work on an older version of the table.
// So a cleaner first claims the snapshots that it is about to clean, and then looks for a rewind. A rewind first stores
// its hold, and then looks for a claim. One of the two sees the other, whatever their clocks and settings say.
//
// A claim is an empty object whose name has a sequence number. One is deleted only after a higher one is stored.

func claimPrefix(table *catalog.Table) string { return table.ArchiveFolder() + "claimed-" }

func claimKey(table *catalog.Table, sequence int64) string {
	return fmt.Sprintf("%s%019d", claimPrefix(table), sequence)
}

// claim claims the snapshots through a sequence number, of which those through cleaned are done. It reports false if the
// table is being rewound, or has been since the sweep's version.
func (s *sweep) claim(ctx context.Context, cleaned, through int64) (granted bool, err error) {
	files := s.Committer.Store
	if err := files.Put(ctx, claimKey(s.head, through), store.Bytes(nil)); err != nil {
		return false, err
	}
	holds, err := commit.ListHolds(ctx, files, s.head.Name)
	if err != nil {
		return false, err
	}
	newest, err := s.Committer.Load(ctx)
	if err != nil {
		return false, err
	}
	state, err := commit.StateOf(newest)
	if err != nil || holds.On(newest, state) || state.LastRewind() > s.head.LastSequence {
		return false, err
	}
	if err := holds.DeleteEnded(ctx, files, newest, state); err != nil {
		return false, err
	}
	if cleaned > 0 {
		_ = files.Delete(ctx, claimKey(s.head, cleaned)) // a lower claim says nothing
	}
	return true, nil
}

// Claimed returns the sequence number through which cleaning has taken the files of archived snapshots, or may take them.
func Claimed(ctx context.Context, table *catalog.Table) (int64, error) {
	claims, err := table.Files().List(ctx, claimPrefix(table))
	if err != nil {
		return 0, err
	}
	done, err := readProgress(ctx, table)
	claimed := done.Sequence
	for _, claim := range claims {
		sequence, _ := strconv.ParseInt(strings.TrimPrefix(claim.Key, claimPrefix(table)), 10, 64) // 0 for another file
		claimed = max(claimed, sequence)
	}
	return claimed, err
}

// tellsOfUndoing reports whether a snapshot is that of a rewind or a rollback.
func tellsOfUndoing(snapshot *catalog.Snapshot) bool {
	return snapshot.Summary()[commit.SummaryUndone] != ""
}

// filesOf returns the URLs of all that a snapshot needs, in the order to delete them in.
func filesOf(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) (urls []string, err error) {
	manifests, err := table.Manifests(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	files, err := table.LiveFiles(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		urls = append(urls, file.FilePath())
	}
	for _, manifest := range manifests {
		urls = append(urls, manifest.FilePath())
	}
	return append(urls, snapshot.ManifestList), nil
}
