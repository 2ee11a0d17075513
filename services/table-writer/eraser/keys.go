package eraser

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
)

// mostKeys bounds the keys of one erasure, which are held in memory.
const mostKeys = 1_000_000

// keySet is the keys to erase, as judge.keyOf encodes them. It is safe for concurrent use.
type keySet struct {
	mu   sync.RWMutex
	keys map[string]struct{}
	// firsts has the sort value of each key's first column, in order. It is nil after a change, until it is needed.
	firsts [][]byte
}

func newKeySet() *keySet { return &keySet{keys: map[string]struct{}{}} }

// add reports false if the set is full.
func (s *keySet) add(key []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[string(key)] = struct{}{}
	s.firsts = nil
	return len(s.keys) <= mostKeys
}

func (s *keySet) has(key []byte) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, found := s.keys[string(key)]
	return found
}

func (s *keySet) all() (keys [][]byte) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, key := range slices.Sorted(maps.Keys(s.keys)) {
		keys = append(keys, []byte(key))
	}
	return keys
}

// overlap reports whether the first column of some key lies within bounds, as catalog.File.Range gives them.
func (s *keySet) overlap(low, high []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firsts == nil {
		for key := range s.keys {
			first, _ := row.Bytes([]byte(key), 0)
			s.firsts = append(s.firsts, first)
		}
		slices.SortFunc(s.firsts, bytes.Compare)
	}
	at, _ := slices.BinarySearchFunc(s.firsts, low, bytes.Compare)
	return at < len(s.firsts) && (high == nil || bytes.Compare(s.firsts[at], high) <= 0)
}
