package configresolver

import (
	"slices"
	"sync"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// revision is a stored document. Number 0 is the empty one, before any is stored.
type revision struct {
	*document
	number int64
	digest string
	// named are the tables that have entries of their own, and common gives the settings of every other.
	named  []events.Table
	common func() (*settings.Resolved, error)
}

func newRevision(d *document, number int64) revision {
	return revision{
		document: d,
		number:   number,
		digest:   d.digest(),
		named:    settings.NamedTables(d.Entries),
		common:   sync.OnceValues(func() (*settings.Resolved, error) { return settings.Resolve(d.Entries, "") }),
	}
}

// resolve returns a table's settings, which the caller must not change.
func (r revision) resolve(table events.Table) (*settings.Resolved, error) {
	if slices.Contains(r.named, table) {
		return settings.Resolve(r.Entries, table)
	}
	return r.common()
}
