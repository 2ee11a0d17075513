package rowbuild

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file lets a row that was stored as JSON find its columns, though a schema has renamed them since.

// Fields has the numbered field that each key of a row stands for, by the key's dotted path.
type Fields map[string]schema.FieldNumber

// FieldsOf returns those of a row that was read under the last call of Align. It is nil if the batch has had no such call.
func (b *Builder) FieldsOf(row tape.Value) Fields {
	if b.aligned == nil {
		return nil
	}
	fields := Fields{}
	fields.add("", row, b.aligned.root, b.aligned.keys)
	return fields
}

// add takes a value that is a message or a list of them.
func (fields Fields) add(prefix string, value tape.Value, m *NumberedMessage, keys Keys) {
	if value.Kind() == tape.Array {
		for element := range value.Elements() {
			fields.add(prefix, element, m, keys)
		}
	}
	if value.Kind() != tape.Object {
		return
	}
	members := map[string]tape.Value{}
	for key, member := range value.Pairs() {
		members[key.Content()] = member
	}
	for i := range m.Fields {
		f := &m.Fields[i]
		key := keys.Of(f)
		member, sent := members[key]
		if !sent {
			continue
		}
		fields[prefix+key] = m.numberOf(f)
		if f.Message != nil {
			fields.add(prefix+key+".", member, f.Message, keys)
		}
	}
}

// Renames has the key that leads a field to its column now, by the dotted path that the field has in a stored row.
// It lacks the fields whose key is the same.
type Renames map[string]string

// RenamesOf compares a stored row's fields with the columns as they are.
func (b *Builder) RenamesOf(fields Fields) Renames {
	renames := Renames{}
	b.numberNewColumns()
	renames.add("", b.root, fields)
	return renames
}

// add looks at the fields of the struct whose path in the row is prefix.
func (r Renames) add(prefix string, parent *Column, fields Fields) {
	numbered := parent.childrenByNumber()
	for path, field := range fields {
		stored, isBelow := strings.CutPrefix(path, prefix)
		if !isBelow || strings.Contains(stored, ".") {
			continue
		}
		key := stored
		if c := numbered.find(field); c != nil {
			key = c.key
		} else if other := parent.byKey[key]; other != nil && other.number.Message == field.Message {
			key = withNumber(key, field.Number) // the field has no column, and another has taken its name
		}
		if key != stored {
			r[path] = key
		}
		if c := parent.byKey[key]; c != nil && c.innerStruct() != nil {
			r.add(path+".", c.innerStruct(), fields)
		}
	}
}

// NumberColumnsOf gives their numbers to the columns that a stored row has made. Its fields are under the keys of now.
func (b *Builder) NumberColumnsOf(fields Fields) {
	b.root.visitBelow(func(c *Column) {
		if field, ok := fields[c.path]; ok && c.number.Message == "" && c.parent.Kind == schema.Struct {
			c.number = field
			b.hasNumbers = true
			b.aligned = nil // the next message's schema may rename the column
		}
	})
}

// Path returns a dotted path of the stored row, which may be in another letter case, with the keys of now.
func (r Renames) Path(path string) string {
	stored := strings.Split(path, ".")
	renamed := slices.Clone(stored)
	for i := range stored {
		upToHere := strings.Join(stored[:i+1], ".")
		for from, to := range r {
			if strings.EqualFold(from, upToHere) {
				renamed[i] = to
			}
		}
	}
	return strings.Join(renamed, ".")
}

// AppendRenamed appends a copy of a stored row, with the keys of now.
func (r Renames) AppendRenamed(row tape.Value) tape.Value { return r.appendBelow("", row) }

func (r Renames) appendBelow(prefix string, value tape.Value) tape.Value {
	t := value.Tape
	switch value.Kind() {
	case tape.Array:
		list := t.Open(tape.Array)
		for element := range value.Elements() {
			r.appendBelow(prefix, element)
		}
		return t.Close(list)
	case tape.Object:
		object := t.Open(tape.Object)
		for key, member := range value.Pairs() {
			r.appendMember(prefix+key.Content(), key, member)
		}
		return t.Close(object)
	}
	return t.AppendCopy(value)
}

func (r Renames) appendMember(path string, key, member tape.Value) {
	t := key.Tape
	if renamed, ok := r[path]; ok {
		t.AppendString(renamed)
	} else {
		t.AppendCopy(key)
	}
	for from := range r {
		if strings.HasPrefix(from, path+".") {
			r.appendBelow(path+".", member)
			return
		}
	}
	t.AppendCopy(member)
}
