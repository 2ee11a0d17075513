package rowbuild

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Op is what a row of a keyed table's batch stands for.
type Op uint8

// The operations. Their numbers are stored with rejects and routed events. A row that is no upsert has only the key,
// ordering and scope columns.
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

// LeadsTo reports whether a dotted name is a column's, or that of a struct which the column is in.
func LeadsTo(name, column string) bool {
	if len(name) > len(column) || !strings.EqualFold(name, column[:len(name)]) {
		return false
	}
	return len(name) == len(column) || column[len(name)] == '.'
}

// endsInDelete reports whether the batch's last row is a delete.
func (b *Builder) endsInDelete() bool {
	ops := b.batch.Ops
	return len(ops) > 0 && (ops[len(ops)-1] == Delete || ops[len(ops)-1] == DeleteNow)
}

// checkKeys gives the reason to reject the row in hand for its key or its ordering value, or "".
// HasKeys must refuse each row that it does.
func (b *Builder) checkKeys(op Op) string {
	paths := b.findKeyPaths()
	for i, name := range b.options.Key {
		role := b.keyRole()
		if _, reason := b.seekSingle(paths[i], name, role); reason != "" {
			return reason
		}
		if isFloat(paths[i].Last()) {
			return fmt.Sprintf("%q is %s, which cannot be a %s; pin it as a decimal or a string", name, role, paths[i].Last())
		}
	}
	if op != Upsert && op != Delete {
		return ""
	}

	for i, name := range b.options.Ordering {
		const role = "the ordering field"
		path := paths[len(b.options.Key)+i]
		if b.unordered && b.isNull(path, name) {
			continue
		}
		at, reason := b.seekSingle(path, name, role)
		if reason != "" {
			return reason
		}
		if isFloat(path.Last()) && isNaN(b.out, at) {
			return fmt.Sprintf("%q is %s, and NaN cannot be compared", name, role)
		}
	}
	return ""
}

// isNull reports whether the event in hand has no value for a column, as opposed to one that does not fit.
func (b *Builder) isNull(path schema.Path, name string) bool {
	if slices.ContainsFunc(b.rescued, func(r rescued) bool { return LeadsTo(r.path, name) }) {
		return false
	}
	return path == nil || path.Sortable() && row.Seek(b.root.Field, b.out, path) < 0
}

// keyRole is what a reason calls a column of the key.
func (b *Builder) keyRole() string {
	if b.options.KeyIsID {
		return "part of the id in lakemill.dedupe-by"
	}
	return "part of the record key"
}

func isFloat(f *schema.Field) bool { return f.Kind == schema.Double || f.Kind == schema.Float }

func isNaN(r []byte, at int) bool {
	word, _ := row.Word(r, at)
	return math.IsNaN(math.Float64frombits(word))
}

// findKeyPaths returns the paths of the key columns and then the ordering columns, with nil for one that is missing.
func (b *Builder) findKeyPaths() []schema.Path {
	if b.keyPaths != nil {
		return b.keyPaths
	}
	var paths []schema.Path
	complete := true
	for _, name := range slices.Concat(b.options.Key, b.options.Ordering) {
		path := b.root.Find(name)
		complete = complete && path != nil
		paths = append(paths, path)
	}
	// A column that the row in hand has added may still be undone.
	if complete && len(b.undo) == 0 {
		b.keyPaths = paths
	}
	return paths
}

// seekSingle returns the offset of a column's single value in the row in hand, or the reason that it has none.
func (b *Builder) seekSingle(path schema.Path, name, role string) (at int, reason string) {
	if path == nil {
		return -1, b.explainLack(role, name)
	}
	if !path.Sortable() {
		return -1, fmt.Sprintf("%q is %s, and must be a single value", name, role)
	}
	at = row.Seek(b.root.Field, b.out, path)
	if at < 0 {
		return -1, b.explainLack(role, name)
	}
	return at, ""
}
