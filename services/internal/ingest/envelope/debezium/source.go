package debezium

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file is for a table that is ordered by the event's place in the database's log. Its rows get a column source,
// with those fields of the envelope's source.

const sourceKey = "source"

// withSource adds that column to a row. It reports whether the event has a place in the log that orders the table.
func (d *debezium) withSource(members []tape.Member, p *payload) (all []tape.Member, ordered bool) {
	if p.flattened {
		isOwnColumn := func(name string) bool { return !strings.HasPrefix(name, addedPrefix) }
		return members, len(d.ordering) > 0 && !slices.ContainsFunc(d.ordering, isOwnColumn)
	}
	if len(d.sourceFields) == 0 || len(envelope.Select(members, sourceKey)) > 0 {
		return members, false
	}
	fields := envelope.Select(p.Get(sourceKey).Members(), d.sourceFields...)
	fields = slices.DeleteFunc(fields, func(m tape.Member) bool { return m.Value.Kind() == tape.Null })
	if len(fields) == 0 {
		return members, true
	}
	key := p.Tape.AppendString(sourceKey)
	return append(members, tape.Member{Name: sourceKey, Key: key, Value: p.Tape.AppendObject(fields)}), true
}

// renaming is the name that a column of the database has, and the one that it gets. Its zero value renames none.
type renaming struct{ from, to string }

// renameOwnSource makes way for that column, if the database's table has one of the same name. An object with the
// ordering fields stays, and orders the table itself.
func (d *debezium) renameOwnSource(p *payload) (r renaming) {
	if len(d.sourceFields) == 0 || p.flattened {
		return r
	}
	for _, members := range [][]tape.Member{p.before, p.after} {
		at := slices.IndexFunc(members, func(m tape.Member) bool { return strings.EqualFold(m.Name, sourceKey) })
		if at < 0 || len(envelope.Select(members[at].Value.Members(), d.sourceFields...)) > 0 {
			continue
		}
		r.from = members[at].Name
		r.to = r.from
		for n := 1; len(envelope.Select(members, r.to)) > 0; n++ {
			r.to = r.from + "_" + strconv.Itoa(n)
		}
		members[at].Name = r.to
		members[at].Key = p.Tape.AppendString(r.to)
	}
	return r
}

// rowTypes remembers its last result, since most events declare the same types as the one before.
type rowTypes struct {
	declared, ofRow map[string]schema.Pin
	renaming        renaming
}

// of returns the types of the row that the envelope makes of an event. Nobody changes a map of types once it is made.
func (t *rowTypes) of(declared map[string]schema.Pin, r renaming) map[string]schema.Pin {
	_, hasMark := declared[deletedKey]
	if len(declared) == 0 || !hasMark && r.from == "" {
		return declared
	}
	if r == t.renaming && reflect.ValueOf(declared).UnsafePointer() == reflect.ValueOf(t.declared).UnsafePointer() {
		return t.ofRow
	}

	*t = rowTypes{declared: declared, ofRow: maps.Clone(declared), renaming: r}
	delete(t.ofRow, deletedKey)
	for _, suffix := range []string{"", rowbuild.ListMark} {
		if pin, ok := declared[r.from+suffix]; ok && r.from != "" {
			delete(t.ofRow, r.from+suffix)
			t.ofRow[r.to+suffix] = pin
		}
	}
	return t.ofRow
}
