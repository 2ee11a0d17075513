package index

import (
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// writeBytes is the size at which the pending writes go to the database without waiting for Save.
const writeBytes = 256 << 10

// Index is one table's maps, and a state that says which version of the table they are of. It is for one goroutine.
type Index struct {
	store *Store
	// prefix starts each of the index's keys in the database. By itself it is the key of the state. It has no spare
	// capacity, so appending to it makes a copy.
	prefix []byte
	// life is zero until the index is first used. It changes if the store starts over or forgets the index: the contents
	// are gone then, and further writes would make an index with holes.
	life int
	// pending has the writes that are not in the database yet, or is nil.
	pending *pebble.Batch
}

// Index returns the index of a table, which is empty at first.
func (s *Store) Index(table string) *Index {
	hash := sha256.Sum256([]byte(table))
	return &Index{store: s, prefix: hash[:8:8]}
}

// end is above every key of the index, since no map has the number 0xff.
func (x *Index) end() []byte { return append(x.prefix, 0xff) }

func (x *Index) use(work func(*pebble.DB) error) error {
	return x.store.use(func(db *pebble.DB) error {
		life := x.store.starts + x.store.destroyed[string(x.prefix)]
		if x.life == 0 {
			x.life = life
		}
		if x.life != life {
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

// Clear empties the maps, and removes the state.
func (x *Index) Clear() error {
	x.pending = nil
	return x.use(func(db *pebble.DB) error { return db.DeleteRange(x.prefix, x.end(), pebble.NoSync) })
}

// Remove is Clear for an index that will not be filled again. It gives the disk back in the background.
func (x *Index) Remove() error {
	if err := x.Clear(); err != nil {
		return err
	}
	// The database deletes the files that a range covers only once that range has left its memory.
	return x.use(func(db *pebble.DB) error {
		_, err := db.AsyncFlush()
		return err
	})
}

// set gives the key that follows a prefix a value, or with nil removes it.
func (x *Index) set(prefix, key, value []byte) error {
	if x.pending == nil {
		x.pending = new(pebble.Batch)
	}
	// A deferred operation lets the prefix and the key be copied straight into the batch.
	var op *pebble.DeferredBatchOp
	if value == nil {
		op = x.pending.DeleteDeferred(len(prefix) + len(key))
	} else {
		op = x.pending.SetDeferred(len(prefix)+len(key), len(value))
	}
	copy(op.Key, prefix)
	copy(op.Key[len(prefix):], key)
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
	if err := x.set(x.prefix, nil, state); err != nil {
		return err
	}
	return x.writePending()
}
