package rowbuild

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// change decodes a Debezium change event.
func (d *Decoder) change(token uint32) (reason string, err error) {
	c, err := d.envelopes.Read(&d.tape, token)
	switch {
	case err != nil:
		return err.Error(), nil
	case c.Op == debezium.Tombstone:
		return "", nil
	case d.Refuse != "":
		return d.Refuse, nil
	}
	if c.Types != nil {
		defer func(header map[string]schema.Pin) { d.declared = header }(d.declared)
		d.declared = c.Types
	}
	switch c.Op {
	case debezium.Truncate:
		d.batch.Rows.Append([]byte{row.End})
		d.batch.Ops = append(d.batch.Ops, Truncate)
	case debezium.Delete:
		reason, err = d.remove(c)
	default:
		reason, err = d.upsert(c)
	}
	if reason == "" {
		d.batch.Events++
	}
	return reason, err
}

// withSource adds the ordering fields that are those of the envelope's source, such as source.lsn.
func (d *Decoder) withSource(members []tape.Member, c debezium.Change) (all []tape.Member, added bool) {
	var names []string
	for _, name := range d.options.Ordering {
		if field, ok := strings.CutPrefix(name, "source."); ok {
			names = append(names, field)
		}
	}
	if names == nil || len(only(members, []string{"source"})) > 0 {
		return members, false
	}
	return append(members, tape.Member{Name: "source", Key: []byte(`"source"`), Value: tape.AppendObject(nil, only(c.Source(), names))}), true
}

func isNull(m tape.Member) bool { return string(m.Value) == "null" }

func (d *Decoder) remove(c debezium.Change) (string, error) {
	for _, name := range d.options.Scope {
		if len(slices.DeleteFunc(only(c.Before, []string{name}), isNull)) == 0 {
			return fmt.Sprintf("the delete has no %q, so its partition is unknown; set hoodie.index.type=GLOBAL_SIMPLE", name), nil
		}
	}
	members, ordered := d.withSource(c.Before, c)
	if ordered {
		return d.partial(members, Delete)
	}
	return d.partial(members, DeleteNow)
}

func (d *Decoder) upsert(c debezium.Change) (string, error) {
	defer func() { d.unchanged = nil }()
	// Text for a column that does not exist yet stays as it is: there is no earlier value to take.
	members, _ := d.withSource(slices.DeleteFunc(slices.Clone(c.After), func(m tape.Member) bool {
		known := d.root.byFoldedKey[strings.ToLower(m.Name)]
		if unchanged := debezium.Unchanged(m.Value); !unchanged || known == nil {
			return unchanged && string(m.Value) != `"`+debezium.Placeholder+`"`
		}
		d.unchanged = append(d.unchanged, cmp.Or(d.root.byKey[m.Name], known).key)
		return true
	}), c)
	if reason, err := d.spell(members, Upsert); reason != "" || err != nil {
		return reason, err
	}
	for _, key := range d.unchanged {
		if d.batch.Unchanged == nil {
			d.batch.Unchanged = map[int][]int{}
		}
		at := len(d.batch.Ops) - 1
		d.batch.Unchanged[at] = append(d.batch.Unchanged[at], d.root.byKey[key].index)
	}
	// An old key that cannot be read names no row, so its reason is of no interest.
	var err error
	naming := slices.Concat(d.options.Key, d.options.Scope)
	before, after := only(c.Before, naming), only(c.After, naming)
	if len(before) == len(after) && !slices.ContainsFunc(before, isNull) && !bytes.Equal(tape.AppendObject(nil, before), tape.AppendObject(nil, after)) {
		_, err = d.spell(before, OldKeyGone)
	} else if d.unchanged != nil && d.OldKey != "" {
		_, err = d.partial(d.envelopes.Key(d.OldKey), OldKey)
	}
	return "", err
}
