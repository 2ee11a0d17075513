package terminal

import (
	"fmt"

	"github.com/lakemill/lakemill/events"
)

// undoneText goes on with the text of a commit that has Undone.
func undoneText(c events.Commit) string {
	var text string
	if c.Cause != events.CauseRewind && c.Cause != events.CauseRollback {
		text = ", after an engine's rollback"
	}
	if c.Undone.ToSnapshotID == "" {
		text += " to no snapshot"
	} else {
		text += fmt.Sprintf(" to #%d", c.Undone.ToSequenceNumber)
	}
	return text + fmt.Sprintf(": %s with %s undone", Counted(c.Undone.Commits, "commit"), Counted(c.Undone.AddedRows, "row"))
}
