package events

// FlushSubject takes a FlushRequest for the table. The table's writer answers with a FlushReply.
func FlushSubject(table Table) string { return "lakemill.request.flush." + string(table) }

// FlushRequest asks the writer to commit now.
type FlushRequest struct {
	// Through is the sequence to wait for, by stream. Without it the writer takes the table's last
	// messages.
	Through map[string]uint64 `json:"through,omitempty"`
}

// FlushState is how far a flush has come.
type FlushState string

// The states of a flush.
const (
	// FlushDone means that every message up to Through is committed or rejected, and announced.
	FlushDone FlushState = "done"
	// FlushPending means that the writer is at work. Ask again with the reply's Through.
	FlushPending FlushState = "pending"
	// FlushFailed means that the table has failed, or with Paused that it is paused.
	FlushFailed FlushState = "failed"
	// FlushHalted means that the job is halted.
	FlushHalted FlushState = "halted"
	// FlushUnknown means that the table does not exist and has no messages.
	FlushUnknown FlushState = "unknown"
)

// FlushReply comes within a few seconds, whether or not the flush is done.
type FlushReply struct {
	State   FlushState        `json:"state"`
	Through map[string]uint64 `json:"through,omitempty"`
	// Paused comes with FlushFailed if the events wait only because a user has paused their table.
	Paused bool `json:"paused,omitempty"`
	// Error is the cause of a failure or a halt, or what a pending flush is held up by.
	Error string `json:"error,omitempty"`
}
