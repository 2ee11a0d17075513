package rowbuild

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/table/drift"
)

// This file lets a table follow the table of a database. Debezium sends no ALTER TABLE, so that is inferred from the
// columns and the types of each event. followtype.go changes the type of a column.

// ListMark follows a dotted name in the declared types, to say that the type of that name is that of a list's elements.
// Only its presence counts.
const ListMark = ".[]"

// Origin says what a row knows of its database's table. Its numbers are stored with rejects and routed events.
type Origin uint8

// The origins.
const (
	// NoOrigin is for any event but Debezium's. Its declared types are only for new columns.
	NoOrigin Origin = iota
	// TableRow has every column of its table, and the columns follow its declared types.
	TableRow
	// Document has whichever fields it likes.
	Document
)

// following is the builder's state for rows with an Origin.
type following struct {
	source drift.Source
	// followed are the declared types that the columns were last compared with, and completed those of the last upsert.
	followed, completed map[string]schema.Pin
	// declaresColumns is set if followed has the type of any column.
	declaresColumns bool
}

func sameMap(a, b map[string]schema.Pin) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// declaredColumn is the type that an event declares for a column of the root.
type declaredColumn struct {
	schema.Pin
	list bool
}

// String is as schema.Field.TypeName has it.
func (d declaredColumn) String() string {
	text, _ := d.MarshalText() // it has no error
	if d.list {
		return "list<" + string(text) + ">"
	}
	return string(text)
}

// findDeclared reports false for a key with no declared type, and for a struct.
func findDeclared(types map[string]schema.Pin, key string) (declaredColumn, bool) {
	pin, ok := types[key]
	_, list := types[key+ListMark]
	isMark := key == UnknownKey || strings.HasPrefix(key, fieldsMarkStart)
	return declaredColumn{Pin: pin, list: list}, ok && !isMark && !strings.Contains(key, ".")
}

// declaredKeys returns those for which findDeclared holds, in order.
func declaredKeys(types map[string]schema.Pin) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(types)), func(key string) bool {
		_, ok := findDeclared(types, key)
		return !ok
	})
}

// keepFollowing must come before each change to the state of following, so that Discard can take it back.
func (b *Builder) keepFollowing() {
	before := b.following
	warnings := b.batch.Drift.Warnings
	b.pending.undo = append(b.pending.undo, func() {
		b.following = before
		b.batch.Drift.Warnings = warnings
	})
	b.batch.Drift.Warnings = maps.Clone(warnings)
}

// warn needs keepFollowing.
func (b *Builder) warn(topic, text string) {
	if b.batch.Drift.Warnings == nil {
		b.batch.Drift.Warnings = map[string]string{}
	}
	b.batch.Drift.Warnings[topic] = text
}

// follow prepares the columns for a row with an Origin. What it does stays if the row is then rejected.
func (b *Builder) follow(change *Change) error {
	if b.batch.Drift == nil {
		b.batch.Drift = new(drift.Update)
	}
	// An event that comes again, or late, shows the table as it was before an ALTER TABLE.
	isOutdated := change.ChangedAt > 0 && change.ChangedAt < b.source.AlteredAt
	if change.Origin != TableRow || isOutdated {
		return nil
	}
	if !sameMap(change.Types, b.followed) {
		b.keepFollowing()
		before := b.source.Columns
		if err := b.followTypes(change.Types); err != nil {
			return err
		}
		b.noteAlteration(before, change)
	}
	isKnown := b.declaresColumns && sameMap(change.Types, b.completed) || !b.declaresColumns && b.hasKnownKeys(change)
	if change.Op != Upsert || isKnown {
		return nil
	}

	b.keepFollowing()
	b.completed = change.Types
	keys := keysOf(change)
	before := b.source.Columns
	b.compareColumns(keys, change.Types)
	b.noteAlteration(before, change)
	for _, key := range keys {
		if declared, ok := findDeclared(change.Types, key); ok && b.root.find(key) == nil {
			b.addDeclared(key, declared)
		}
	}
	b.keepColumnChanges()
	return nil
}

// noteAlteration records the time of an event, if that has changed the columns on record.
func (b *Builder) noteAlteration(before map[string]string, change *Change) {
	if !maps.Equal(before, b.source.Columns) {
		// A time in the future would make all events until then look outdated.
		b.source.AlteredAt = min(change.ChangedAt, time.Now().UnixMilli())
	}
}

// keepColumnChanges hands what has been done to the columns over to Keep or Discard.
func (b *Builder) keepColumnChanges() {
	if len(b.undo) > 0 {
		b.version++
		b.pending.undo = append(b.pending.undo, b.undo...)
		b.undo = b.undo[:0]
	}
}

// isOfDatabase is false for the keys that lakemill adds to a row.
func isOfDatabase(key string) bool {
	return nameOf(key) == key && key != UnknownKey && key != noKey && key != ""
}

// isSource reports whether a member is the envelope's source, which a row has only if that orders the table.
func isSource(key string, value tape.Value) bool {
	return key == "source" && value.Kind() == tape.Object
}

// keysOf lists the columns of the database's table, first those in the row.
func keysOf(change *Change) (keys []string) {
	seen := map[string]bool{}
	add := func(key string) {
		if !seen[key] && isOfDatabase(key) && len(keys) < schema.MaxColumns {
			seen[key] = true
			keys = append(keys, key)
		}
	}
	for key, value := range change.Row.Pairs() {
		if name := key.Content(); !isSource(name, value) {
			add(name)
		}
	}
	for _, key := range slices.Concat(change.Unchanged, declaredKeys(change.Types)) {
		add(key)
	}
	return keys
}

// hasKnownKeys reports whether a row with no declared types has the same columns as the last one.
func (b *Builder) hasKnownKeys(change *Change) bool {
	count := len(change.Unchanged)
	for key, value := range change.Row.Pairs() {
		_, text, _ := key.Scalar()
		if declared, known := b.source.Columns[string(text)]; known && declared == "" {
			count++
		} else if name := string(text); isOfDatabase(name) && !isSource(name, value) {
			return false
		}
	}
	return count == len(b.source.Columns)
}

// snapshotAgain is the way out for values that only the database has.
const snapshotAgain = "have Debezium take a snapshot of the table again"

// compareColumns records the columns of the database's table, and warns of those that have come or gone.
func (b *Builder) compareColumns(keys []string, types map[string]schema.Pin) {
	before := b.source.Columns
	now := map[string]string{}
	for _, key := range keys {
		now[key] = ""
		if declared, ok := findDeclared(types, key); ok {
			now[key] = declared.String()
		}
	}
	b.source.Columns = now

	var added, gone []string
	for _, key := range keys {
		_, known := before[key]
		switch {
		case known:
		case b.root.find(key) != nil:
			b.warn("column "+key, "")
		case len(before) > 0:
			added = append(added, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, stays := now[key]; !stays && b.root.find(key) != nil {
			gone = append(gone, key)
		}
	}
	b.warnOfColumns(added, gone)

	if b.declaresColumns {
		b.warn("schema", "")
	} else if len(before) == 0 || len(added) > 0 {
		b.warn("schema", "its change events have no schema, so a decimal lands as base64 text, and a date or a time as a number; "+
			"set debezium.format.value.schemas.enable=true, and "+snapshotAgain)
	}
}

func (b *Builder) warnOfColumns(added, gone []string) {
	if len(added) == 1 && len(gone) == 1 {
		b.warn("column "+gone[0], fmt.Sprintf("the events lost the column %.100q and gained %.100q; if it was renamed, "+
			"earlier rows have its values under the old name; to move them, %s", gone[0], added[0], snapshotAgain))
		return
	}
	for _, key := range added {
		b.warn("column "+key, fmt.Sprintf("the events gained the column %.100q, which is null in earlier rows; "+
			"if it was added with a default, %s", key, snapshotAgain))
	}
	for _, key := range gone {
		b.warn("column "+key, fmt.Sprintf("the events lost the column %.100q; it stays, with its values in earlier rows; "+
			"drop it with an engine if you do not need those", key))
	}
}

// addDeclared gives a key its column, whether or not a row has had a value for it.
func (b *Builder) addDeclared(key string, declared declaredColumn) {
	if b.nameBytes+len(key) > maxNameBytes {
		return
	}
	changes := len(b.undo)
	pin, pinned := b.options.Pins[strings.ToLower(key)]
	var c *Column
	switch {
	case pinned:
		c = b.addPinned(b.root, key, pin)
	case declared.list:
		c = b.add(b.root, key, schema.Type{Kind: schema.List})
		b.addPinned(c, "element", declared.Pin)
	default:
		c = b.addPinned(b.root, key, declared.Pin)
		if declared.JSON {
			c.Doc = withJSONDoc(c.Doc)
		}
	}
	c.final = b.isFinal(c)
	if b.leaves > schema.MaxColumns {
		b.rollBack(changes)
	}
}
