package index

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Clear leaves an index's keys in the database's files until those happen to be compacted. After an erasure no file may
// have them. This file sees to that, also for an erasure that came while the process was down.

// erasuresFile is where a folder's Erasures are stored.
const erasuresFile = "erasures.json"

// Erasures has, by table, a text that changes with each erasure of it.
type Erasures map[string]string

// Forget destroys the index of each table that has had an erasure since the last call, by any process with this folder.
// That includes the folders of processes which have ended. Whoever is using such an index gets an error.
func (s *Store) Forget(ctx context.Context, erasures Erasures) error {
	s.forgetting.Lock()
	defer s.forgetting.Unlock()
	if len(erasures) == 0 {
		return nil
	}
	s.mu.Lock()
	s.erasures = erasures
	holdsAny := s.MayHoldAny()
	s.mu.Unlock()
	if !holdsAny {
		return nil
	}

	var outdated []string
	err := s.use(func(db *pebble.DB) error {
		outdated = erasures.since(readErasures(s.path))
		return nil
	})
	if err == nil && len(outdated) > 0 {
		err = s.destroy(ctx, outdated, erasures)
	}
	if err != nil {
		return err
	}
	return s.emptyIdleFolders(erasures)
}

// since returns the tables whose text differs from an earlier one.
func (e Erasures) since(earlier Erasures) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(e)), func(table string) bool { return e[table] == earlier[table] })
}

// readErasures returns none if the file cannot be read, which at worst has an index built again.
func readErasures(folder string) (erasures Erasures) {
	data, _ := os.ReadFile(filepath.Join(folder, erasuresFile))
	_ = json.Unmarshal(data, &erasures)
	return erasures
}

func (e Erasures) write(folder string) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, erasuresFile), data, 0o600)
}

// destroy removes the tables' indexes from every file. The other indexes stay, and are held up only while the database
// is opened again.
func (s *Store) destroy(ctx context.Context, tables []string, erasures Erasures) error {
	for _, table := range tables {
		x := s.Index(table)
		if err := s.clearUnderUsers(x); err != nil {
			return err
		}
		err := s.use(func(db *pebble.DB) error { return db.Compact(ctx, x.prefix, x.end(), false) })
		if err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.reopen(); err != nil {
		s.damaged.Store(true)
		return err
	}
	return erasures.write(s.path)
}

// clearUnderUsers clears an index, and makes each Index of its table that has been used fail from then on.
func (s *Store) clearUnderUsers(x *Index) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return pebble.ErrClosed
	}
	s.destroyed[string(x.prefix)]++
	return s.db.DeleteRange(x.prefix, x.end(), pebble.NoSync)
}

// reopen starts a new manifest and deletes the others, since a manifest has the first and the last key of each file
// that there ever was. The caller holds mu.
func (s *Store) reopen() (err error) {
	if s.db == nil {
		return pebble.ErrClosed
	}
	db := s.db
	s.db = nil
	flushErr := db.Flush()
	if err := errors.Join(flushErr, db.Close()); err != nil {
		return err
	}
	former, err := filepath.Glob(filepath.Join(s.path, "MANIFEST-*"))
	if err != nil {
		return err
	}
	s.db, err = pebble.Open(s.path, s.options())
	if err != nil {
		return err
	}
	for _, manifest := range former {
		if err := os.RemoveAll(manifest); err != nil {
			return err
		}
	}
	// A virtual file is a part of another, which still has all its keys. Earlier releases made such files.
	if s.db.Metrics().NumVirtual() > 0 {
		return s.startOver()
	}
	return nil
}

// startOver replaces the open database with an empty one. The caller holds mu.
func (s *Store) startOver() (err error) {
	_ = s.db.Close() // its files are about to go
	s.db = nil
	s.starts++
	if err := removeFiles(s.path); err != nil {
		return err
	}
	s.db, err = pebble.Open(s.path, s.options())
	return err
}

// emptyIdleFolders empties the folders that no process holds, unless they have seen every erasure.
func (s *Store) emptyIdleFolders(erasures Erasures) error {
	for slot := range maxProcesses {
		folder := s.slotPath(slot)
		if _, err := os.Stat(folder); err != nil || len(erasures.since(readErasures(folder))) == 0 {
			continue
		}
		lock, err := pebble.LockDirectory(folder, vfs.Default)
		if err != nil {
			continue // its process deals with it
		}
		err = removeFiles(folder)
		if err == nil {
			err = erasures.write(folder)
		}
		if err := errors.Join(err, lock.Close()); err != nil {
			return err
		}
	}
	return nil
}
