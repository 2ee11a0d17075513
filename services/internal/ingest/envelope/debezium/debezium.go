// Package debezium reads the envelope of a Debezium change event, with or without the schema that Kafka
// Connect's JSON converter wraps it in.
package debezium

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Op is what happened to the row.
type Op int

// The operations. Snapshot reads, creates and updates are all upserts.
const (
	Upsert Op = iota
	Delete
	Truncate
	Tombstone
)

// OldKeyHeader is on the create that follows the delete when a primary key changes.
const OldKeyHeader = "__debezium.oldkey"

// Change is one event. It is valid until the tape is used again.
type Change struct {
	Op Op
	// Before and After are the row's columns. With a schema, their values are spelled as lakemill reads them.
	Before, After []tape.Member
	// Types are those that the schema gives, by dotted name, or nil.
	Types map[string]schema.Pin

	tape   *tape.Tape
	source uint32
}

// Source lists the fields that say where in the database's log the event is from.
func (c Change) Source() []tape.Member {
	if c.source == 0 {
		return nil
	}
	return c.tape.Members(c.source)
}

// Reader remembers the last schema, which most events repeat.
type Reader struct {
	schemaText []byte
	columns    *field
	types      map[string]schema.Pin
	keyTape    tape.Tape
}

// find returns the token of a member's value, or 0.
func find(members []tape.Member, name string) uint32 {
	for _, m := range slices.Backward(members) {
		if m.Name == name {
			return m.Token
		}
	}
	return 0
}

// Read takes the event at token. Its error is the reason to reject it.
func (r *Reader) Read(t *tape.Tape, token uint32) (Change, error) {
	members, c := t.Members(token), Change{tape: t}
	var columns *field
	if payload := find(members, "payload"); payload != 0 && find(members, "op") == 0 {
		if wrapper := find(members, "schema"); wrapper != 0 {
			if err := r.learn(t.Raw(wrapper)); err != nil {
				return c, fmt.Errorf("the change event's schema cannot be read: %w", err)
			}
			columns, c.Types = r.columns, r.types
		}
		token, members = payload, t.Members(payload)
	}
	if t.Tokens[token].Kind == tape.Null {
		c.Op = Tombstone
		return c, nil
	}
	side := func(name string) []tape.Member {
		if at := find(members, name); at != 0 {
			return columns.members(t, at)
		}
		return nil
	}
	c.Before, c.After, c.source = side("before"), side("after"), find(members, "source")
	op := find(members, "op")
	if op == 0 {
		return c, errors.New(`it is no Debezium change event: it has no "op"`)
	}
	switch name := t.Content(op); {
	case name == "t":
		c.Op = Truncate
	case name == "d" && c.Before == nil:
		return c, errors.New(`the delete has no "before"; give the source table a primary key or a replica identity`)
	case name == "d":
		c.Op = Delete
	case name != "r" && name != "c" && name != "u":
		return c, fmt.Errorf("the operation %.20s changes no row; lakemill takes r, c, u, d and t", t.Raw(op))
	case c.After == nil:
		return c, errors.New(`the change event has no object in "after"`)
	}
	return c, nil
}

// Key reads the value of OldKeyHeader. It returns nothing for one that it cannot read.
func (r *Reader) Key(header string) []tape.Member {
	if _, err := r.keyTape.Parse([]byte(header), 0); err != nil {
		return nil
	}
	members := r.keyTape.Members(0)
	if payload := find(members, "payload"); payload != 0 && find(members, "schema") != 0 {
		return r.columns.members(&r.keyTape, payload)
	}
	return r.columns.members(&r.keyTape, 0)
}

// Placeholder stands for a large value that an update did not change.
const Placeholder = "__debezium_unavailable_value"

// placeholders are its spellings for text, bytes, hstore, and arrays of text, bytes, numbers and UUIDs.
var placeholders = sync.OnceValue(func() map[string]bool {
	text, encoded := strconv.Quote(Placeholder), strconv.Quote(base64.StdEncoding.EncodeToString([]byte(Placeholder)))
	hstore := "{" + text + ":" + text + "}"
	// Java's UUID of a name is one of version 3 with no namespace.
	id := uuid.UUID(md5.Sum([]byte(Placeholder)))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return map[string]bool{
		text: true, encoded: true, hstore: true, strconv.Quote(hstore): true, "[" + text + "]": true, "[" + encoded + "]": true,
		strings.ReplaceAll(fmt.Sprintf("%d", []byte(Placeholder)), " ", ","): true, `["` + id.String() + `"]`: true,
	}
})

// Unchanged reports whether a value, as JSON text, is the placeholder.
func Unchanged(value []byte) bool {
	if len(value) < len(Placeholder) || len(value) > 1000 {
		return false
	}
	if value[0] != '"' {
		value = bytes.Join(bytes.Fields(value), nil)
	}
	return placeholders()[string(value)]
}
