package file

import (
	"sync"
	"weak"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// recentVersions has the version of each table that was loaded or committed last, for as long as anyone in the process
// still holds it. Stepping forward from there saves two listings, and reading and parsing the metadata again.
type recentVersions struct {
	mu     sync.Mutex
	byName map[events.Table]weak.Pointer[catalog.Table]
}

func newRecentVersions() *recentVersions {
	return &recentVersions{byName: map[events.Table]weak.Pointer[catalog.Table]{}}
}

func (r *recentVersions) remember(table *catalog.Table) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !table.Exists() {
		delete(r.byName, table.Name)
		return
	}
	r.byName[table.Name] = weak.Make(table)
}

// newerOf returns the remembered version if that is later than known, which may be nil.
func (r *recentVersions) newerOf(name events.Table, known *catalog.Table) *catalog.Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	recent := r.byName[name].Value()
	if recent != nil && (known == nil || recent.Version > known.Version) {
		return recent
	}
	return known
}
