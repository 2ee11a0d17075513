package protobuf

import (
	"cmp"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

const (
	// deepestColumn is the most messages that a column may be in.
	deepestColumn = 15
	// mostPlaces bounds the fields that are laid out as columns: types that use each other twice double them at every level.
	mostPlaces = 20_000
)

// layout is all that follows from the type of a table's messages. It never changes.
type layout struct {
	root *messageType
	// all has the root, and each type that it uses.
	all typeSet
	// places has the root's fields, and those of each message that becomes a struct, at every place where it is used.
	places *rowbuild.NumberedMessage
	// changeEvents is format.Options.ChangeEvents.
	changeEvents bool
	// types are those of the columns, when each has its field's name.
	types *format.Types
}

// newLayout takes the version that rowbuild.NumberedMessage describes.
func newLayout(root protoreflect.MessageDescriptor, version int, changeEvents bool) (*layout, error) {
	l := &layout{all: typeSet{}, changeEvents: changeEvents}
	l.root = l.all.typeOf(root)
	// A schema with too many places keeps more of its inner levels as JSON.
	for levels := deepestColumn; l.places == nil; levels-- {
		p := placer{version: version, open: map[*messageType]bool{}}
		if places := p.place(l.root, levels); p.count <= mostPlaces || levels == 0 {
			l.places = places
		}
	}
	var err error
	l.types, err = l.typesUnder(nil)
	return l, err
}

// placer lays out the fields of a type as a tree.
type placer struct {
	version, count int
	// open holds the types on the way down, to which a recursive type leads back.
	open map[*messageType]bool
}

func (p *placer) place(t *messageType, levels int) *rowbuild.NumberedMessage {
	p.open[t] = true
	defer delete(p.open, t)
	p.count += len(t.fields)
	place := &rowbuild.NumberedMessage{Name: t.name, Version: p.version}
	for _, f := range t.fields {
		numbered := rowbuild.NumberedField{Name: f.name, Number: int(f.number), Holds: sortOfValues(f)}
		isObject := f.column == "" && !f.isMap
		if isObject && levels > 0 && !p.open[f.message] && p.count <= mostPlaces {
			numbered.Message = p.place(f.message, levels-1)
		}
		numbered.JSON = numbered.Message == nil && valueColumn(f) == jsonColumn
		place.Fields = append(place.Fields, numbered)
	}
	return place
}

// sortOfValues is schema.FieldNumber.Holds.
func sortOfValues(f *field) string {
	sort := cmp.Or(f.column, "message")
	if sort == "int" || sort == "long" || sort == unsignedColumn {
		sort = "integer"
	}
	switch {
	case f.isMap:
		return "map"
	case f.repeated:
		return "repeated " + sort
	}
	return sort
}

// valueColumn is the type of a field's values, or of a map's, where they do not become a struct.
func valueColumn(f *field) string {
	if f.isMap {
		f = f.message.byNumber(2)
	}
	return cmp.Or(f.column, jsonColumn)
}

// typesUnder gives the columns' types, for fields that are read under these keys.
func (l *layout) typesUnder(keys rowbuild.Keys) (*format.Types, error) {
	byName := map[string]string{}
	l.declare(byName, "", l.root, l.places, keys)
	byName[rowbuild.UnknownKey] = jsonColumn
	return format.NewTypes(byName)
}

func (l *layout) declare(byName map[string]string, prefix string, t *messageType, place *rowbuild.NumberedMessage, keys rowbuild.Keys) {
	for i, f := range t.fields {
		numbered := &place.Fields[i]
		name := prefix + keys.Of(numbered)
		switch {
		case numbered.Message != nil:
			l.declare(byName, name+".", f.message, numbered.Message, keys)
		case f.isMap:
			byName[name] = "map<string," + valueColumn(f) + ">"
		default:
			byName[name] = valueColumn(f)
			if f.repeated && l.changeEvents {
				byName[name+rowbuild.ListMark] = valueColumn(f)
			}
		}
	}
}
