package commit

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// PostgresMove is what a batch does to the state of a mirror of PostgreSQL.
type PostgresMove struct {
	From, To pgmirror.State
	// StagedList is what State.StagedList becomes.
	StagedList string
	// StagedRows counts the rows of a copy that the batch lists beside the table.
	StagedRows int64
	// Found are the differences from PostgreSQL that the batch brings.
	Found pgmirror.Differences
}

// differencesAfter returns those that a mirror has after the move.
func (m *PostgresMove) differencesAfter(before pgmirror.Differences) pgmirror.Differences {
	if m.To.LastLoad() != m.From.LastLoad() || !m.To.IsMirror() {
		return m.Found
	}
	after := before.With(m.Found)
	if m.To.Load != m.From.Load {
		after.Edited = false // the copy replaces the rows that were edited while it was staged
	}
	return after
}

// Differences returns those of a mirror, given its state. They include an engine's change since lakemill's last commit.
func Differences(head *catalog.Table, state State) pgmirror.Differences {
	found := state.Differences
	if head.Outside && state.Postgres.IsMirror() {
		found.Edited = found.Edited || HasUntoldRollback(head) || endsInEdit(head)
	}
	return found
}

// endsInEdit reports whether an engine has made a snapshot on main since lakemill's last one, other than by compacting.
func endsInEdit(head *catalog.Table) bool {
	for snapshot := head.Current(); snapshot != nil; snapshot = head.Snapshot(snapshot.Parent()) {
		summary := snapshot.Summary()
		if summary[SummaryOrigin] != "" && summary[SummaryOutside] == "" {
			return false
		}
		if summary["operation"] != Replace {
			return true
		}
	}
	return false
}

// StagedKey names the write's list of the files that it stages.
func (w *Write) StagedKey() string {
	return catalog.Folder(w.table) + "metadata/" + w.Name() + "staged.json"
}

// withPostgresOf returns the state with what a change does to a mirror. A table whose settings no longer make it one takes
// tasks again. They leave it with other rows than PostgreSQL's, so that no later changes may follow on.
func (s State) withPostgresOf(c *Change) State {
	move := c.Postgres
	if c.Kind == Removal || c.Kind == Retype || c.Kind == Rewind {
		move = &PostgresMove{}
	}
	if move != nil {
		s.Postgres = move.To
		s.StagedList = move.StagedList
		s.Differences = move.differencesAfter(s.Differences)
	}
	return s
}

// checkPostgres keeps a segment from landing twice, or after a hole: the mirror must still be where the batch began.
func checkPostgres(_ *catalog.Table, state State, c *Change) error {
	if c.Postgres != nil && !c.Postgres.From.SameAs(state.Postgres) {
		return stale("it has taken other segments from PostgreSQL meanwhile")
	}
	return nil
}

// checkMirrorKept refuses an engine's commit that would make a mirror of PostgreSQL differ from its source. Compactions,
// tags, branches and properties pass. added are the snapshots that next has and head lacks.
func checkMirrorKept(head *catalog.Table, next *catalog.Metadata, added []*catalog.Snapshot) error {
	changesRows := next.CurrentSnapshotID != head.CurrentSnapshotID
	if changesRows && len(added) == 1 && added[0].ID == next.CurrentSnapshotID && added[0].Parent() == head.CurrentSnapshotID {
		changesRows = added[0].Summary()["operation"] != Replace
	}
	if changesRows || !next.Columns().Covers(head.Columns()) || !head.Columns().Covers(next.Columns()) {
		return Invalid("%s mirrors a table of PostgreSQL, so its rows and columns can change only there", head.Name)
	}
	return nil
}
