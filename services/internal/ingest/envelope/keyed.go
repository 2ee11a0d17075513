package envelope

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
)

// Changes turns an action, whose rows have been through the transforms, into what the row builder takes: the event's
// own row, and the key that the row had before, whose Row is missing if that does not matter. It may append to the
// rows' tapes. Its error is the reason to reject the event.
func (table Table) Changes(action *Action) (change, oldKey rowbuild.Change, err error) {
	change = action.Change
	switch {
	case change.Op == rowbuild.Upsert && !action.FromDatabase:
		return change, oldKey, nil
	case len(table.Key) == 0:
		return change, oldKey, table.errNoKey()
	case change.Op == rowbuild.Truncate:
		return change, oldKey, nil
	case change.Op != rowbuild.Upsert:
		members := change.Row.Members()
		if action.FromDatabase {
			err = table.checkScope(members)
		}
		change.Row = table.identity(change.Row.Tape, members)
		return change, oldKey, err
	}

	oldKey.Types = change.Types
	oldKey.Op = rowbuild.OldKeyGone
	oldKey.Row = table.changedKey(action.Before, change.Row)
	if !oldKey.Row.Exists() && len(change.Unchanged) > 0 && action.KeyBefore.Exists() {
		oldKey.Op = rowbuild.OldKey
		oldKey.Row = table.identity(action.KeyBefore.Tape, action.KeyBefore.Members())
	}
	return change, oldKey, nil
}

func (table Table) errNoKey() error {
	return errors.New("the event changes a row by its key, and the table has none; only a table with no rows can take one. " +
		"Put the key's columns in place of COLUMNS, and then replay: " +
		advice.Set(cmp.Or(table.Name, "NAMESPACE.TABLE"), "hoodie.datasource.write.recordkey.field=COLUMNS"))
}

// identity makes a row of only the members that name a row and its version, so that the other fields of a delete
// make no columns.
func (table Table) identity(t *tape.Tape, members []tape.Member) tape.Value {
	return t.AppendObject(Select(members, slices.Concat(table.Key, table.Ordering, table.Scope)...))
}

// checkScope refuses a delete that lacks a column which its key is unique within.
func (table Table) checkScope(members []tape.Member) error {
	for _, name := range table.Scope {
		if len(slices.DeleteFunc(Select(members, name), isNull)) == 0 {
			return fmt.Errorf("the delete has no %q, so its partition is unknown; have the database send the whole old row, "+
				"or fill a new table that has hoodie.index.type=GLOBAL_SIMPLE, since one with rows cannot change that", name)
		}
	}
	return nil
}

// changedKey returns the key of the row before an update, if all of it is there and the row after has another.
func (table Table) changedKey(before, after tape.Value) tape.Value {
	if !before.Exists() {
		return tape.Value{}
	}
	naming := slices.Concat(table.Key, table.Scope)
	oldMembers := Select(before.Members(), naming...)
	newMembers := Select(after.Members(), naming...)
	if len(oldMembers) != len(newMembers) || slices.ContainsFunc(oldMembers, isNull) {
		return tape.Value{}
	}
	oldKey := before.Tape.AppendObject(oldMembers)
	newKey := after.Tape.AppendObject(newMembers)
	if bytes.Equal(oldKey.AppendJSON(nil), newKey.JSON()) {
		return tape.Value{}
	}
	return oldKey
}

func isNull(m tape.Member) bool { return m.Value.Kind() == tape.Null }

// Select returns the members that are one of the columns, or that hold one.
func Select(members []tape.Member, columns ...string) []tape.Member {
	var selected []tape.Member
	for _, m := range members {
		name := string(rowbuild.NameOfKey([]byte(m.Name)))
		if slices.ContainsFunc(columns, func(column string) bool { return rowbuild.LeadsTo(name, column) }) {
			selected = append(selected, m)
		}
	}
	return selected
}
