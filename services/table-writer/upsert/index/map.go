package index

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// pruneKeys bounds how many keys Prune holds in memory.
const pruneKeys = 1 << 16

// Map is one of an index's sorted maps. A read sees every earlier Set. The function that a read calls must not use the
// index, and the bytes that it gets are valid only during its call.
type Map struct {
	index *Index
	// prefix starts each of the map's keys in the database, and end is above them all.
	prefix, end []byte
}

// Map returns the map with a number below 0xff, which is empty at first.
func (x *Index) Map(number byte) *Map {
	return &Map{index: x, prefix: slices.Clip(append(x.prefix, number)), end: append(x.prefix, number+1)}
}

// Set gives a key a value, or with nil removes it.
func (m *Map) Set(key, value []byte) error { return m.index.set(m.prefix, key, value) }

// iterate gives work an iterator over the map. It returns the iterator's error.
func (m *Map) iterate(work func(*pebble.Iterator)) error {
	if err := m.index.writePending(); err != nil {
		return err
	}
	return m.index.use(func(db *pebble.DB) error {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: m.prefix, UpperBound: m.end})
		if err != nil {
			return err
		}
		work(it)
		return it.Close()
	})
}

// Lookup calls found for each of count keys that the map has. It is fastest if they are in order.
func (m *Map) Lookup(count int, key func(i int) []byte, found func(i int, value []byte)) error {
	return m.iterate(func(it *pebble.Iterator) {
		prefixed := slices.Clone(m.prefix)
		for i := 0; i < count && it.Error() == nil; i++ {
			prefixed = append(prefixed[:len(m.prefix)], key(i)...)
			valid := it.SeekGE(prefixed)
			if valid && bytes.Equal(it.Key(), prefixed) {
				found(i, it.Value())
			}
		}
	})
}

// Each calls each with the entries whose key has a start, in order.
func (m *Map) Each(start []byte, each func(key, value []byte)) error {
	prefixed := append(m.prefix, start...)
	return m.iterate(func(it *pebble.Iterator) {
		for valid := it.SeekGE(prefixed); valid && bytes.HasPrefix(it.Key(), prefixed); valid = it.Next() {
			each(it.Key()[len(m.prefix):], it.Value())
		}
	})
}

// Prune removes the entries whose value is of no more use.
func (m *Map) Prune(useless func(value []byte) bool) error {
	for from := m.prefix; from != nil; {
		keys, next, err := m.findUseless(from, useless)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if err := m.Set(key, nil); err != nil {
				return err
			}
		}
		from = next
	}
	return nil
}

// findUseless returns up to pruneKeys keys of the map, from a key of the database on. next is where to go on, or nil.
func (m *Map) findUseless(from []byte, useless func(value []byte) bool) (keys [][]byte, next []byte, err error) {
	err = m.iterate(func(it *pebble.Iterator) {
		for valid := it.SeekGE(from); valid; valid = it.Next() {
			if len(keys) == pruneKeys {
				next = slices.Clone(it.Key())
				return
			}
			if useless(it.Value()) {
				keys = append(keys, slices.Clone(it.Key()[len(m.prefix):]))
			}
		}
	})
	return keys, next, err
}
