package protobuf

import (
	"slices"
	"strconv"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// idOf is what a field keeps through a rename.
func idOf(t *messageType, f *field) string { return t.name + "#" + strconv.Itoa(int(f.number)) }

// teach gives a memory the names that the fields have in this schema.
func (l *layout) teach(names *alias.Memory) {
	for _, t := range l.all {
		for _, f := range t.fields {
			names.Learn(idOf(t, f), f.name)
		}
	}
}

// aliasesUnder returns the other names of fields that are read under these keys, or nil if none has any.
func (l *layout) aliasesUnder(keys rowbuild.Keys, names *alias.Memory) *alias.Record {
	n := namer{keys: keys, names: names, unplaced: map[*messageType]*alias.Record{}}
	record := n.record(l.root, l.places)
	if !n.foundAny {
		return nil
	}
	return record
}

// namer makes the records of aliases.
type namer struct {
	keys  rowbuild.Keys
	names *alias.Memory
	// unplaced has the records of types inside values that are kept as JSON.
	unplaced map[*messageType]*alias.Record
	foundAny bool
}

// record takes a nil place for a message that is no struct.
func (n *namer) record(t *messageType, place *rowbuild.NumberedMessage) *alias.Record {
	if known := n.unplaced[t]; known != nil && place == nil {
		return known
	}
	record := new(alias.Record)
	if place == nil {
		n.unplaced[t] = record
	}
	for _, f := range t.fields {
		named := alias.Field{Key: f.name, Others: n.names.Of(idOf(t, f))}
		var inner *rowbuild.NumberedMessage
		if place != nil {
			named.Key = n.keys.Of(&place.Fields[f.slot])
			inner = place.Fields[f.slot].Message
		}
		if f.column == "" && !f.isMap {
			named.Inner = n.record(f.message, inner)
		}
		n.foundAny = n.foundAny || slices.ContainsFunc(named.Others, func(other string) bool { return other != named.Key })
		record.Fields = append(record.Fields, named)
	}
	return record
}
