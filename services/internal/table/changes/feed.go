package changes

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Feed is the changes from one version of a table to another. Making one reads only the table's history.
type Feed struct {
	table    *catalog.Table
	from, to scan.Version
	// stops has the ids of the snapshots between the two that a copy passes through.
	stops map[int64]bool
	// loadedFrom is set if the feed is a whole table.
	loadedFrom catalog.Reader
}

// Load returns the feed that inserts each row which a table has now. tables is where the table was read from.
func Load(tables catalog.Reader, table *catalog.Table) *Feed {
	return &Feed{table: table, to: tip(table), loadedFrom: tables}
}

// After returns the feed for a copy that has the rows of a snapshot, or none for Beginning. It leads along main, so it
// passes over a branch's commits, and over those that were undone before the copy took them.
func After(ctx context.Context, table *catalog.Table, id int64) (*Feed, error) {
	feed := &Feed{table: table, to: tip(table)}
	var err error
	if id != Beginning {
		feed.from, err = find(ctx, table, id)
	}
	if errors.Is(err, ErrNoSnapshot) {
		return nil, gone("%s has no snapshot %d, as when it was dropped and made again, or an engine has expired that one", table.Name, id)
	}
	if err != nil {
		return nil, err
	}
	parents, err := parentsAfter(ctx, table, sequenceOf(feed.from.Snapshot))
	if err != nil {
		return nil, err
	}
	feed.stops = ancestors(feed.to.Snapshot, parents)
	if isOffMain(feed.from.Snapshot, feed.to.Snapshot, feed.stops, parents) {
		// The id may be from the commit's event, or from a time when main was at it. So the copy may have its rows or not.
		return nil, gone("the snapshot %d of %s is a branch's, and main does not build on it", id, table.Name)
	}
	return feed, nil
}

// Of returns the feed of one commit, from the table as the commit before it left it. A branch's commit has no changes.
func Of(ctx context.Context, table *catalog.Table, id int64) (*Feed, error) {
	to, err := find(ctx, table, id)
	if err != nil {
		return nil, err
	}
	from, err := mainBefore(ctx, table, to.Snapshot)
	if err != nil {
		return nil, err
	}
	if _, err := parentsAfter(ctx, table, to.Snapshot.Sequence-1); err != nil {
		return nil, err
	}
	if isOnBranch(to.Snapshot) {
		to = from
	}
	return &Feed{table: table, from: from, to: to}, nil
}

// SnapshotID is the snapshot whose rows a copy has after the feed, or Beginning.
func (f *Feed) SnapshotID() int64 { return idOf(f.to.Snapshot) }

// Key names the columns that now tell the rows of a keyed table apart, by the names that they have at the feed's end.
// It is nil for a table with no key, and for one whose key cannot be told from its columns.
func (f *Feed) Key(ctx context.Context) ([]string, error) {
	table := f.table
	state, err := commit.StateOf(table)
	if err != nil || len(state.Key) == 0 || f.to.Snapshot == nil {
		return nil, err
	}
	if state.Postgres.IsMirror() {
		return namesOf(pathsOf(f.to.Columns, state.Key)), nil
	}

	// Only a batch knows whether the key is unique in the table or in a partition, and whether it is still in force.
	batch, err := lastBefore(ctx, table, table.LastSequence+1, isBatch)
	if err != nil {
		return nil, err
	}
	if batch.Snapshot != nil {
		summary := batch.Snapshot.Summary()
		if mergedBy := commit.MergedBy(summary); mergedBy != nil || summary[commit.SummaryLiveRows] == "" {
			return namesOf(pathsOf(f.to.Columns, mergedBy)), nil
		}
	}
	if len(table.Spec(table.DefaultSpecID).Fields) > 0 && !state.Drift.TableWideKey {
		return nil, nil
	}
	return namesOf(pathsOf(f.to.Columns, state.Key)), nil
}

// isBatch is true for a writer's commit that took in events.
func isBatch(snapshot *catalog.Snapshot) bool {
	summary := snapshot.Summary()
	return scan.IsByLakemill(summary) && summary.Int(commit.SummaryRows) > 0
}

// Write writes the changes as JSON Lines. After an error, the lines so far are whole, and each commit that has ended says so.
func (f *Feed) Write(ctx context.Context, out io.Writer, workspace scan.Workspace) error {
	lines := &lineWriter{out: out}
	at := f.from
	stepTo := func(next scan.Version) error {
		s := step{table: f.table, from: at, to: next, lines: lines, workspace: workspace}
		write := s.write
		if f.loadedFrom != nil {
			write = s.writeDifference // a load has only inserts, also of a table with a single commit
		}
		if err := write(ctx); err != nil {
			return f.explain(ctx, err, next)
		}
		lines.reach(idOf(next.Snapshot))
		at = next
		return nil
	}

	var err error
	if len(f.stops) > 0 {
		err = f.table.History(ctx, sequenceOf(f.from.Snapshot), func(snapshot *catalog.Snapshot, written *catalog.Schema) (bool, error) {
			if !f.stops[snapshot.ID] {
				return true, nil
			}
			return true, stepTo(versionOf(f.table, snapshot, written))
		})
	}
	if err == nil {
		err = stepTo(f.to)
	}
	if err != nil {
		_ = lines.flush() // the first error says more
		return err
	}
	return lines.end(f.SnapshotID())
}

// explain makes an ErrGone of a file that was removed since its snapshot was current. One that the table needs now is damage.
func (f *Feed) explain(ctx context.Context, err error, version scan.Version) error {
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if f.loadedFrom == nil {
		return gone("the files that tell what led to the snapshot %d of %s have been cleaned, which snapshot.keep.duration puts off",
			idOf(version.Snapshot), f.table.Name)
	}
	newest, loadErr := f.loadedFrom.Load(ctx, f.table.Name, f.table)
	if loadErr != nil {
		return fmt.Errorf("cannot tell why a file of %s is missing: %w", f.table.Name, loadErr)
	}
	if !newest.Exists() || newest.CurrentSnapshotID != f.table.CurrentSnapshotID {
		return gone("%s has changed while it was read, and its earlier files have been removed", f.table.Name)
	}
	return err
}
