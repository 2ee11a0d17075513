package supervisor

import (
	"maps"
	"slices"
	"sync"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// census counts the job's tables against its limit. It is safe for concurrent use.
type census struct {
	limit int

	mu sync.Mutex
	// counted are the tables that have been admitted or found in the warehouse, and not dropped since.
	counted map[events.Table]bool
}

func newCensus(limit int) *census {
	return &census{limit: limit, counted: map[events.Table]bool{}}
}

func (c *census) add(name events.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counted[name] = true
}

func (c *census) remove(name events.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.counted, name)
}

func (c *census) list() (counted []events.Table, full bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.counted)), len(c.counted) >= c.limit
}

// checkRoom returns an error if the job may have no further table.
func (c *census) checkRoom() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.counted) < c.limit {
		return nil
	}
	err := fault.Permanentf("its messages wait on the stream; drop a table, or give such tables a job of their own",
		"the job has reached the limit of %d tables", c.limit)
	return fault.At(pipeline.StageOpen, err)
}

// Admit returns an error for a new table past the job's limit. A table that is in the warehouse is found there, and
// needs no admission.
func (p *Pool) Admit(name events.Table) error {
	if _, known := p.supervisors.Known(name); known {
		return nil
	}
	return p.census.checkRoom()
}

// Counted returns the tables that count against the job's limit, and whether they have reached it.
func (p *Pool) Counted() (tables []events.Table, full bool) { return p.census.list() }

// Discount takes a table that was dropped out of the count, until its next commit.
func (p *Pool) Discount(name events.Table) { p.census.remove(name) }

// Vanished reports whether this replica has seen a table exist, and then no longer.
func (p *Pool) Vanished(name events.Table) bool {
	s, known := p.supervisors.Known(name)
	return known && s.existed.Load() && !s.committer.Head().Exists()
}
