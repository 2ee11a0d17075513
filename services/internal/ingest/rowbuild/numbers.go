package rowbuild

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// This file lets columns follow the fields of a schema by number, as Protobuf has them. A column is first matched by its
// name, and from then on by its field's number, so that a field can be renamed and keep its column.

// NumberedMessage is a type whose fields have numbers, at one place in an event. It never changes.
type NumberedMessage struct {
	Name string
	// Version is higher for a newer schema, and only the newest renames columns. With 0 a schema always does.
	Version int
	Fields  []NumberedField
}

// NumberedField is a field of a NumberedMessage.
type NumberedField struct {
	Name   string
	Number int
	// Holds is that of schema.FieldNumber.
	Holds string
	// JSON is set if its values are declared as json. Message is set if they become a struct.
	JSON    bool
	Message *NumberedMessage
}

// numberOf is what a column records of one of the message's fields.
func (m *NumberedMessage) numberOf(f *NumberedField) schema.FieldNumber {
	return schema.FieldNumber{Message: m.Name, Number: f.Number, Holds: f.Holds, Name: f.Name, Version: m.Version}
}

// Keys has the key of each field that an event must not give under the field's own name.
type Keys map[*NumberedField]string

// Of returns the key that leads a field to its column.
func (k Keys) Of(f *NumberedField) string {
	if len(k) > 0 {
		if key, ok := k[f]; ok {
			return key
		}
	}
	return f.Name
}

// alignment is the result of Align for one schema. It holds for as long as no other schema's events change the columns.
type alignment struct {
	root *NumberedMessage
	keys Keys
	// version is that of the columns when they last got their numbers from it.
	version uint64
}

// numbering is the builder's state for Align.
type numbering struct {
	// aligned is that of the last event, and alignments has all since the last Seal.
	aligned    *alignment
	alignments map[*NumberedMessage]*alignment
	// hasNumbers is set once the batch has had an event with numbered fields.
	hasNumbers bool
}

// Align prepares the columns for the events of a schema, before each of their messages. It renames the columns whose
// fields have a new name, and Discard does not take that back.
func (b *Builder) Align(root *NumberedMessage) Keys {
	const mostAlignments = 256
	if b.aligned != nil && b.aligned.root == root {
		return b.aligned.keys
	}
	b.numberNewColumns()
	b.hasNumbers = true
	b.aligned = b.alignments[root]
	if b.aligned != nil && b.aligned.version == b.version {
		return b.aligned.keys
	}

	b.aligned = &alignment{root: root, keys: Keys{}}
	b.alignStruct(b.root, root, b.aligned.keys)
	b.number(b.root, root, b.aligned.keys)
	b.aligned.version = b.version
	if b.alignments == nil || len(b.alignments) >= mostAlignments {
		b.alignments = map[*NumberedMessage]*alignment{}
	}
	b.alignments[root] = b.aligned
	return b.aligned.keys
}

// numberNewColumns gives their numbers to the columns that the last schema's events have made.
func (b *Builder) numberNewColumns() {
	if a := b.aligned; a != nil && a.version != b.version {
		b.number(b.root, a.root, a.keys)
		a.version = b.version
	}
}

// sealNumbers returns the numbers by field id, or nil if the batch has had no numbered events.
func (b *Builder) sealNumbers() map[int]schema.FieldNumber {
	if !b.hasNumbers {
		return nil
	}
	b.numberNewColumns()
	b.numbering = numbering{}
	numbers := map[int]schema.FieldNumber{}
	b.root.visitBelow(func(c *Column) {
		if c.number.Message != "" {
			numbers[c.ID] = c.number
		}
	})
	return numbers
}

func (c *Column) visitBelow(visit func(*Column)) {
	for _, child := range c.children {
		visit(child)
		child.visitBelow(visit)
	}
}

// innerStruct is the struct that a column is or is a list of, or nil.
func (c *Column) innerStruct() *Column {
	if c.Kind == schema.List {
		c = c.Element()
	}
	if c.Kind != schema.Struct {
		return nil
	}
	return c
}

// isOlderThan reports whether a newer schema has had the column's field.
func (m *NumberedMessage) isOlderThan(c *Column) bool {
	return m.Version != 0 && c.number.Message == m.Name && m.Version < c.number.Version
}

// number records in each column the field that leads to it.
func (b *Builder) number(parent *Column, m *NumberedMessage, keys Keys) {
	for i := range m.Fields {
		f := &m.Fields[i]
		c := parent.byKey[keys.Of(f)]
		if c == nil {
			continue
		}
		if !m.isOlderThan(c) {
			number := m.numberOf(f)
			if c.number.IsSameField(number) {
				number.Name = c.number.Name // the column may have kept an earlier name
			}
			c.number = number
		}
		if inner := c.innerStruct(); inner != nil && f.Message != nil {
			b.number(inner, f.Message, keys)
		}
	}
}

// numberedColumns has the columns of a struct by their fields' numbers. Several have one if it was used again.
type numberedColumns map[int][]*Column

func (c *Column) childrenByNumber() numberedColumns {
	numbered := numberedColumns{}
	for _, child := range c.children {
		numbered[child.number.Number] = append(numbered[child.number.Number], child)
	}
	return numbered
}

// find returns the column that a field fills, or nil. Of several, it is the one that the newest schema has filled.
func (n numberedColumns) find(field schema.FieldNumber) (found *Column) {
	for _, c := range n[field.Number] {
		if c.number.IsSameField(field) && (found == nil || found.number.Version <= c.number.Version) {
			found = c
		}
	}
	return found
}

// alignStruct renames the columns of a struct and those inside them, and fills in the keys.
func (b *Builder) alignStruct(parent *Column, m *NumberedMessage, keys Keys) {
	numbered := parent.childrenByNumber()
	byNumber := map[int]*Column{}
	owned := map[*Column]*NumberedField{}
	for i := range m.Fields {
		f := &m.Fields[i]
		if c := numbered.find(m.numberOf(f)); c != nil {
			byNumber[f.Number] = c
			owned[c] = f
		}
	}
	b.rename(parent, b.newNames(parent, m, owned))

	for i := range m.Fields {
		f := &m.Fields[i]
		key := f.Name
		if c := byNumber[f.Number]; c != nil {
			key = c.key
			if key == f.Name && !m.isOlderThan(c) {
				c.number.Name = f.Name
			}
		} else {
			// The field's name may lead to the column of another.
			for owned[parent.byKey[key]] != nil {
				key = withNumber(key, f.Number)
			}
		}
		if key != f.Name {
			keys[f] = key
		}
		if c := parent.byKey[key]; c != nil && f.Message != nil && c.innerStruct() != nil {
			b.alignStruct(c.innerStruct(), f.Message, keys)
		}
	}
}

func withNumber(name string, number int) string { return fmt.Sprintf("%s_%d", name, number) }

// newNames returns the columns of a struct that can take a new name. owned has those whose fields the schema has.
func (b *Builder) newNames(parent *Column, m *NumberedMessage, owned map[*Column]*NumberedField) map[*Column]string {
	names := map[*Column]string{}
	for c, f := range owned {
		// A column that an engine has renamed keeps that name until its field gets another.
		if f.Name == c.number.Name || f.Name == c.key || m.isOlderThan(c) || b.keepsName(c) {
			continue
		}
		names[c] = f.Name
		// The column of a field that is gone makes way.
		gone := parent.byKey[f.Name]
		if gone != nil && owned[gone] == nil && gone.number.Message == m.Name && !b.keepsName(gone) {
			names[gone] = withNumber(gone.key, gone.number.Number)
		}
	}

	// A column that cannot have its new name keeps the old one, which another may have wanted.
	for {
		blocked := slices.IndexFunc(parent.children, func(c *Column) bool { return b.isBlocked(c, names) })
		if blocked < 0 {
			return names
		}
		delete(names, parent.children[blocked])
	}
}

// isBlocked reports whether a column is to get a name that will not be free, in any letter case.
func (b *Builder) isBlocked(c *Column, names map[*Column]string) bool {
	name, moves := names[c]
	if !moves {
		return false
	}
	fullName := c.parent.childFullName(name)
	if b.reserved[fullName] && fullName != c.fullName {
		return true
	}
	taken := b.fullNames[fullName]
	for other, otherName := range names {
		if other != c && strings.EqualFold(otherName, name) {
			return true
		}
		taken = taken && other.fullName != fullName
	}
	return taken
}

// keepsName reports whether the settings name a column, or one inside it. They would stop to apply to it under another name.
func (b *Builder) keepsName(c *Column) bool {
	named := slices.Concat(b.options.Fixed, b.options.Named, slices.Collect(maps.Keys(b.options.Pins)))
	return slices.ContainsFunc(named, func(name string) bool { return LeadsTo(c.path, name) })
}

// rename gives columns of one struct their new names, all at once, since they may swap them.
func (b *Builder) rename(parent *Column, names map[*Column]string) {
	if len(names) == 0 {
		return
	}
	forget := func(c *Column) {
		if !b.reserved[c.fullName] {
			delete(b.fullNames, c.fullName)
		}
		b.nameBytes -= len(c.fullName)
	}
	learn := func(c *Column) {
		c.path = c.parent.childPath(c.Name)
		c.fullName = c.parent.childFullName(c.Name)
		b.fullNames[c.fullName] = true
		b.nameBytes += len(c.fullName)
	}
	for c := range names {
		forget(c)
		c.visitBelow(forget)
	}
	for c, name := range names {
		c.Doc, _, _ = strings.Cut(c.Doc, keyDoc+strconv.Quote(c.key))
		c.Doc = strings.TrimSpace(c.Doc)
		c.Name = name
		c.key = name
		learn(c)
		c.visitBelow(learn)
	}

	clear(parent.byKey)
	clear(parent.byFoldedKey)
	for _, c := range slices.Backward(parent.children) {
		if c != b.rescuedTo {
			parent.byKey[c.key] = c
			parent.byFoldedKey[strings.ToLower(c.key)] = c
		}
	}
	b.changed = true
	b.version++
	b.keyPaths = nil
}
