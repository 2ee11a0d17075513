// Package changes gives the inserts, upserts and deletes that take a copy of a table from one snapshot to another.
// docs/changes.md has the contract.
//
// A Feed is a row of steps, each from one version of the table to the next (feed.go, history.go). A writer's batch lists
// its changes in its files and its tombstones. For any other step they are the scan.Difference of the two versions
// (step.go). They go out as JSON Lines (lines.go).
package changes

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

var (
	// ErrGone means that the changes can no longer be told, and that a copy must be loaded again.
	ErrGone = errors.New("the changes are gone")
	// ErrNoSnapshot means that the table has no snapshot with the id whose changes were asked for.
	ErrNoSnapshot = errors.New("no such snapshot")
)

func gone(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrGone, fmt.Sprintf(format, args...))
}

// Beginning stands for a snapshot's id before a table's first commit.
const Beginning = 0

// ParseID reads a snapshot's id, or Beginning.
func ParseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.100q is not a snapshot id, which is a whole number such as a commit event's snapshotId", text)
	}
	return id, nil
}

// idOf is Beginning for nil.
func idOf(snapshot *catalog.Snapshot) int64 {
	if snapshot == nil {
		return Beginning
	}
	return snapshot.ID
}

// sequenceOf is 0 for nil.
func sequenceOf(snapshot *catalog.Snapshot) int64 {
	if snapshot == nil {
		return 0
	}
	return snapshot.Sequence
}
