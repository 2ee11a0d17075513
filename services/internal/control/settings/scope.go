package settings

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
)

// A scope is what an entry is for, and has the type of a table's name. It is "" for the job, NS.* for a namespace, or a
// table's full name. Resolving the job or a namespace gives the settings of its tables that have no narrower entries.

const everyTable = ".*"

// NamespaceOf is the scope of the namespace that a table is in. For the job and for a namespace it is that scope itself.
func NamespaceOf(scope events.Table) events.Table {
	if scope == "" {
		return ""
	}
	return events.Table(scope.Namespace() + everyTable)
}

// IsNamespace reports whether a scope is a namespace's.
func IsNamespace(scope events.Table) bool { return strings.HasSuffix(string(scope), everyTable) }

// ParseScope is events.ParseTable that also takes NS.*.
func ParseScope(text string) (events.Table, error) {
	namespace, ok := strings.CutSuffix(text, everyTable)
	if !ok {
		return events.ParseTable(text)
	}
	if _, err := events.ParseTable(namespace + ".t"); err != nil {
		return "", Invalid("%q is not a namespace: use 1 to 64 of a-z, 0-9, _ and -, and not %s", namespace, events.ReservedNamespace)
	}
	return events.Table(text), nil
}

// NamedNamespaces are the scopes of the namespaces that have entries, in order.
func NamedNamespaces(entries []Entry) []events.Table {
	var namespaces []events.Table
	for _, entry := range entries {
		if IsNamespace(entry.Table) {
			namespaces = append(namespaces, entry.Table)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// Scopes are all that the entries tell apart: the job, then the namespaces, and then the tables.
func Scopes(entries []Entry) []events.Table {
	return slices.Concat([]events.Table{""}, NamedNamespaces(entries), NamedTables(entries))
}

// ScopeOf is the widest scope that has the same settings as a table, given the NamedTables and the NamedNamespaces.
// Whoever shares one copy of the settings among tables must share it by this.
func ScopeOf(table events.Table, tables, namespaces []events.Table) events.Table {
	if slices.Contains(tables, table) {
		return table
	}
	if namespace := NamespaceOf(table); slices.Contains(namespaces, namespace) {
		return namespace
	}
	return ""
}

// scopesAbove lists the scopes whose entries reach a scope, from the widest to that scope itself.
func scopesAbove(scope events.Table) []events.Table {
	return slices.Compact([]events.Table{"", NamespaceOf(scope), scope})
}

// feedsOneTable has the keys that say what one table reads. For a namespace they would not say which table.
var feedsOneTable = []string{keySourceStream, keySourceSubjects, keyKV, pgsource.TableKey, pgsource.KeyKey}

// checkScope refuses a key that a namespace or the job cannot have.
func checkScope(entry Entry) error {
	makesMirror := entry.Key == keyKV || entry.Key == pgsource.TableKey || entry.Key == pgsource.KeyKey
	if entry.Table == "" && makesMirror && entry.Value != "" {
		return Invalid("%s: %s is for one table; set it as table.NS.NAME.%[2]s", entry.Source, entry.Key)
	}
	if !IsNamespace(entry.Table) || !slices.Contains(feedsOneTable, entry.Key) {
		return nil
	}
	return Invalid("%s: %s does not say which table a message is for; set it for one, as table.%s.NAME.%s, or use %s",
		entry.Source, entry.Name(), entry.Table.Namespace(), entry.Key, keyRoute)
}

// origin says where a value came from, and names the namespace that a table has it from.
func (e Entry) origin() string {
	if IsNamespace(e.Table) {
		return e.Source + ", for " + string(e.Table)
	}
	return e.Source
}

// switchesOff reports whether an entry takes back what a wider scope has set. That is the meaning of an empty value of
// a namespace or a table, for a key that gives it no meaning of its own.
func (k *Key) switchesOff(entry Entry, argument string) bool {
	if entry.Table == "" || strings.TrimSpace(entry.Value) != "" {
		return false
	}
	scratch, _ := parseEach(nil)
	_, err := k.set(scratch, argument, "")
	return err != nil
}

// apply gives a line the value of an entry for its key.
func (l *Line) apply(key *Key, entry Entry, argument string) {
	if key.switchesOff(entry, argument) {
		l.replace(key.Default, OriginDefault, "switched off by "+entry.origin())
		return
	}
	l.replace(entry.Value, OriginUser, entry.origin())
}

// inScope adds the table to an error that may come from its namespace's entries together with its own.
func inScope(err error, scope events.Table, entries []Entry) error {
	if IsNamespace(scope) || !slices.Contains(NamedNamespaces(entries), NamespaceOf(scope)) {
		return err
	}
	return Invalid("%v (for %s, which also has the keys of %s)", err, scope, NamespaceOf(scope))
}
