package index

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Table is one table's map, and a mark that says what it is the index of. It is for one goroutine.
type Table struct {
	store *Store
	// prefix starts each key, and by itself is that of the mark.
	prefix []byte
	// opened is the database that the mark was read from. Writes to any other would land on nothing.
	opened *pebble.DB
	batch  *pebble.Batch
}

// Table returns the index of a table, which is empty at first.
func (s *Store) Table(name string) *Table {
	hash := sha256.Sum256([]byte(name))
	return &Table{store: s, prefix: hash[:8:8]}
}

// end is above every key of the table. Its own keys never start with that byte.
func (t *Table) end() []byte { return append(t.prefix, 0xff) }

func (t *Table) use(work func(*pebble.DB) error) error {
	return t.store.use(func(db *pebble.DB) error {
		if t.opened = cmp.Or(t.opened, db); t.opened != db {
			return errors.New("it was made again meanwhile")
		}
		return work(db)
	})
}

// Mark returns what was given to the last Save, or nil.
func (t *Table) Mark() (mark []byte, err error) {
	err = t.use(func(db *pebble.DB) error {
		value, closer, err := db.Get(t.prefix)
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		mark = slices.Clone(value)
		return closer.Close()
	})
	return mark, err
}

func (t *Table) iterate(work func(*pebble.Iterator)) error {
	return t.use(func(db *pebble.DB) error {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: append(t.prefix, 0), UpperBound: t.end()})
		if err != nil {
			return err
		}
		work(it)
		return it.Close()
	})
}

// Look calls found for each of count keys that the map has. It is fastest if they are in order. A value
// is valid only during its call.
func (t *Table) Look(count int, key func(i int) []byte, found func(i int, value []byte)) error {
	return t.iterate(func(it *pebble.Iterator) {
		full := slices.Clone(t.prefix)
		for i := 0; i < count && it.Error() == nil; i++ {
			if full = append(full[:len(t.prefix)], key(i)...); it.SeekGE(full) && bytes.Equal(it.Key(), full) {
				found(i, it.Value())
			}
		}
	})
}

// Prune removes the entries whose value is of no more use.
func (t *Table) Prune(useless func(value []byte) bool) error {
	for from := t.prefix; from != nil; {
		var keys [][]byte
		err := t.iterate(func(it *pebble.Iterator) {
			more := it.SeekGE(from)
			for ; more && len(keys) < 1<<16; more = it.Next() {
				if useless(it.Value()) {
					keys = append(keys, slices.Clone(it.Key()[len(t.prefix):]))
				}
			}
			if from = nil; more {
				from = slices.Clone(it.Key())
			}
		})
		for i := 0; i < len(keys) && err == nil; i++ {
			err = t.Set(keys[i], nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Clear empties the map, and removes the mark.
func (t *Table) Clear() error {
	t.batch = nil
	return t.use(func(db *pebble.DB) error { return db.DeleteRange(t.prefix, t.end(), pebble.NoSync) })
}

// Set gives a key a value, or with nil removes it. That counts from the next Save at the latest.
func (t *Table) Set(key, value []byte) error {
	if t.batch == nil {
		t.batch = new(pebble.Batch)
	}
	var op *pebble.DeferredBatchOp
	if value == nil {
		op = t.batch.DeleteDeferred(len(t.prefix) + len(key))
	} else {
		op = t.batch.SetDeferred(len(t.prefix)+len(key), len(value))
	}
	copy(op.Key[copy(op.Key, t.prefix):], key)
	copy(op.Value, value)
	if err := op.Finish(); err != nil || t.batch.Len() < 256<<10 {
		return err
	}
	return t.write()
}

func (t *Table) write() error {
	batch := t.batch
	t.batch = nil
	return t.use(func(db *pebble.DB) error { return db.Apply(batch, pebble.NoSync) })
}

// Save writes what was Set, and then the mark. After a crash an index has some of the writes that came
// after its mark, and all before it.
func (t *Table) Save(mark []byte) error {
	if err := t.Set(nil, mark); err != nil || t.batch == nil {
		return err
	}
	return t.write()
}
