package upsert

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// catchUp takes the commits since the index's snapshot into it. It reports false if it cannot follow one of them, and
// the index must then be rebuilt.
func (t *Table) catchUp(ctx context.Context) (current bool, err error) {
	missed, found := commit.Since(t.head, t.state.SnapshotID)
	if !found || t.state.hasUndoneChanges(missed) {
		return false, nil
	}
	missed = slices.DeleteFunc(missed, func(s *catalog.Snapshot) bool { return commit.KeepsRows(s.Summary()) })
	// Twins are found only by a count of all rows.
	if slices.ContainsFunc(missed, t.cannotFollow) || t.state.Located && t.state.HasTwins && len(t.unknownFiles()) > 0 {
		return false, nil
	}

	if err := t.beginChange(t.head.CurrentSnapshotID); err != nil {
		return false, err
	}
	rows := t.state.Rows
	for _, snapshot := range missed {
		err := t.addCommit(ctx, snapshot)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil // the files of an old commit may have been cleaned
		}
		if err != nil {
			return false, err
		}
		rows = commit.Rows(snapshot)
	}
	if t.state.Located {
		if _, err := t.matchFiles(ctx); err != nil {
			return false, err
		}
	}
	// Adding rows has counted updates as new ones.
	t.state.Rows = rows
	if slices.ContainsFunc(missed, scan.IsRemoval) {
		return t.hasKeyForEachRow()
	}
	return true, nil
}

// cannotFollow reports whether the index must be rebuilt after a commit that changes rows. An index of ids follows
// anyone's appends. That of a keyed table follows lakemill's merges, except for a truncate. Both follow a removal.
func (t *Table) cannotFollow(snapshot *catalog.Snapshot) bool {
	summary := snapshot.Summary()
	if summary[commit.SummaryCause] == string(events.CauseErase) {
		return true
	}
	if t.idsOnly {
		return summary["operation"] != commit.Append && !scan.IsRemoval(snapshot)
	}
	return summary[commit.SummaryLiveRows] == "" || summary[commit.SummaryTruncated] != ""
}

// addCommit leaves the rows of a located index to matchFiles, which finds them where they are by now.
func (t *Table) addCommit(ctx context.Context, snapshot *catalog.Snapshot) error {
	if scan.IsRemoval(snapshot) {
		return t.addRemoval(ctx, snapshot)
	}
	if !t.state.Located {
		files, err := scan.NewFiles(ctx, t.head, snapshot)
		if err != nil {
			return err
		}
		if err := t.addRows(ctx, files); err != nil {
			return err
		}
	}
	if file, ok := tombstones.Of(snapshot); ok {
		return t.addTombstones(ctx, file)
	}
	return nil
}

// rebuild fills the index from the whole table. It reads the tombstones first, so that a row which has come back since
// takes its key's place.
func (t *Table) rebuild(ctx context.Context, committer *commit.Committer) error {
	if err := t.clear(); err != nil {
		return err
	}
	if t.KeyIDs == nil || !t.head.Exists() {
		return nil
	}
	if len(t.ordering) > 0 {
		if err := t.addTombstonesInForce(ctx, committer); err != nil {
			return err
		}
	}
	if t.state.Located {
		added, err := t.matchFiles(ctx)
		if err != nil {
			return err
		}
		return t.findTwins(ctx, added)
	}
	files, err := t.head.LiveFiles(ctx, t.head.Current())
	if err != nil {
		return err
	}
	if err := t.addRows(ctx, files); err != nil {
		return err
	}
	return t.lookForStrayTwins()
}

// addTombstonesInForce passes over the files that have been cleaned.
func (t *Table) addTombstonesInForce(ctx context.Context, committer *commit.Committer) error {
	files, err := tombstones.InForce(ctx, committer, t.head, time.Now().Add(-t.tombstoneLife))
	if err != nil {
		return err
	}
	add, err := t.tombstoneAdder()
	if err != nil {
		return err
	}
	for _, file := range files {
		err := add(ctx, file)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (t *Table) addRows(ctx context.Context, files []catalog.File) error {
	return scan.Files(ctx, t.head, files, t.TupleSchema, func(tuple []byte) error {
		t.keyBuffer = t.appendKey(t.keyBuffer[:0], tuple)
		t.state.Rows++
		return t.set(t.keyBuffer, entry{tuple: tuple})
	})
}

func (t *Table) addTombstones(ctx context.Context, file tombstones.File) error {
	return tombstones.Read(ctx, t.head, file, t.TupleSchema, func(deleted tombstones.Key) error {
		return t.addTombstone(deleted.Row, file)
	})
}

func (t *Table) addTombstone(tuple []byte, file tombstones.File) error {
	t.keyBuffer = t.appendKey(t.keyBuffer[:0], tuple)
	return t.set(t.keyBuffer, entry{tuple: tuple, deletedAt: file.At.UnixMilli()})
}
