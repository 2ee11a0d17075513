// Package pgsource is how the rest of lakemill talks to postgres-source: its requests, and the settings that it stores.
//
// A job can have several sources, each with spares. Every replica gets every request. Only the one that is at work for the
// request's table answers it, so a caller that waits in vain gets bus.ErrNoAnswer.
package pgsource

import (
	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// The subjects that postgres-source answers.
const (
	// SyncSubject takes a SyncRequest and gives a SyncReply, within about SyncPatience.
	SyncSubject = "lakemill.request.postgres.sync"
	// ResyncSubject takes a ResyncRequest and gives a ResyncReply.
	ResyncSubject = "lakemill.request.postgres.resync"
	// ReportSubject takes an empty object. Every replica answers it, each with a Report.
	ReportSubject = "lakemill.request.postgres.report"
	// TableSubject takes a TableRequest and gives a TableReport.
	TableSubject = "lakemill.request.postgres.table"
)

// SyncPatience is how many seconds postgres-source waits before it answers a SyncRequest as not done.
const SyncPatience = 2

// The settings that postgres-source stores for each table, before it sends the first segment.
const (
	// TableKey makes a table a mirror. Its value is the name in PostgreSQL, as database.schema.table.
	TableKey = "lakemill.source.postgres.table"
	// KeyKey has the names of the key's columns, parted by commas. It is empty if only inserts are mirrored. It follows a
	// change of the key soon after that has landed, so the writer goes by the shape in the table's state.
	KeyKey = "lakemill.source.postgres.key"
)

// SyncRequest asks that all which PostgreSQL has committed to a table be put on the bus.
type SyncRequest struct {
	Table events.Table `json:"table"`
	// Through is 0 in the first request, which then means now. A repeat gives that of the last reply.
	Through pgmirror.LSN `json:"through,omitzero"`
}

// SyncReply says how far that has come. The caller asks again until the table's state reaches Sent. Each request also
// makes postgres-source look for segments that have not landed.
type SyncReply struct {
	Through pgmirror.LSN `json:"through,omitzero"`
	// Sent is nil until all is on the bus.
	Sent *pgmirror.Point `json:"sent,omitempty"`
	// Problem is set if waiting will not help.
	Problem *Problem `json:"problem,omitempty"`
}

// TableRequest asks for the report on one mirror.
type TableRequest struct {
	Table events.Table `json:"table"`
}

// ResyncRequest asks that a table be loaded again.
type ResyncRequest struct {
	Table events.Table `json:"table"`
}

// ResyncReply comes once the request is stored, so that the load happens through any kill. A SyncRequest that follows
// waits for the load.
type ResyncReply struct {
	// Problem is why the table cannot be loaded, or nil.
	Problem *Problem `json:"problem,omitempty"`
}

// Problem is something that the user should know of, and what to do about it.
type Problem struct {
	Text string `json:"text"`
	// Hint is the statement or the command that mends it, or advice.
	Hint string `json:"hint,omitempty"`
}
