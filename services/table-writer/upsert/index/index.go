// Package index is a sorted map on local disk for each keyed table. It is only a cache of what the
// warehouse has, so it is never synced, and is thrown away at any sign of damage.
package index

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Store holds the indexes of one process, which share its memory. It touches the disk only once one is used.
type Store struct {
	folder string
	memory int64
	log    *slog.Logger

	// mu is held for reading while db is in use.
	mu   sync.RWMutex
	db   *pebble.DB
	lock *pebble.Lock
	path string
	// damaged makes the next use start over. trouble is the last error in the background, such as a full disk.
	damaged atomic.Bool
	trouble atomic.Pointer[error]
}

// NewStore returns a store that keeps its files under a folder, and stays near so many bytes of memory.
func NewStore(folder string, memory int64, log *slog.Logger) *Store {
	return &Store{folder: folder, memory: memory, log: log}
}

// Close saves what is in memory, so that the next start need not catch up.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return
	}
	if flushed, err := s.db.AsyncFlush(); err == nil {
		select {
		case <-flushed:
		case <-time.After(3 * time.Second):
		}
	}
	_ = errors.Join(s.db.Close(), s.lock.Close())
	s.db, s.lock = nil, nil
}

// claim locks a folder of the store's own, since processes may share their scratch space.
func (s *Store) claim() (err error) {
	const mostProcesses = 64
	for slot := 0; s.lock == nil && slot < mostProcesses; slot++ {
		s.path = filepath.Join(s.folder, "index-"+strconv.Itoa(slot))
		if err := os.MkdirAll(s.path, 0o750); err != nil {
			return err
		}
		s.lock, err = pebble.LockDirectory(s.path, vfs.Default)
	}
	return err
}

func (s *Store) open() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil && !s.damaged.Load() {
		return nil
	} else if s.db != nil {
		_ = s.db.Close()
	}
	err := s.claim()
	if s.db = nil; err == nil && !s.damaged.Swap(false) {
		if s.db, err = pebble.Open(s.path, s.options()); err == nil {
			return nil
		}
	}
	if s.lock == nil {
		return err
	}
	s.log.Warn("the key index is damaged, and is made again from the tables", "folder", s.path)
	files, err := os.ReadDir(s.path)
	for _, file := range files {
		if file.Name() != "LOCK" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.path, file.Name())))
		}
	}
	if s.damaged.Store(false); err == nil {
		s.db, err = pebble.Open(s.path, s.options())
	}
	return err
}

func (s *Store) options() *pebble.Options {
	o := &pebble.Options{
		Lock: s.lock, Logger: logger{s}, FormatMajorVersion: pebble.FormatNewest,
		// With no log, a crash loses whole batches from the end, and an index then catches up from its mark.
		DisableWAL: true, CacheSize: s.memory / 2, MemTableSize: uint64(min(max(s.memory/4, 1<<20), 64<<20)), LBaseMaxBytes: 1 << 30,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { s.trouble.Store(&err) },
			DataCorruption:  func(pebble.DataCorruptionInfo) { s.damaged.Store(true) },
		},
	}
	o.TargetFileSizes[0] = 16 << 20
	return o
}

type logger struct{ *Store }

func (l logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.log.Debug("key index", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return. Without its manifest, the index is made again at the next start.
func (l logger) Fatalf(format string, args ...any) {
	manifests, _ := filepath.Glob(filepath.Join(l.path, "MANIFEST-*"))
	for _, manifest := range manifests {
		_ = os.Remove(manifest)
	}
	l.damaged.Store(true)
	panic("key index: " + fmt.Sprintf(format, args...))
}

func (s *Store) use(work func(*pebble.DB) error) (err error) {
	s.mu.RLock()
	if s.db == nil || s.damaged.Load() {
		s.mu.RUnlock()
		err = s.open()
		s.mu.RLock()
	}
	defer s.mu.RUnlock()
	if trouble := s.trouble.Swap(nil); trouble != nil && err == nil {
		err = *trouble
	}
	if err == nil && s.db != nil {
		err = work(s.db)
	} else if err == nil {
		err = pebble.ErrClosed
	}
	if pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) {
		s.damaged.Store(true)
	}
	if err != nil {
		return fault.New(fault.Retryable, fmt.Errorf("cannot use the key index: %w", err), "point --data at a folder that can be written and has room")
	}
	return nil
}
