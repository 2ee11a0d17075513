package task

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	optimizePrefix = "lakemill.request.optimize."
	writerPrefix   = "lakemill.request.order."

	// OptimizeSubjects matches the requests that a table's maintainer answers.
	OptimizeSubjects = optimizePrefix + "*.*"
	// WriterSubjects matches the requests that a table's writer answers.
	WriterSubjects = writerPrefix + "*.>"
)

// Request asks for a task, and is answered with a Report. Its body is the task's JSON object with the member "id"
// added, and its subject says the kind:
//
//	lakemill.request.optimize.<namespace>.<table>       optimize
//	lakemill.request.order.<namespace>.<table>          retype if the body has "column", and otherwise replay
//	lakemill.request.order.<namespace>.<table>.<kind>   every other kind
//
// Older writers take any body without a column for a replay. They subscribe only to the second form, so they never
// receive another kind.
type Request struct {
	// ID is the same on each repeat.
	ID   string
	Task Task
}

// Subject is where the request for a table goes.
func (r Request) Subject(table events.Table) string {
	switch r.Task.(type) {
	case Optimize:
		return optimizePrefix + string(table)
	case Retype, Replay:
		return writerPrefix + string(table)
	}
	return writerPrefix + string(table) + "." + r.Task.Kind()
}

// MarshalJSON writes the request's body.
func (r Request) MarshalJSON() ([]byte, error) {
	arguments, err := json.Marshal(r.Task)
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(arguments, &members); err != nil {
		return nil, err
	}
	members["id"], err = json.Marshal(r.ID)
	if err != nil {
		return nil, err
	}
	return json.Marshal(members)
}

// TableOf returns the table that a request's subject names.
func TableOf(subject string) (events.Table, error) {
	name, _ := splitSubject(subject)
	table, err := events.ParseTable(name)
	if err != nil {
		return "", fault.New(fault.Permanent, err, "")
	}
	return table, nil
}

// splitSubject returns the table's name, and the kind if the subject alone says it.
func splitSubject(subject string) (table, kind string) {
	if table, ok := strings.CutPrefix(subject, optimizePrefix); ok {
		return table, Optimize{}.Kind()
	}
	rest := strings.TrimPrefix(subject, writerPrefix)
	tokens := strings.SplitN(rest, ".", 3)
	if len(tokens) < 3 {
		return rest, ""
	}
	return tokens[0] + "." + tokens[1], tokens[2]
}

// ParseRequest reads a request. It refuses a kind or an argument that this release does not know, since doing
// something else in its place could harm the table.
func ParseRequest(subject string, body []byte) (Request, error) {
	malformed := func(err error) (Request, error) {
		return Request{}, fault.Permanentf("", "the request is not what %s takes: %w", subject, err)
	}
	id, arguments, err := splitBody(body)
	if err != nil {
		return malformed(err)
	}
	dropUnusedArguments(arguments)
	_, kind := splitSubject(subject)
	if kind == "" {
		kind = Replay{}.Kind()
		if _, ok := arguments["column"]; ok {
			kind = Retype{}.Kind()
		}
	}
	at := slices.IndexFunc(kinds, func(known Task) bool { return known.Kind() == kind })
	if at < 0 {
		return Request{}, fault.Permanentf("upgrade table-writer to the release of the command",
			"this table-writer does not know the task %q", kind)
	}
	task, err := decodeAs(kinds[at], arguments)
	if err != nil {
		return malformed(err)
	}
	if _, forWriter := task.(WriterTask); !forWriter && strings.HasPrefix(subject, writerPrefix) {
		return Request{}, fault.Permanentf("", "table-writer does not run the task %q", kind)
	}
	return Request{ID: id, Task: task}, nil
}

// dropUnusedArguments removes the arguments of optimize and retype that are false or empty. A request of any kind
// may have those, since the first release had one body for all.
func dropUnusedArguments(arguments map[string]json.RawMessage) {
	for _, name := range []string{"full", "dryRun", "column", "type"} {
		switch string(arguments[name]) {
		case "false", `""`, "null":
			delete(arguments, name)
		}
	}
}

// splitBody parts a body's id from the task's arguments. An empty body has neither.
func splitBody(body []byte) (id string, arguments map[string]json.RawMessage, err error) {
	if len(body) == 0 {
		return "", nil, nil
	}
	if err := json.Unmarshal(body, &arguments); err != nil {
		return "", nil, err
	}
	if text, ok := arguments["id"]; ok {
		err = json.Unmarshal(text, &id)
	}
	delete(arguments, "id")
	return id, arguments, err
}

// decodeAs returns a task of the same type as kind, with the given arguments.
func decodeAs(kind Task, arguments map[string]json.RawMessage) (Task, error) {
	text, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	task := reflect.New(reflect.TypeOf(kind))
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(task.Interface()); err != nil {
		return nil, err
	}
	return task.Elem().Interface().(Task), nil
}
