// Package events is lakemill's contract on the bus: its streams, its subjects and the bodies that
// travel on them. It imports nothing else of lakemill, and later releases only add to it.
package events

import (
	"fmt"
	"strings"
)

// DefaultNamespace holds the tables that are given by a bare name.
const DefaultNamespace = "default"

// ReservedNamespace is the warehouse's folder for lakemill's own records. It holds no tables.
const ReservedNamespace = "_lakemill"

// Table is a table's full name, "<namespace>.<name>". Each part matches [a-z0-9_-]{1,64}, so the
// name is safe in a subject and in a path.
type Table string

// ParseTable checks a name as a person gives it. A bare name is in DefaultNamespace.
func ParseTable(text string) (Table, error) {
	namespace, name, found := strings.Cut(text, ".")
	if !found {
		namespace, name = DefaultNamespace, text
	}
	if !validPart(namespace) || !validPart(name) {
		return "", fmt.Errorf("%q is not a table name: use NAME or NAMESPACE.NAME, each 1 to 64 of a-z, 0-9, _ and -", text)
	}
	if namespace == ReservedNamespace {
		return "", fmt.Errorf("%q is not a table name: the namespace %s is reserved", text, namespace)
	}
	return Table(namespace + "." + name), nil
}

// Namespace is the part before the dot.
func (t Table) Namespace() string {
	namespace, _, _ := strings.Cut(string(t), ".")
	return namespace
}

// Name is the part after the dot.
func (t Table) Name() string {
	_, name, _ := strings.Cut(string(t), ".")
	return name
}

func validPart(part string) bool {
	return len(part) >= 1 && len(part) <= 64 && !strings.ContainsFunc(part, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}
