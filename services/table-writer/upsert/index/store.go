// Package index keeps sorted maps on local disk for each keyed table. They are only a cache of what the
// warehouse has, so they are never synced, and are thrown away at any sign of damage.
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

const (
	// closeTimeout bounds how long Close waits for the memory to be saved.
	closeTimeout = 3 * time.Second
	// maxProcesses is how many stores can share one scratch folder.
	maxProcesses = 64
)

// Store holds the indexes of one process, which share its memory. It touches the disk only once one is used.
type Store struct {
	folder string
	memory int64
	log    *slog.Logger

	// forgetting lets one Forget run at a time.
	forgetting sync.Mutex

	// mu guards the fields below it, up to damaged, and is held for reading while db is in use.
	mu   sync.RWMutex
	db   *pebble.DB
	lock *pebble.Lock
	path string
	// starts counts how often the database was opened with other contents than it had, and destroyed how often Forget has
	// cleared each index, by its prefix.
	starts    int
	destroyed map[string]int
	// erasures are those of the last Forget.
	erasures Erasures

	// damaged makes the next use start over with an empty database.
	damaged atomic.Bool
	// trouble is the last error in the background, such as a full disk. The next use returns it.
	trouble atomic.Pointer[error]
}

// NewStore returns a store that keeps its files under a folder, and stays near so many bytes of memory.
func NewStore(folder string, memory int64, log *slog.Logger) *Store {
	return &Store{folder: folder, memory: memory, log: log, destroyed: map[string]int{}}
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
		case <-time.After(closeTimeout):
		}
	}
	// An index that does not close well is made again from its table.
	_ = s.db.Close()
	_ = s.lock.Close()
	s.db = nil
	s.lock = nil
}

// MayHoldAny is false if no index has ever been kept in the store's folder. Unlike a look at an index, it makes no file.
func (s *Store) MayHoldAny() bool {
	_, err := os.Stat(s.slotPath(0))
	return err == nil
}

func (s *Store) slotPath(slot int) string {
	return filepath.Join(s.folder, "index-"+strconv.Itoa(slot))
}

// claim locks a folder of the store's own, unless it has one. Processes may share their scratch space.
func (s *Store) claim() (err error) {
	for slot := 0; s.lock == nil && slot < maxProcesses; slot++ {
		s.path = s.slotPath(slot)
		if err := os.MkdirAll(s.path, 0o750); err != nil {
			return err
		}
		s.lock, err = pebble.LockDirectory(s.path, vfs.Default)
	}
	return err
}

// open opens the database. If that is damaged, or does not open, it starts an empty one.
func (s *Store) open() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		if !s.damaged.Load() {
			return nil // another goroutine was first
		}
		_ = s.db.Close()
		s.db = nil
	}
	if err := s.claim(); err != nil {
		return err
	}

	s.starts++
	if files, _ := os.ReadDir(s.path); len(files) <= 1 && s.erasures != nil {
		// A folder with nothing but its lock has no key from before any erasure.
		if err := s.erasures.write(s.path); err != nil {
			return err
		}
	}

	wasDamaged := s.damaged.Swap(false)
	if !wasDamaged {
		s.db, err = pebble.Open(s.path, s.options())
		if err == nil {
			return nil
		}
	}

	s.log.Warn("the key index is damaged, and is made again from the tables", "folder", s.path)
	err = removeFiles(s.path)
	s.damaged.Store(false) // the Open that failed may have set it
	if err != nil {
		return err
	}
	s.db, err = pebble.Open(s.path, s.options())
	return err
}

// removeFiles empties a store's folder but for its lock and its erasures.
func removeFiles(folder string) error {
	files, err := os.ReadDir(folder)
	errs := []error{err}
	for _, file := range files {
		if file.Name() != "LOCK" && file.Name() != erasuresFile {
			errs = append(errs, os.RemoveAll(filepath.Join(folder, file.Name())))
		}
	}
	return errors.Join(errs...)
}

func (s *Store) options() *pebble.Options {
	options := &pebble.Options{
		Lock:               s.lock,
		Logger:             logger{s},
		FormatMajorVersion: pebble.FormatNewest,
		// With no log, a crash loses whole batches from the end, and an index then catches up from its saved state.
		DisableWAL:    true,
		CacheSize:     s.memory / 2,
		MemTableSize:  uint64(min(max(s.memory/4, 1<<20), 64<<20)),
		LBaseMaxBytes: 1 << 30,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { s.trouble.Store(&err) },
			DataCorruption:  func(pebble.DataCorruptionInfo) { s.damaged.Store(true) },
		},
	}
	options.TargetFileSizes[0] = 16 << 20
	// An excise hides deleted keys, and leaves them in their file.
	options.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	return options
}

// logger implements pebble.Logger.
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

// use calls work with the database, which it opens if need be. An error that shows damage makes the next use start over.
func (s *Store) use(work func(*pebble.DB) error) error {
	var openErr error
	s.mu.RLock()
	if s.db == nil || s.damaged.Load() {
		s.mu.RUnlock()
		openErr = s.open()
		s.mu.RLock()
	}
	defer s.mu.RUnlock()

	var err error
	trouble := s.trouble.Swap(nil)
	switch {
	case openErr != nil:
		err = openErr
	case trouble != nil:
		err = *trouble
	case s.db == nil:
		err = pebble.ErrClosed
	default:
		err = work(s.db)
	}
	if err == nil {
		return nil
	}

	if pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) {
		s.damaged.Store(true)
	}
	err = fmt.Errorf("cannot use the key index: %w", err)
	return fault.New(fault.Retryable, err, "point --data at a folder that can be written and has room")
}
