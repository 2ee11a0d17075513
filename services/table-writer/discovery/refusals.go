package discovery

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
)

// maxRefusals bounds the refused tables that get a failure event each, since a publisher can make up any number of names.
const maxRefusals = 1000

// refusals are the tables that were found past the job's limit. The zero value has none.
type refusals struct {
	// reporters has an entry for each of the tables. It is nil unless this replica is reporting that table.
	reporters  map[events.Table]*health.Reporter
	nextReview time.Time
}

func (r *refusals) add(name events.Table) {
	if r.reporters == nil {
		r.reporters = map[events.Table]*health.Reporter{}
	}
	_, known := r.reporters[name]
	if !known && len(r.reporters) < maxRefusals {
		r.reporters[name] = nil
	}
}

func (r *refusals) stopReport(name events.Table) {
	if reporter := r.reporters[name]; reporter != nil {
		reporter.Forget()
		r.reporters[name] = nil
	}
}

func (r *refusals) stopAllReports() {
	for name := range r.reporters {
		r.stopReport(name)
	}
}

// reviewRefused starts the refused tables that a drop has made room for, and reports the others as failed.
func (f *Finder) reviewRefused(ctx context.Context) error {
	if time.Now().Before(f.refused.nextReview) {
		return nil
	}
	began := time.Now()
	counted, full := f.Tables.Counted()
	if len(f.refused.reporters) == 0 && !full {
		return nil
	}
	err := f.discountDropped(ctx, counted)
	f.refused.nextReview = time.Now().Add(max(f.ReviewInterval, restFactor*time.Since(began)))

	for _, name := range slices.Sorted(maps.Keys(f.refused.reporters)) {
		f.review(ctx, name)
	}
	return err
}

func (f *Finder) review(ctx context.Context, name events.Table) {
	reporters := f.refused.reporters
	refusal := f.Tables.Admit(name)
	switch {
	case refusal == nil:
		f.refused.stopReport(name)
		delete(reporters, name)
		f.Tables.Supervise(name, 0)
		// Listing the streams again starts the table's shards, and finds the tables that were refused past maxRefusals.
		f.listAgain()
	case f.Tables.Owns(name):
		if reporters[name] == nil {
			reporters[name] = f.Tables.NewReporter(name, 0)
		}
		reporters[name].Fail(ctx, refusal, 0)
	default:
		f.refused.stopReport(name)
	}
}

// discountDropped takes the tables that were dropped out of the count. A listing of the warehouse cannot tell which
// those are, since a dropped table may leave its folder.
func (f *Finder) discountDropped(ctx context.Context, counted []events.Table) error {
	onceDropped, err := file.OnceDropped(ctx, f.Store)
	if err != nil {
		return err
	}
	for _, name := range counted {
		// A REST catalog keeps no record of a drop, so there the table's supervisor must have noticed it.
		if !onceDropped[name] && !f.Tables.Vanished(name) {
			continue
		}
		head, err := f.Catalog.Load(ctx, name, nil)
		if err == nil && !head.Exists() {
			f.Tables.Discount(name)
		}
	}
	return nil
}
