// Package alias knows the other names of fields that a schema has renamed, so that a mask holds under each of them.
package alias

import (
	"maps"
	"slices"
	"strings"
)

// Record has the names of an object's fields. It never changes, and records may form cycles. A nil one knows no names.
type Record struct{ Fields []Field }

// Field is a field of a Record.
type Field struct {
	// Key is the name that the field has in an event, and Others are those that it has had elsewhere.
	Key    string
	Others []string
	// Inner is that of the field's value, or of each element if that is a list.
	Inner *Record
}

func (f *Field) answersTo(name string) bool {
	isName := func(own string) bool { return strings.EqualFold(own, name) }
	return isName(f.Key) || slices.ContainsFunc(f.Others, isName)
}

// Paths returns each dotted path of keys that leads to a field which this one names, by any names. It has the path itself.
func (r *Record) Paths(path string) []string {
	paths := []string{path}
	if r == nil {
		return paths
	}
	name, rest, hasRest := strings.Cut(path, ".")
	for _, f := range r.Fields {
		switch {
		case !f.answersTo(name):
		case !hasRest:
			paths = append(paths, f.Key)
		default:
			for _, inner := range f.Inner.Paths(rest) {
				paths = append(paths, f.Key+"."+inner)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Below returns the record of the value that a dotted path of keys leads to.
func (r *Record) Below(path string) *Record {
	for key := range strings.SplitSeq(path, ".") {
		if r == nil {
			return nil
		}
		at := slices.IndexFunc(r.Fields, func(f Field) bool { return strings.EqualFold(f.Key, key) })
		if at < 0 {
			return nil
		}
		r = r.Fields[at].Inner
	}
	return r
}

// Memory has each name that a table has seen a field under, by an id that the field keeps through a rename.
// A nil one learns nothing.
type Memory struct {
	names map[string][]string
	// shared is set while others hold names.
	shared  bool
	version int
}

// NewMemory starts from the result of an earlier one's All, which may be nil.
func NewMemory(stored map[string][]string) *Memory { return &Memory{names: stored, shared: true} }

// Learn adds a name of a field.
func (m *Memory) Learn(id, name string) {
	if m == nil || slices.Contains(m.names[id], name) {
		return
	}
	if m.shared {
		own := map[string][]string{}
		maps.Copy(own, m.names)
		m.names = own
		m.shared = false
	}
	m.names[id] = append(slices.Clip(m.names[id]), name)
	m.version++
}

// Of returns the names of a field.
func (m *Memory) Of(id string) []string {
	if m == nil {
		return nil
	}
	return m.names[id]
}

// Version grows with each name that is new.
func (m *Memory) Version() int {
	if m == nil {
		return 0
	}
	return m.version
}

// All returns the names by id, to be stored. The result never changes.
func (m *Memory) All() map[string][]string {
	if m == nil {
		return nil
	}
	m.shared = true
	return m.names
}
