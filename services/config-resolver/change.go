package configresolver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func (r *resolver) change(ctx context.Context, _ string, change config.Change) (config.Outcome, error) {
	entries, ignored, err := normalize(change)
	if err != nil {
		return config.Outcome{Refused: err.Error()}, nil
	}
	outcome, err := r.update(ctx, change.DryRun, func(d *document) *document { return d.changed(change.Action, entries) })
	if len(ignored) > 0 {
		outcome.Notices = append(outcome.Notices, settings.IgnoredWarning(ignored))
	}
	return outcome, err
}

// normalize does not trust that a client has.
func normalize(change config.Change) (entries []settings.Entry, ignored []string, err error) {
	for _, entry := range change.Entries {
		if err := checkQuery(config.Query{Table: entry.Table}); err != nil {
			return nil, nil, err
		}
	}
	switch change.Action {
	case config.Apply, config.Set:
		return settings.Normalize(change.Entries)
	case config.Unset:
		for _, entry := range change.Entries {
			entry, key, _, err := settings.Identify(entry)
			if err != nil {
				return nil, nil, err
			}
			if entries = append(entries, entry); key == nil {
				ignored = append(ignored, entry.Key)
			}
		}
		return entries, ignored, nil
	}
	return nil, nil, fmt.Errorf("%q is not an action", change.Action)
}

// update checks what edit makes of the newest revision, and stores it as the next.
func (r *resolver) update(ctx context.Context, dryRun bool, edit func(*document) *document) (config.Outcome, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	for {
		if err := r.load(ctx); err != nil {
			return config.Outcome{}, err
		}
		current := r.revision()
		next := edit(current.document)
		outcome, err := r.check(ctx, current.Entries, next.Entries)
		if outcome.Revision = current.number; errors.Is(err, settings.ErrInvalid) {
			return config.Outcome{Refused: err.Error(), Revision: current.number}, nil
		}
		if err != nil {
			return outcome, err
		}
		sources, err := sourceChanges(current.Entries, next.Entries)
		outcome.Notices = append(outcome.Notices, startNotices(sources)...)
		if err != nil || dryRun || next.equal(current.document) {
			return outcome, err
		}
		if err := r.decideBeginnings(ctx, sources); err != nil {
			return config.Outcome{}, err
		}
		if err := stored.Save(ctx, r.Store, current.number, next); errors.Is(err, store.ErrExists) {
			continue
		} else if err != nil {
			return config.Outcome{}, err
		}
		outcome.Revision++
		r.use(next, outcome.Revision)
		_ = r.Bus.Conn.Publish(reloadedSubject, nil)
		return outcome, nil
	}
}

func (r *resolver) check(ctx context.Context, before, after []settings.Entry) (outcome config.Outcome, err error) {
	if outcome.Notices, err = settings.Check(after); err != nil {
		return outcome, err
	}
	if outcome.Differences, err = differences(before, after); err != nil {
		return outcome, err
	}
	tables, err := r.Catalog.Tables(ctx)
	if err != nil {
		return outcome, err
	}
	for _, table := range tables {
		if len(outcome.Differences) == 0 {
			break
		}
		if err := r.checkTable(ctx, table, before, after); err != nil {
			return outcome, err
		}
	}
	common, err := settings.Resolve(after, "")
	if err == nil {
		outcome.Notices = append(outcome.Notices, common.Failure.Unmatched(slices.Concat(tables, settings.NamedTables(after), r.tablesInUse()))...)
	}
	return outcome, err
}

// checkTable refuses a change that a table which exists cannot take.
func (r *resolver) checkTable(ctx context.Context, name events.Table, before, after []settings.Entry) error {
	old, oldErr := settings.Resolve(before, name)
	now, err := settings.Resolve(after, name)
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	sameScope := old.KeyPerPartition == now.KeyPerPartition && (!now.KeyPerPartition || slices.Equal(old.PartitionBy, now.PartitionBy))
	if sameScope && slices.Equal(old.RecordKey, now.RecordKey) && slices.Equal(old.Ordering, now.Ordering) && maps.Equal(old.Pins, now.Pins) && slices.Equal(old.PartitionBy, now.PartitionBy) && slices.Equal(old.Maintenance.SortColumns, now.Maintenance.SortColumns) {
		return nil
	}
	table, err := catalog.Read(ctx, r.Catalog, name)
	// A table that is broken may need this very change.
	if errors.Is(err, catalog.ErrNoTable) || fault.ClassOf(err) == fault.Permanent {
		return nil
	} else if err != nil {
		return err
	}
	if hasRows := table.MayHaveRows(); hasRows && !sameKey(table, old.RecordKey, now.RecordKey) {
		return settings.Invalid("%s cannot take a new record key: its rows were not written by that key; publish to a new table instead", name)
	} else if hasRows && !sameScope {
		return settings.Invalid("%s cannot change where its keys are unique, in the table or in a partition; publish to a new table instead", name)
	}
	if err := fits(table.Columns(), table.Specs, now.Table); err != nil {
		return settings.Invalid("%s cannot take the change: %s", name, fault.Describe(err))
	}
	return nil
}

// sameKey also holds for the new name of a key column that an engine has renamed.
func sameKey(table *catalog.Table, old, now []string) bool {
	state, err := commit.StateOf(table)
	return slices.EqualFunc(old, now, strings.EqualFold) || err == nil && len(now) > 0 && slices.EqualFunc(state.Key, now, func(id int, name string) bool {
		path := table.Columns().Find(name)
		return path != nil && path.Last().ID == id
	})
}

func fits(columns *schema.Field, specs []partition.Spec, s *settings.Table) error {
	for _, name := range slices.Sorted(maps.Keys(s.Pins)) {
		if path := columns.Find(name); path != nil {
			if err := s.Pins[name].Check(path.Name(), path.Last()); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Concat(s.Maintenance.SortColumns, s.RecordKey, s.Ordering) {
		if path := columns.Find(name); path != nil && !path.Sortable() {
			return fmt.Errorf("rows cannot be sorted or keyed by %s, which is not a single value", name)
		}
	}
	_, err := partition.Bind(s.PartitionBy, columns, specs)
	return err
}
