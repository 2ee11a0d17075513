package upsert

import (
	"context"
	"encoding/binary"

	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// An engine can give a key several rows. The key's entry has the last of them, and the others are its twins. The next
// event for that key replaces them all, as an equality delete would.

// twinChecks is how many rows are looked up together.
const twinChecks = 1 << 14

// twinKey is a twin's key in the map of twins: the number of the row in the key's entry, and then its own.
func twinKey(row, twin locator.Row) []byte {
	return binary.BigEndian.AppendUint64(twinsOfKey(row), uint64(twin))
}

// twinsOfKey is the start of the twinKeys of one row.
func twinsOfKey(row locator.Row) []byte { return binary.BigEndian.AppendUint64(nil, uint64(row)) }

// findTwins completes an index that was just built from files. It reads them again only if it has fewer keys than they
// have rows.
func (t *Table) findTwins(ctx context.Context, files []numberedFile) error {
	var keys int64
	err := t.keys.Each(nil, func(_, value []byte) {
		if !parseEntry(value).isTombstone() {
			keys++
		}
	})
	if err != nil || keys == t.state.Rows {
		return err
	}

	t.state.HasTwins = true
	var unchecked []keyedRow
	var kept arena
	err = t.eachKey(ctx, files, func(key []byte, e entry) error {
		unchecked = append(unchecked, keyedRow{key: kept.keep(key), row: e.row})
		if len(unchecked) < twinChecks {
			return nil
		}
		full := unchecked
		unchecked = nil
		return t.noteTwins(full)
	})
	if err != nil {
		return err
	}
	return t.noteTwins(unchecked)
}

// lookForStrayTwins completes an index that is not located, and was just built. Such an index knows the partition of only
// one row of a key, so it notes if a key may have rows in others.
func (t *Table) lookForStrayTwins() error {
	if t.perPartition || len(t.spec.Fields) == 0 {
		return nil
	}
	unique, err := t.hasKeyForEachRow()
	t.state.HasTwins = !unique
	return err
}

// MayHaveStrayTwins reports whether an equality delete must reach every partition to take all rows of its key.
func (t *Table) MayHaveStrayTwins() bool { return t.state.HasTwins }

type keyedRow struct {
	key []byte
	row locator.Row
}

// noteTwins stores those of the rows whose key has another one in its entry.
func (t *Table) noteTwins(rows []keyedRow) error {
	var twins [][]byte
	keyOf := func(i int) []byte { return rows[i].key }
	err := t.keys.Lookup(len(rows), keyOf, func(i int, value []byte) {
		if last := parseEntry(value).row; last != rows[i].row {
			twins = append(twins, twinKey(last, rows[i].row))
		}
	})
	if err != nil {
		return err
	}
	for _, key := range twins {
		if err := t.twins.Set(key, []byte{}); err != nil {
			return err
		}
	}
	return nil
}

// twinsOf returns the twins of the rows in some keys' entries.
func (t *Table) twinsOf(rows []locator.Row) (twins []locator.Row, err error) {
	if !t.state.HasTwins {
		return nil, nil
	}
	for _, row := range rows {
		start := twinsOfKey(row)
		err := t.twins.Each(start, func(key, _ []byte) {
			twins = append(twins, locator.Row(binary.BigEndian.Uint64(key[len(start):])))
		})
		if err != nil {
			return nil, err
		}
	}
	return twins, nil
}
