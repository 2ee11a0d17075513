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
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// check returns what a change does, or settings.ErrInvalid if the settings or an existing table cannot take it.
func (r *resolver) check(ctx context.Context, before, after []settings.Entry) (outcome config.Outcome, err error) {
	outcome.Notices, err = settings.Check(after)
	if err != nil {
		return outcome, err
	}
	outcome.Differences, err = differences(before, after)
	if err != nil {
		return outcome, err
	}
	tables, err := r.Catalog.Tables(ctx)
	if err != nil {
		return outcome, err
	}
	if len(outcome.Differences) > 0 {
		for _, table := range tables {
			if err := r.checkTable(ctx, table, before, after); err != nil {
				return outcome, err
			}
		}
	}
	common, err := settings.Resolve(after, "")
	if err != nil {
		return outcome, err
	}
	known := slices.Concat(tables, settings.NamedTables(after), r.tablesInUse())
	outcome.Notices = append(outcome.Notices, common.Failure.Unmatched(known)...)
	return outcome, nil
}

// checkTable refuses a change that a table which exists cannot take.
func (r *resolver) checkTable(ctx context.Context, name events.Table, before, after []settings.Entry) error {
	old, oldErr := settings.Resolve(before, name)
	now, err := settings.Resolve(after, name)
	if err := errors.Join(oldErr, err); err != nil {
		return err
	}
	if sameLayout(old.Table, now.Table) {
		return nil
	}
	table, err := catalog.Read(ctx, r.Catalog, name)
	// A table that is broken may need this very change.
	if errors.Is(err, catalog.ErrNoTable) || fault.ClassOf(err) == fault.Permanent {
		return nil
	}
	if err != nil {
		return err
	}

	if now.Postgres != "" {
		return checkMirror(table, now.Table)
	}
	const wayOut = "publish to a new table instead"
	if table.MayHaveRows() && now.Bucket != "" && now.Bucket != old.Bucket {
		return settings.Invalid("%s cannot begin to mirror the bucket %s, since it has other rows; use a new table", name, now.Bucket)
	}
	if table.MayHaveRows() && !sameKey(table, old.RecordKey, now.RecordKey) {
		setKey := func(columns string) string {
			return advice.Set(name, "hoodie.datasource.write.recordkey.field="+columns)
		}
		if old.Postgres != "" {
			return settings.Invalid("%s has rows that are keyed as in PostgreSQL; to end the mirror and keep them, "+
				"first give it that key: %s", name, setKey(strings.Join(old.RecordKey, ",")))
		}
		if old.Bucket != "" {
			return settings.Invalid("%s has rows that are keyed by _key; to end the mirror and keep them, "+
				"first give it that key: %s", name, setKey("_key"))
		}
		return settings.Invalid("%s cannot take a new record key: its rows were not written by that key; %s", name, wayOut)
	}
	if table.MayHaveRows() && !sameKeyScope(old.Table, now.Table) {
		return settings.Invalid("%s cannot change where its keys are unique, in the table or in a partition; %s", name, wayOut)
	}
	if err := checkColumns(table, now.Table); err != nil {
		return settings.Invalid("%s cannot take the change: %s", name, fault.Describe(err))
	}
	return nil
}

// checkMirror refuses settings under which a table cannot mirror one of PostgreSQL's. Its key and its columns' types are
// PostgreSQL's to change.
func checkMirror(table *catalog.Table, s *settings.Table) error {
	state, err := commit.StateOf(table)
	if err != nil {
		return err
	}
	if table.MayHaveRows() && !state.Postgres.IsMirror() {
		return settings.Invalid("%s cannot begin to mirror %s, since it has other rows; drop it, or use --postgres-namespace",
			table.Name, s.Postgres)
	}
	if err := checkColumns(table, s.WithKey(nil)); err != nil {
		return settings.Invalid("%s cannot take the change: %s", table.Name, fault.Describe(err))
	}
	return nil
}

// sameLayout reports whether the two settings agree on all that has to fit a table's columns and rows.
func sameLayout(old, now *settings.Table) bool {
	return sameKeyScope(old, now) &&
		old.Bucket == now.Bucket && old.Postgres == now.Postgres &&
		old.DataExpiry.Enabled == now.DataExpiry.Enabled && old.DataExpiry.Field == now.DataExpiry.Field &&
		slices.Equal(old.RecordKey, now.RecordKey) &&
		slices.Equal(old.Ordering, now.Ordering) &&
		slices.Equal(old.DedupeBy, now.DedupeBy) &&
		maps.Equal(old.Pins, now.Pins) &&
		slices.Equal(old.PartitionBy, now.PartitionBy) &&
		slices.Equal(old.Maintenance.SortColumns, now.Maintenance.SortColumns)
}

// sameKeyScope reports whether a key is unique among the same rows: the whole table's, or the same partition's.
func sameKeyScope(old, now *settings.Table) bool {
	if old.KeyPerPartition != now.KeyPerPartition {
		return false
	}
	return !now.KeyPerPartition || slices.Equal(old.PartitionBy, now.PartitionBy)
}

// sameKey reports whether two record keys name the same columns, also if an engine has renamed one of them.
func sameKey(table *catalog.Table, old, now []string) bool {
	if slices.EqualFunc(old, now, strings.EqualFold) {
		return true
	}
	state, err := commit.StateOf(table)
	if err != nil || len(now) == 0 {
		return false
	}
	return slices.EqualFunc(state.Key, now, func(id int, name string) bool {
		path := table.Columns().Find(name)
		return path != nil && path.Last().ID == id
	})
}

// checkColumns refuses settings that name a column for a use which its type does not allow.
func checkColumns(table *catalog.Table, s *settings.Table) error {
	columns := table.Columns()
	for _, name := range slices.Sorted(maps.Keys(s.Pins)) {
		if path := columns.Find(name); path != nil {
			if err := s.Pins[name].Check(path.Name(), path.Last()); err != nil {
				pin, _ := s.Pins[name].MarshalText() // it has no error
				return fault.New(fault.Permanent, err, "first change the column: "+advice.Command("retype", table.Name, path.Name(), string(pin)))
			}
		}
	}
	for _, name := range slices.Concat(s.Maintenance.SortColumns, s.RecordKey, s.Ordering) {
		if path := columns.Find(name); path != nil && !path.Sortable() {
			return fmt.Errorf("rows cannot be sorted or keyed by %s, which is not a single value", name)
		}
	}
	if err := s.CheckDedupeColumns(columns); err != nil {
		return err
	}
	if s.DataExpiry.Enabled && columns.Find(s.DataExpiry.Field) != nil {
		if _, err := s.DataExpiry.Column(columns); err != nil {
			return err
		}
	}
	if _, err := partition.Bind(s.PartitionBy, columns, table.Specs); err != nil {
		// Bind's own hint is for a table that has the setting already, and has not committed the column.
		return fault.New(fault.Permanent, err, "partition by another column or transform, or first change the column with `lakemill retype`")
	}
	return nil
}
