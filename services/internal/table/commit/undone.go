package commit

import (
	"encoding/json"
	"strconv"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Undone adds up the commits that a rewind or a rollback takes back.
type Undone events.Undone

// Add counts one more commit.
func (u *Undone) Add(snapshot *catalog.Snapshot) {
	summary := snapshot.Summary()
	u.Commits++
	if u.FirstSequenceNumber == 0 || snapshot.Sequence < u.FirstSequenceNumber {
		u.FirstSequenceNumber = snapshot.Sequence
	}
	u.LastSequenceNumber = max(u.LastSequenceNumber, snapshot.Sequence)
	if summary[SummaryOrigin] == "" {
		u.AddedRows += OutsideRows(summary)
	} else {
		u.AddedRows += summary.Int(SummaryRows)
	}
}

// To returns the counts for a table that is back at a snapshot, which is nil for a table with no snapshot on main.
func (u Undone) To(target *catalog.Snapshot) events.Undone {
	if target != nil {
		u.ToSnapshotID = strconv.FormatInt(target.ID, 10)
		u.ToSequenceNumber = target.Sequence
	}
	return events.Undone(u)
}

func (u *Undone) merge(other Undone) {
	if u.Commits == 0 || other.Commits > 0 && other.FirstSequenceNumber < u.FirstSequenceNumber {
		u.FirstSequenceNumber = other.FirstSequenceNumber
	}
	u.LastSequenceNumber = max(u.LastSequenceNumber, other.LastSequenceNumber)
	u.Commits += other.Commits
	u.AddedRows += other.AddedRows
}

// record writes what UndoneBy reads.
func (u Undone) record(summary catalog.Summary, target *catalog.Snapshot) {
	text, _ := json.Marshal(u.To(target)) // numbers and text always encode
	summary[SummaryUndone] = string(text)
}

// summarize records the undoing in the summary of a snapshot that has the rows of target. from was current before.
func (u Undone) summarize(summary catalog.Summary, from, target *catalog.Snapshot) {
	u.record(summary, target)
	addUnlessZero(summary, map[string]int64{SummaryRemovedRows: RowsLost(from, target)})
	delete(summary, SummaryLiveRows)
	if rows, known := target.Summary()[SummaryLiveRows]; known {
		summary[SummaryLiveRows] = rows
	}
}

// RowsLost is by how many rows a table shrinks that goes from one snapshot to another, or 0.
func RowsLost(from, to *catalog.Snapshot) int64 { return max(Rows(from)-Rows(to), 0) }

// UndoneBy returns what the snapshot of a rewind or a rollback says was undone, and nil for any other.
func UndoneBy(summary catalog.Summary) *events.Undone {
	undone := new(events.Undone)
	if err := json.Unmarshal([]byte(summary[SummaryUndone]), undone); err != nil {
		return nil
	}
	return undone
}
