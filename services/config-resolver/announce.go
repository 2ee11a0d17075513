package configresolver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// inUse notes a table that a service has asked about.
func (r *resolver) inUse(table events.Table) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.announced[table]; !known {
		r.announced[table] = ""
		r.unannounced.Raise()
	}
}

func (r *resolver) tablesInUse() []events.Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.announced))
}

// announce sends a config event for each table whose settings differ from those in its last one.
func (r *resolver) announce(ctx context.Context) error {
	current := r.revision()
	var listErr error
	if r.listedAt != current.digest {
		// After a restart, the services may all know their settings already and ask for none.
		var tables []events.Table
		tables, listErr = r.Catalog.Tables(ctx)
		if listErr == nil {
			r.listedAt = current.digest
		}
		for _, table := range slices.Concat(tables, current.named) {
			r.inUse(table)
		}
	}
	for _, table := range r.tablesInUse() {
		r.mu.Lock()
		done := r.announced[table] == current.digest
		r.mu.Unlock()
		if done {
			continue
		}
		if err := r.announceTable(ctx, current, table); errors.Is(err, bus.ErrOvertaken) {
			continue
		} else if err != nil {
			return err
		}
		r.mu.Lock()
		r.announced[table] = current.digest
		r.mu.Unlock()
	}
	return listErr
}

func (r *resolver) announceTable(ctx context.Context, current revision, table events.Table) error {
	resolved, err := current.resolve(table)
	if err != nil {
		return err
	}
	event := resolved.Event(table, current.number)
	subject := events.KindConfig.Subject(table)
	last, err := r.Bus.Stream(events.EventStream).Last(ctx, subject)
	if err != nil {
		return err
	}
	var before events.Config
	if last.Decode(&before) == nil {
		if maps.Equal(before.Settings, event.Settings) {
			return nil
		}
		// An event with a later revision is from a replica that is ahead of this one, or from an earlier warehouse
		// on the same bus. Only in the second case does the warehouse have no later revision.
		if before.Revision > current.number {
			err := r.reload(ctx)
			if err != nil || r.revision().number != current.number {
				return bus.ErrOvertaken
			}
		}
	}
	id := fmt.Sprintf("%s-%d-%s", table, current.number, current.digest)
	return r.Bus.Publish(ctx, bus.Event{Kind: events.KindConfig, Subject: subject, ID: id, Body: event, After: &last.Sequence})
}
