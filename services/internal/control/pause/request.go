package pause

import "github.com/lakemill/lakemill/events"

// Subject takes a Request and gives a Reply. It lies among the subjects of tasks, which only an operator may use.
func Subject(table events.Table) string { return "lakemill.request.order." + string(table) + ".pause" }

// Request is one step of a pause or a resume. The client first stores the state, and then waits for each shard.
type Request struct {
	// Paused is the state to store. Without it the request asks whether Shard follows the stored state. Every replica
	// then reads that state again, and the shard's owner answers.
	Paused *bool `json:"paused,omitempty"`
	Shard  int   `json:"shard,omitempty"`
	// New allows pausing a table that has had neither a commit nor an event.
	New bool `json:"new,omitempty"`
}

// Reply answers a Request.
type Reply struct {
	// Changed is false if the table had the state already.
	Changed bool `json:"changed"`
	// Unknown is set if nothing was stored, since there is no such table.
	Unknown bool `json:"unknown"`
	Shards  int  `json:"shards"`
	// OwnStream is set if the table reads a stream of the user's, whose limits may drop what waits.
	OwnStream bool `json:"ownStream"`
	// Busy is set while a shard of a paused table may still commit what it has in hand. Ask again.
	Busy bool `json:"busy"`
}
