package index

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// writeBytes is the size at which the pending writes go to the database without waiting for Save.
	writeBytes = 256 << 10
	// pruneKeys bounds how many keys Prune holds in memory.
	pruneKeys = 1 << 16
)

// Index is one table's map, and a state that says which version of the table it is of. It is for one goroutine.
type Index struct {
	store *Store
	// prefix starts each of the index's keys in the database. By itself it is the key of the state. It has no spare
	// capacity, so appending to it makes a copy.
	prefix []byte
	// opened is the database that the index first used. If the store starts over, that one's contents are gone, and
	// further writes would make an index with holes.
	opened *pebble.DB
	// pending has the writes that are not in the database yet, or is nil.
	pending *pebble.Batch
}

// Index returns the index of a table, which is empty at first.
func (s *Store) Index(table string) *Index {
	hash := sha256.Sum256([]byte(table))
	return &Index{store: s, prefix: hash[:8:8]}
}

// end is above every key of the index, since none of the map's keys starts with the byte 0xff.
func (x *Index) end() []byte { return append(x.prefix, 0xff) }

func (x *Index) use(work func(*pebble.DB) error) error {
	return x.store.use(func(db *pebble.DB) error {
		if x.opened == nil {
			x.opened = db
		}
		if x.opened != db {
			return errors.New("it was made again meanwhile")
		}
		return work(db)
	})
}

// State returns what was given to the last Save, or nil.
func (x *Index) State() (state []byte, err error) {
	err = x.use(func(db *pebble.DB) error {
		value, closer, err := db.Get(x.prefix)
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		state = slices.Clone(value)
		return closer.Close()
	})
	return state, err
}

// iterate gives work an iterator over the map, without the state. It returns the iterator's error.
func (x *Index) iterate(work func(*pebble.Iterator)) error {
	return x.use(func(db *pebble.DB) error {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: append(x.prefix, 0), UpperBound: x.end()})
		if err != nil {
			return err
		}
		work(it)
		return it.Close()
	})
}

// Lookup calls found for each of count keys that the map has. It is fastest if they are in order. A value is valid only
// during its call.
func (x *Index) Lookup(count int, key func(i int) []byte, found func(i int, value []byte)) error {
	return x.iterate(func(it *pebble.Iterator) {
		prefixed := slices.Clone(x.prefix)
		for i := 0; i < count && it.Error() == nil; i++ {
			prefixed = append(prefixed[:len(x.prefix)], key(i)...)
			valid := it.SeekGE(prefixed)
			if valid && bytes.Equal(it.Key(), prefixed) {
				found(i, it.Value())
			}
		}
	})
}

// Prune removes the entries whose value is of no more use.
func (x *Index) Prune(useless func(value []byte) bool) error {
	for from := x.prefix; from != nil; {
		keys, next, err := x.findUseless(from, useless)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if err := x.Set(key, nil); err != nil {
				return err
			}
		}
		from = next
	}
	return nil
}

// findUseless returns up to pruneKeys keys of the map, from a key of the database on. next is where to go on, or nil.
func (x *Index) findUseless(from []byte, useless func(value []byte) bool) (keys [][]byte, next []byte, err error) {
	err = x.iterate(func(it *pebble.Iterator) {
		for valid := it.SeekGE(from); valid; valid = it.Next() {
			if len(keys) == pruneKeys {
				next = slices.Clone(it.Key())
				return
			}
			if useless(it.Value()) {
				keys = append(keys, slices.Clone(it.Key()[len(x.prefix):]))
			}
		}
	})
	return keys, next, err
}

// Clear empties the map, and removes the state.
func (x *Index) Clear() error {
	x.pending = nil
	return x.use(func(db *pebble.DB) error { return db.DeleteRange(x.prefix, x.end(), pebble.NoSync) })
}

// Set gives a key a value, or with nil removes it. That takes effect at the next Save, or earlier.
func (x *Index) Set(key, value []byte) error {
	if x.pending == nil {
		x.pending = new(pebble.Batch)
	}
	// A deferred operation lets the prefix and the key be copied straight into the batch.
	var op *pebble.DeferredBatchOp
	if value == nil {
		op = x.pending.DeleteDeferred(len(x.prefix) + len(key))
	} else {
		op = x.pending.SetDeferred(len(x.prefix)+len(key), len(value))
	}
	copy(op.Key, x.prefix)
	copy(op.Key[len(x.prefix):], key)
	copy(op.Value, value)
	if err := op.Finish(); err != nil {
		return err
	}

	if x.pending.Len() < writeBytes {
		return nil
	}
	return x.writePending()
}

func (x *Index) writePending() error {
	batch := x.pending
	if batch == nil {
		return nil
	}
	x.pending = nil
	return x.use(func(db *pebble.DB) error { return db.Apply(batch, pebble.NoSync) })
}

// Save writes what was Set, and then the state. After a crash an index has all the writes that came before its state,
// and may have some of those after it.
func (x *Index) Save(state []byte) error {
	if err := x.Set(nil, state); err != nil {
		return err
	}
	return x.writePending()
}
