package configresolver

import (
	"sync"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// revision is a stored document. Number 0 is the empty one, before any is stored.
type revision struct {
	*document
	number int64
	digest string
	// named and namespaces are the tables and the namespaces that have entries of their own.
	named, namespaces []events.Table
	// shared gives the settings of the job and of each of those namespaces, which are those of every other table.
	shared map[events.Table]func() (*settings.Resolved, error)
}

func newRevision(d *document, number int64) revision {
	r := revision{
		document:   d,
		number:     number,
		digest:     d.digest(),
		named:      settings.NamedTables(d.Entries),
		namespaces: settings.NamedNamespaces(d.Entries),
		shared:     map[events.Table]func() (*settings.Resolved, error){},
	}
	for _, scope := range append([]events.Table{""}, r.namespaces...) {
		r.shared[scope] = sync.OnceValues(func() (*settings.Resolved, error) { return settings.Resolve(d.Entries, scope) })
	}
	return r
}

// resolve returns a table's settings, which the caller must not change.
func (r revision) resolve(table events.Table) (*settings.Resolved, error) {
	if shared := r.shared[settings.ScopeOf(table, r.named, r.namespaces)]; shared != nil {
		return shared()
	}
	return settings.Resolve(r.Entries, table)
}
