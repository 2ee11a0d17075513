// Package debezium is the envelope of Debezium's change events, with or without the schema that Kafka
// Connect's JSON converter wraps them in.
package debezium

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// OldKeyHeader is on the create that follows the delete when a primary key changes. Its value is JSON.
const OldKeyHeader = "__debezium.oldkey"

type debezium struct {
	// sourceFields are the fields of the envelope's source that order the table, such as lsn for source.lsn.
	sourceFields []string
	// schema is the last one that an event had, which most events repeat.
	schema  connectSchema
	keyTape tape.Tape
}

// New returns the envelope for one table.
func New(table envelope.Table) envelope.Envelope {
	d := new(debezium)
	for _, name := range table.Ordering {
		if field, ok := strings.CutPrefix(name, "source."); ok {
			d.sourceFields = append(d.sourceFields, field)
		}
	}
	return d
}

// SkipsEmpty is true because an empty message is the tombstone that follows a delete.
func (d *debezium) SkipsEmpty() bool { return true }

func (d *debezium) Transparent() (mark string, ok bool) { return "", false }

// payload is a change event without its wrapper.
type payload struct {
	tape.Value
	// before and after are the row's columns, with the values that the schema gives them.
	before, after []tape.Member
}

func (d *debezium) Open(m *message.Message, event tape.Value) (envelope.Action, error) {
	var wrapper connectSchema
	if inner := event.Get("payload"); inner.Exists() && !event.Get("op").Exists() {
		if text := event.Get("schema"); text.Exists() {
			if err := d.schema.learn(text); err != nil {
				return envelope.Action{}, fmt.Errorf("the change event's schema cannot be read: %w", err)
			}
			wrapper = d.schema
		}
		event = inner
	}
	if event.Kind() == tape.Null {
		return envelope.Action{Skip: true}, nil // a tombstone
	}

	p := payload{Value: event}
	p.before = wrapper.row.members(event.Get("before"))
	p.after = wrapper.row.members(event.Get("after"))
	action, err := d.act(m, p)
	action.Types = wrapper.types
	action.Wrapper = event
	action.FromDatabase = true
	return action, err
}

// act follows the event's operation. Snapshot reads, creates and updates are all upserts.
func (d *debezium) act(m *message.Message, p payload) (action envelope.Action, err error) {
	op := p.Get("op")
	if !op.Exists() {
		return action, errors.New(`it is no Debezium change event: it has no "op"`)
	}
	switch op.Content() {
	case "t":
		action.Op = rowbuild.Truncate
		return action, nil
	case "d":
		if len(p.before) == 0 {
			return action, errors.New(`the delete has no "before"; give the source table a primary key or a replica identity`)
		}
		return d.remove(p), nil
	case "r", "c", "u":
		if len(p.after) == 0 {
			return action, errors.New(`the change event has no object in "after"`)
		}
		return d.upsert(m, p), nil
	}
	return action, fmt.Errorf("the operation %.20s changes no row; lakemill takes r, c, u, d and t", op.JSON())
}

func (d *debezium) remove(p payload) (action envelope.Action) {
	members, ordered := d.withSource(p.before, p)
	action.Row = p.Tape.AppendObject(members)
	action.Op = rowbuild.DeleteNow
	if ordered {
		action.Op = rowbuild.Delete
	}
	return action
}

func (d *debezium) upsert(m *message.Message, p payload) (action envelope.Action) {
	members := make([]tape.Member, 0, len(p.after)+1)
	for _, member := range p.after {
		if !isPlaceholder(member.Value) {
			members = append(members, member)
			continue
		}
		action.Unchanged = append(action.Unchanged, member.Name)
		// Text for a column that does not exist yet stays as it is: there is no earlier value to take.
		if member.Value.Content() == Placeholder {
			if action.StandIns == nil {
				action.StandIns = map[string]string{}
			}
			action.StandIns[member.Name] = Placeholder
		}
	}
	members, _ = d.withSource(members, p)
	action.Row = p.Tape.AppendObject(members)

	if len(p.before) > 0 {
		action.Before = p.Tape.AppendObject(p.before)
	}
	if len(action.Unchanged) > 0 {
		action.KeyBefore = d.keyFromHeader(m)
	}
	return action
}

// withSource adds the fields of the envelope's source that order the table, unless the row has a source of its own.
func (d *debezium) withSource(members []tape.Member, p payload) (all []tape.Member, added bool) {
	const name = "source"
	if len(d.sourceFields) == 0 || len(envelope.Select(members, name)) > 0 {
		return members, false
	}
	key := p.Tape.AppendString(name)
	source := p.Tape.AppendObject(envelope.Select(p.Get(name).Members(), d.sourceFields...))
	return append(members, tape.Member{Name: name, Key: key, Value: source}), true
}

// keyFromHeader returns the key in OldKeyHeader. One that cannot be read has no members, and so names no row.
func (d *debezium) keyFromHeader(m *message.Message) tape.Value {
	_, header := message.FindHeader(m.Header, OldKeyHeader)
	if header == "" {
		return tape.Value{}
	}
	if _, err := d.keyTape.Parse([]byte(header), 0); err != nil {
		d.keyTape.Reset()
		return d.keyTape.AppendObject(nil)
	}
	key := d.keyTape.Value(0)
	if inner := key.Get("payload"); inner.Exists() && key.Get("schema").Exists() {
		key = inner
	}
	return d.keyTape.AppendObject(d.schema.row.members(key))
}
