// Package debezium is the envelope of Debezium's change events, with or without the schema that Kafka
// Connect's JSON converter wraps them in. It also takes the rows that Debezium has flattened, and MongoDB's documents.
package debezium

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/connect"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

type debezium struct {
	// ordering are the table's ordering columns, and sourceFields those that are fields of the envelope's source, such
	// as lsn for source.lsn.
	ordering, sourceFields []string
	placeholder            *placeholder
	// schema is the last one that an event had, which most events repeat.
	schema connectSchema
	// declared are the types that the message in hand declares outside its events, as Avro and Protobuf do.
	declared   map[string]schema.Pin
	rowTypes   rowTypes
	lastDelete lastDelete
	keyTape    tape.Tape
}

// New returns the envelope for one table.
func New(table envelope.Table) envelope.Envelope {
	d := &debezium{ordering: table.Ordering, placeholder: newPlaceholder(table.Placeholder)}
	for _, name := range table.Ordering {
		if field, ok := strings.CutPrefix(name, sourceKey+"."); ok {
			d.sourceFields = append(d.sourceFields, field)
		}
	}
	return d
}

// SkipsEmpty is true because an empty message is the tombstone that follows a delete.
func (d *debezium) SkipsEmpty() bool { return true }

func (d *debezium) Transparent() (mark string, ok bool) { return "", false }

// Declare implements envelope.Typed.
func (d *debezium) Declare(types map[string]schema.Pin) { d.declared = types }

// payload is a change event without its wrapper.
type payload struct {
	tape.Value
	op tape.Value
	// row is the schema of before and after, or nil.
	row *field
	// before and after are the row's columns, with the values that the schema gives them.
	before, after []tape.Member
	origin        rowbuild.Origin
	// flattened is set if the event is its own row.
	flattened bool
}

// changedAt is rowbuild.Change.ChangedAt.
func (p *payload) changedAt() int64 {
	at := p.Get(sourceKey).Get("ts_ms")
	if p.flattened {
		at = p.Get(addedPrefix + "source_ts_ms")
	}
	millis, ok := connect.WholeNumber(at)
	if !ok {
		return 0
	}
	return millis
}

func (d *debezium) Open(m *message.Message, event tape.Value) (envelope.Action, error) {
	wrapper := connectSchema{types: d.declared}
	if inner := event.Get("payload"); inner.Exists() && !event.Get("op").Exists() && !isFlattened(event) {
		if text := event.Get("schema"); text.Kind() != tape.Null {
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

	p, err := d.read(event, wrapper.row)
	if err != nil {
		return envelope.Action{}, err
	}
	ownSource := d.renameOwnSource(&p)
	action, err := d.act(m, &p)
	action.Types = d.rowTypes.of(wrapper.types, ownSource)
	action.Origin = p.origin
	action.ChangedAt = p.changedAt()
	action.Wrapper = event
	action.FromDatabase = true
	return action, err
}

// read finds an event's rows.
func (d *debezium) read(event tape.Value, row *field) (p payload, err error) {
	p = payload{Value: event, op: event.Get("op"), row: row, origin: rowbuild.TableRow}
	before := event.Get("before")
	after := event.Get("after")
	switch {
	case isFlattened(event):
		d.readFlattened(&p)
	case isFromMongoDB(event, before, after):
		err = readDocuments(&p, before, after)
	default:
		p.before = row.members(before, d.placeholder)
		p.after = row.members(after, d.placeholder)
	}
	return p, err
}

// act follows the event's operation. Snapshot reads, creates and updates are all upserts.
func (d *debezium) act(m *message.Message, p *payload) (action envelope.Action, err error) {
	if !p.op.Exists() {
		return action, errors.New(`it is no Debezium change event: it has no "op", and no "__op" or "__deleted" as a flattened one has`)
	}
	switch p.op.Content() {
	case "t":
		action.Op = rowbuild.Truncate
		return action, nil
	case "d":
		switch {
		case len(p.before) > 0:
			return d.remove(p), nil
		case p.origin == rowbuild.Document:
			return action, errNoPreImage
		}
		return action, errors.New(`the delete has no "before"; give the source table a primary key or a replica identity`)
	case "r", "c", "u":
		switch {
		case len(p.after) > 0:
			return d.upsert(m, p), nil
		case p.origin == rowbuild.Document:
			return action, errNoDocument
		}
		return action, errors.New(`the change event has no object in "after"`)
	}
	return action, fmt.Errorf("the operation %.20s changes no row; lakemill takes r, c, u, d and t", p.op.JSON())
}

func (d *debezium) remove(p *payload) (action envelope.Action) {
	d.lastDelete.remember(p)
	members, ordered := d.withSource(p.before, p)
	action.Row = p.Tape.AppendObject(members)
	action.Op = rowbuild.DeleteNow
	if ordered {
		action.Op = rowbuild.Delete
	}
	return action
}

func (d *debezium) upsert(m *message.Message, p *payload) (action envelope.Action) {
	isDocument := p.origin == rowbuild.Document && !p.flattened
	members := make([]tape.Member, 0, len(p.after)+1)
	for _, member := range p.after {
		if isDocument || !d.placeholder.is(member.Value) {
			members = append(members, member)
		} else if earlier, ok := d.valueBefore(p, member.Name); ok {
			members = append(members, earlier)
		} else {
			action.Unchanged = append(action.Unchanged, member.Name)
		}
	}
	members, ordered := d.withSource(members, p)
	action.Row = p.Tape.AppendObject(members)
	// A row of a snapshot has no place in the database's log.
	action.Unordered = ordered && p.op.Content() == "r"

	if len(p.before) > 0 {
		known := slices.DeleteFunc(slices.Clone(p.before), func(m tape.Member) bool { return d.placeholder.is(m.Value) })
		action.Before = p.Tape.AppendObject(known)
	}
	if len(action.Unchanged) > 0 {
		action.KeyBefore = d.oldKey(m, p)
	}
	return action
}

// valueBefore returns an unchanged column's value from before, where REPLICA IDENTITY FULL puts it. Under any other
// identity, before has a null there, or for a NOT NULL column its default or an empty value.
func (d *debezium) valueBefore(p *payload, name string) (tape.Member, bool) {
	at := slices.IndexFunc(p.before, func(m tape.Member) bool { return m.Name == name })
	if at < 0 {
		return tape.Member{}, false
	}
	value := p.before[at].Value
	isFiller := slices.Contains([]string{`null`, `""`, `[]`, `{}`, `"{}"`, `0`}, string(value.JSON())) || p.row.isDefault(name, value)
	return p.before[at], !isFiller && !d.placeholder.is(value)
}
