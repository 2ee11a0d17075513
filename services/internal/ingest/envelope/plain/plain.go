// Package plain is the envelope of an event that is its own row. In a keyed table the field _hoodie_is_deleted may
// mark it as a delete.
package plain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

type plain struct{ table envelope.Table }

// New returns the envelope for one table.
func New(table envelope.Table) envelope.Envelope { return &plain{table} }

func (p *plain) SkipsEmpty() bool { return false }

func (p *plain) Transparent() (mark string, ok bool) {
	if len(p.table.Key) == 0 {
		return "", true
	}
	return schema.DeletedColumn, true
}

func (p *plain) Open(_ *message.Message, event tape.Value) (action envelope.Action, err error) {
	if event.Kind() != tape.Object {
		return action, fmt.Errorf("an event must be a JSON object, not %s", rowbuild.Describe(event))
	}
	action.Row = event
	if len(p.table.Key) == 0 {
		return action, nil
	}
	mark := findMark(event)
	if !mark.Exists() {
		return action, nil
	}

	// The mark becomes no column.
	members := slices.DeleteFunc(event.Members(), func(m tape.Member) bool { return m.Name == schema.DeletedColumn })
	switch textOf(mark) {
	case "true":
		action.Op = rowbuild.Delete
		action.Row = event.Tape.AppendObject(members)
	case "false", "null":
		action.Row = event.Tape.AppendObject(members)
	default:
		err = fmt.Errorf("%s must be true or false, not %s", schema.DeletedColumn, rowbuild.Describe(mark))
	}
	return action, err
}

// MarksDelete reports whether a keyed table would take a row as a delete.
func MarksDelete(row tape.Value) bool {
	if row.Kind() != tape.Object {
		return false
	}
	mark := findMark(row)
	return mark.Exists() && textOf(mark) == "true"
}

// textOf is a mark's value, whether or not that is in quotes.
func textOf(mark tape.Value) string { return strings.Trim(string(mark.JSON()), `"`) }

// findMark returns the value of the event's last mark. It looks at every key, so it copies none that has no escapes.
func findMark(event tape.Value) (mark tape.Value) {
	t := event.Tape
	tokens := t.Tokens
	for key := event.At + 1; key < tokens[event.At].Next; key = tokens[key+1].Next {
		name := t.Plain(&tokens[key])
		if tokens[key].Kind == tape.Escaped {
			_, name, _ = t.Value(key).Scalar()
		}
		if string(name) == schema.DeletedColumn {
			mark = t.Value(key + 1)
		}
	}
	return mark
}
