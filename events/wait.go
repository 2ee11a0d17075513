package events

import "time"

// WaitSubject takes a WaitRequest for the table. The table's writer answers with a WaitReply.
func WaitSubject(table Table) string { return "lakemill.request.wait." + string(table) }

// WaitRequest asks whether a table is complete through a time: all that the bus stored for it by then is committed or
// rejected. It starts no commit.
type WaitRequest struct {
	Through time.Time `json:"through"`
}

// WaitState is how a wait stands.
type WaitState string

// The states of a wait.
const (
	// WaitDone means that the table is complete through the time.
	WaitDone WaitState = "done"
	// WaitPending means that it is not, or that this is not known. Ask again.
	WaitPending WaitState = "pending"
	// WaitUnknown means that nothing up to the time is waiting, and that the table does not exist.
	WaitUnknown WaitState = "unknown"
)

// WaitReply comes within a few seconds, whether or not the wait is done.
type WaitReply struct {
	State WaitState `json:"state"`
	// CompleteThrough is nil while it is not known.
	CompleteThrough *time.Time `json:"completeThrough,omitempty"`
	// SnapshotID and MetadataLocation come with WaitDone, and name a commit that has all up to CompleteThrough. SnapshotID is
	// empty for a table that has had no commit.
	SnapshotID       string `json:"snapshotId,omitempty"`
	MetadataLocation string `json:"metadataLocation,omitempty"`
	// Reason says what a pending wait is held up by.
	Reason string `json:"reason,omitempty"`
}
