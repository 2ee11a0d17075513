package rowbuild

import (
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// UnknownKey is for the fields that a format has no names for. In an event that declares it as json, it may be in any
// object, and holds an object whose members go into _rescued as they are. Unlike a misfit, it costs no list its column.
const UnknownKey = "#unknown"

func (b *Builder) isUnknown(key string, value uint32) bool {
	return key == UnknownKey && b.declared[UnknownKey].JSON && b.tape.Tokens[value].Kind == tape.Object
}

func (b *Builder) rescueUnknown(object uint32) bool {
	for key, value := range b.tape.Value(object).Pairs() {
		r := rescued{path: key.Content(), value: value.At, why: "the schema has no such field"}
		b.rescued = append(b.rescued, r)
		if !b.spendOnRow(workPerRescue + len(r.path)) {
			return false
		}
	}
	return true
}
