package upsert

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// addRemoval takes a commit of `delete` or of data expiry into the index. It forgets the keys of the removed rows, and
// leaves no tombstone, so the next event for such a key makes a row whatever its ordering value.
func (t *Table) addRemoval(ctx context.Context, snapshot *catalog.Snapshot) error {
	removal, err := scan.RemovalOf(ctx, t.head, snapshot)
	if err != nil {
		return err
	}
	err = removal.Displaced(ctx, t.TupleSchema, func(tuple []byte) error {
		t.keyBuffer = t.appendKey(t.keyBuffer[:0], tuple)
		return t.keys.Set(t.keyBuffer, nil)
	})
	// In a located index, matchFiles brings back the keys of the rewritten rows.
	if err != nil || t.state.Located {
		return err
	}
	return t.addRows(ctx, removal.Rewritten)
}

// hasKeyForEachRow is false if some key has several rows. A removal may then have taken one of them, and the index has
// forgotten the key of those that stay.
func (t *Table) hasKeyForEachRow() (bool, error) {
	if t.state.Located {
		return !t.state.HasTwins, nil
	}
	var keys int64
	err := t.keys.Each(nil, func(_, value []byte) {
		if !parseEntry(value).isTombstone() {
			keys++
		}
	})
	return keys == t.state.Rows, err
}
