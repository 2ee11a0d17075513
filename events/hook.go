package events

import "encoding/json"

// HookSubject is where a program on the bus serves the hook of this name, such as my.hook.class.path.
func HookSubject(name string) string { return "lakemill.hook." + name }

// RefusedCode is the status with which a webhook refuses a commit. A hook on the bus gives it as
// text, in the header Nats-Service-Error-Code.
const RefusedCode = 422

// RestHeader is on a request or a reply that did not fit one message. It names a subject that
// answers each empty request with the next part of the body, and with an empty one after the last.
const RestHeader = "Lakemill-Rest"

// HookRequest is what a hook gets before a commit. After a commit it gets the Commit event, with the
// fields Hook, Phase and Args added.
type HookRequest struct {
	// Hook is the name under which the hook is registered.
	Hook string `json:"hook"`
	// Phase is "pre" or "post".
	Phase     string            `json:"phase"`
	Args      map[string]string `json:"args"`
	Table     Table             `json:"table"`
	Operation string            `json:"operation"`
	// CommitID stays the same after a conflict. After a crash or a failure, the same events may come
	// again under a new one.
	CommitID string `json:"commitId"`
	// AddedRows, Rejected and Rescued are as in the Commit event.
	AddedRows int64    `json:"addedRows"`
	Rejected  int64    `json:"rejected"`
	Rescued   int64    `json:"rescued"`
	Actions   []Action `json:"actions"`
}

// Action is a file that a commit adds or removes.
type Action struct {
	// Action is "add" or "remove".
	Action string `json:"action"`
	Path   string `json:"path"`
	// URL, on S3, lets the hook read the file with no keys for as long as it may run.
	URL       string             `json:"url,omitempty"`
	Format    string             `json:"format"`
	Content   string             `json:"content"`
	Partition map[string]*string `json:"partition"`
	Rows      int64              `json:"rows"`
	Bytes     int64              `json:"bytes"`
	// Columns are by dotted name. Those inside lists and maps have no statistics.
	Columns map[string]ColumnStatistics `json:"columns"`
}

// ColumnStatistics are one column's in one file.
type ColumnStatistics struct {
	Type  string `json:"type"`
	Nulls int64  `json:"nulls"`
	NaNs  int64  `json:"nans,omitempty"`
	// Min and Max are bounds, spelled as `lakemill scan --json` spells values. Those of long text are
	// cut to 16 characters. They are absent if every value is null.
	Min json.RawMessage `json:"min,omitempty"`
	Max json.RawMessage `json:"max,omitempty"`
}
