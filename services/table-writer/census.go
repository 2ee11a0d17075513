package tablewriter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// reviewInterval is how often the tables past the limit are looked at again.
	reviewInterval = 5 * time.Second
	// mostRefusals bounds the refused tables that get a failure event each, since a publisher can make up any number of names.
	mostRefusals = 1000
)

// census counts the job's tables against its limit.
type census struct {
	limit int

	mu sync.Mutex
	// counted are the tables that have been admitted or found in the warehouse, and not dropped since.
	counted map[events.Table]bool
	refused map[events.Table]bool
}

func newCensus(limit int) *census {
	return &census{limit: limit, counted: map[events.Table]bool{}, refused: map[events.Table]bool{}}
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

func (c *census) full() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.counted) >= c.limit
}

func (c *census) refuse(name events.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.refused) < mostRefusals {
		c.refused[name] = true
	}
}

func (c *census) forgive(name events.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.refused, name)
}

// lists returns the counted tables and the refused ones.
func (c *census) lists() (counted, refused []events.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.counted)), slices.Sorted(maps.Keys(c.refused))
}

// admit refuses a new table past the limit. One that is in the warehouse is found there, and needs no admission.
func (w *writer) admit(name events.Table) error {
	if _, known := w.tables.Known(name); known || !w.census.full() {
		return nil
	}
	return fault.At(stageOpen, fault.Permanentf("its messages wait on the stream; drop a table, or give such tables a job of their own",
		"the job has reached the limit of %d tables", w.census.limit))
}

// reviewRefusals starts the refused tables that a drop has made room for, and reports the others as failed.
func (s *scout) reviewRefusals(ctx context.Context) error {
	if time.Now().Before(s.nextReview) {
		return nil
	}
	began := time.Now()
	counted, refused := s.census.lists()
	if len(refused) == 0 && !s.census.full() {
		return nil
	}
	err := s.discountDropped(ctx, counted)
	s.nextReview = time.Now().Add(max(reviewInterval, 20*time.Since(began)))
	for _, name := range refused {
		refusal := s.admit(name)
		if refusal != nil && s.group.Mine(string(name)) {
			if s.refusals[name] == nil {
				s.refusals[name] = s.newReporter(name, 0)
			}
			s.refusals[name].Fail(ctx, refusal, 0)
			continue
		}
		if reporter := s.refusals[name]; reporter != nil {
			reporter.Forget()
			delete(s.refusals, name)
		}
		if refusal == nil {
			s.census.forgive(name)
			s.tables.Get(name)
			// Listing the streams again starts its shards, and finds the tables that were refused past mostRefusals.
			s.ingest, s.routed = listing{}, listing{}
		}
	}
	return err
}

// discountDropped takes the tables that were dropped out of the count. A listing of the warehouse cannot tell, since
// a dropped table may leave its folder.
func (s *scout) discountDropped(ctx context.Context, counted []events.Table) error {
	onceDropped, err := file.OnceDropped(ctx, s.Store)
	if err != nil {
		return err
	}
	for _, name := range counted {
		if !onceDropped[name] && !s.vanished(name) {
			continue
		}
		if head, err := s.Catalog.Load(ctx, name, nil); err == nil && !head.Exists() {
			s.census.remove(name)
		}
	}
	return nil
}

// vanished reports whether the table's writer has seen it exist, and then no longer. An outside catalog leaves no other trace of a drop.
func (s *scout) vanished(name events.Table) bool {
	t, known := s.tables.Known(name)
	return known && t.existed.Load() && !t.committer.Head().Exists()
}
