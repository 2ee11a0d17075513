package transform

import (
	"errors"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
)

// Settings are the keys lakemill.transform.… and lakemill.route-by of one table. The zero value changes nothing.
type Settings struct {
	// Unnest is empty unless events come in a list inside a wrapper.
	Unnest Path
	// Filter, DeleteFilter and RouteBy are nil unless they are set.
	Filter, DeleteFilter, RouteBy *expression.Expression
	// Require has the name of each requirement, and Set that of each column, in the order of those names.
	Require, Set []Named
	Hash, Drop   []Path
}

// Named is an expression with the name that its key gives it.
type Named struct {
	Name       string
	Expression *expression.Expression
}

// Masks reports whether some values must not be stored as they came.
func (s Settings) Masks() bool { return len(s.Hash)+len(s.Drop) > 0 }

// masked are the paths that are hashed or dropped.
func (s Settings) masked() []Path { return slices.Concat(s.Hash, s.Drop) }

// Fields returns the dotted names of the fields that the settings read, compute or mask.
func (s Settings) Fields() (names []string) {
	for _, path := range s.masked() {
		names = append(names, string(path))
	}
	for _, column := range s.Set {
		names = append(names, column.Name)
	}
	for _, each := range slices.Concat(s.Require, s.Set, []Named{{Expression: s.Filter}, {Expression: s.DeleteFilter}}) {
		if each.Expression == nil {
			continue
		}
		for _, chain := range each.Expression.Reads() {
			if chain[0] == "event" && len(chain) > 1 {
				names = append(names, strings.Join(chain[1:], "."))
			}
		}
	}
	return names
}

// under returns the settings with masks that also cover each masked field under the key that it has in an event.
func (s Settings) under(aliases *alias.Record) Settings {
	s.Hash = withAliases(s.Hash, aliases)
	s.Drop = withAliases(s.Drop, aliases)
	return s
}

func withAliases(paths []Path, aliases *alias.Record) (all []Path) {
	for _, path := range paths {
		for _, found := range aliases.Paths(string(path)) {
			all = append(all, Path(found))
		}
	}
	return all
}

// Path is the dotted name of a field. It names the field in any letter case, and in each element of a list. A dot in
// it also stands for a dot within one key.
type Path string

// ParsePath checks a path as a person writes it.
func ParsePath(text string) (Path, error) {
	switch {
	case slices.Contains(strings.Split(text, "."), ""):
		return "", errors.New("a path has a name before and after each dot")
	case strings.ContainsAny(text, "[]*"):
		return "", errors.New("a path has only names and dots; items.secret names that field in every element of the list items")
	}
	return Path(text), nil
}

// below returns the rest of the path, if a key names its beginning. The rest is empty if the key names all of it.
func (p Path) below(key []byte) (rest Path, ok bool) {
	// Letters whose two cases differ in length are so rare in keys that only keys with more than ASCII pay for them.
	if !isASCII(key) || !isASCII([]byte(p)) {
		return p.belowInUnicode(string(key))
	}
	if len(key) > len(p) || len(key) < len(p) && p[len(key)] != '.' || !strings.EqualFold(string(key), string(p[:len(key)])) {
		return "", false
	}
	return p[min(len(key)+1, len(p)):], true
}

func (p Path) belowInUnicode(key string) (rest Path, ok bool) {
	after, found := strings.CutPrefix(strings.ToLower(string(p))+".", strings.ToLower(key)+".")
	return Path(strings.TrimSuffix(after, ".")), found
}

// Holds reports whether a name is the path's own, or that of a field inside it.
func (p Path) Holds(name string) bool {
	_, ok := Path(name).below([]byte(p))
	return ok
}

// overlaps reports whether a change of one of two fields can change the other.
func (p Path) overlaps(other Path) bool { return p.Holds(string(other)) || other.Holds(string(p)) }

func isASCII(text []byte) bool {
	for _, b := range text {
		if b >= 0x80 {
			return false
		}
	}
	return true
}
