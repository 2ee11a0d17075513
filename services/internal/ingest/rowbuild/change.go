package rowbuild

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Op is what a row of a keyed table's batch stands for.
type Op uint8

// The operations. A row that is no upsert has only the key, ordering and scope columns.
const (
	Upsert Op = iota
	Delete
	// DeleteNow wins whatever its ordering value, which a database does not always send.
	DeleteNow
	// OldKey is the key that the upsert before it had, and OldKeyGone also deletes that.
	OldKey
	OldKeyGone
	// Truncate has an empty row.
	Truncate
)

// mergeBytes is what it takes to merge one row by its key.
const mergeBytes = 200

// changes is the decoder's state for a keyed table.
type changes struct {
	// op is that of the event in hand, and unchanged the keys that it has no value for.
	op        Op
	unchanged []string
	// needed has the paths of the key and ordering columns, once they are part of the table.
	needed    []schema.Path
	envelopes debezium.Reader
	spelled   []byte
	innerTape tape.Tape
}

// take decodes the event at token, or returns the reason to reject it.
func (d *Decoder) take(token uint32) (reason string, err error) {
	switch {
	case d.options.Debezium:
		return d.change(token)
	case len(d.options.Key) > 0 && d.tape.Tokens[token].Kind == tape.Object:
		reason, err = d.marked(token)
	default:
		reason, err = d.eventWithAdded(token)
	}
	if reason == "" {
		d.batch.Events++
	}
	return reason, err
}

// marked decodes an event that may be marked as a delete. The mark becomes no column.
func (d *Decoder) marked(token uint32) (string, error) {
	tokens, mark := d.tape.Tokens, uint32(0)
	for key := token + 1; key < tokens[token].Next; key = tokens[key+1].Next {
		if string(d.tape.Raw(key)) == `"`+scan.DeletedColumn+`"` {
			mark = key + 1
		}
	}
	if d.op = Upsert; mark == 0 {
		return d.eventWithAdded(token)
	}
	members := slices.DeleteFunc(d.tape.Members(token), func(m tape.Member) bool { return m.Name == scan.DeletedColumn })
	switch strings.Trim(string(d.tape.Raw(mark)), `"`) {
	case "true":
		return d.partial(members, Delete)
	case "false", "null":
		return d.spell(members, Upsert)
	}
	return fmt.Sprintf("%s must be true or false, not %s", scan.DeletedColumn, d.describe(mark)), nil
}

// leadsTo reports whether a dotted name is a column's, or that of a struct which it is in.
func leadsTo(name, column string) bool {
	return len(name) <= len(column) && strings.EqualFold(name, column[:len(name)]) && (len(name) == len(column) || column[len(name)] == '.')
}

func only(members []tape.Member, columns []string) []tape.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m tape.Member) bool {
		return !slices.ContainsFunc(columns, func(column string) bool { return leadsTo(m.Name, column) })
	})
}

// partial decodes only what names a row, so a delete's other fields make no columns.
func (d *Decoder) partial(members []tape.Member, op Op) (string, error) {
	return d.spell(only(members, slices.Concat(d.options.Key, d.options.Ordering, d.options.Scope)), op)
}

// spell decodes the event that has these members.
func (d *Decoder) spell(members []tape.Member, op Op) (string, error) {
	d.spelled, d.op = tape.AppendObject(d.spelled[:0], members), op
	d.tape, d.innerTape = d.innerTape, d.tape
	defer func() { d.tape, d.innerTape = d.innerTape, d.tape }()
	if _, err := d.tape.Parse(d.spelled, 0); err != nil {
		return "", err
	}
	return d.eventWithAdded(0)
}

// checkKeys gives the reason to reject the row in hand for its key or its ordering value, or "".
func (d *Decoder) checkKeys() string {
	keys, paths := len(d.options.Key), d.needed
	if paths == nil {
		for _, name := range slices.Concat(d.options.Key, d.options.Ordering) {
			paths = append(paths, d.root.Find(name))
		}
		if len(d.undo) == 0 && !slices.ContainsFunc(paths, func(p schema.Path) bool { return p == nil }) {
			d.needed = paths
		}
	}
	for i, path := range paths {
		var name string
		role := "part of the record key"
		if i < keys {
			name = d.options.Key[i]
		} else if name, role = d.options.Ordering[i-keys], "the ordering field"; d.op > Delete {
			break
		}
		if path != nil && !path.Sortable() {
			return fmt.Sprintf("%q is %s, and must be a single value", name, role)
		}
		at := -1
		if path != nil {
			at = row.Seek(d.root.Field, d.out, path)
		}
		if at < 0 {
			return d.explainLack(role, name)
		}
		if kind := path.Last().Kind; kind != schema.Double && kind != schema.Float {
			continue
		} else if i < keys {
			return fmt.Sprintf("%q is %s, which cannot be a %s; pin it as a decimal or a string", name, role, path.Last())
		}
		if word, _ := row.Word(d.out, at); math.IsNaN(math.Float64frombits(word)) {
			return fmt.Sprintf("%q is %s, and NaN cannot be compared", name, role)
		}
	}
	return ""
}
