package store

import (
	"errors"
	"os"
	"syscall"
)

// ErrLocked means that another process of this machine has a warehouse's directory in a way that excludes this one.
var ErrLocked = errors.New("another lakemill has locked the warehouse")

// Lock takes an advisory lock on a warehouse that is a directory: services share it, and a relocation has it alone. It ends
// with unlock or with the process. It does nothing on S3, or on a file system that has no such locks.
func Lock(s Store, alone bool) (unlock func(), err error) {
	dir, isDir := s.(*Dir)
	if !isDir {
		return func() {}, nil
	}
	folder, err := os.Open(dir.root)
	if err != nil {
		return nil, dirError(err)
	}
	unlock = func() { _ = folder.Close() }
	mode := syscall.LOCK_SH
	if alone {
		mode = syscall.LOCK_EX
	}
	if err := syscall.Flock(int(folder.Fd()), mode|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		unlock()
		return nil, ErrLocked
	}
	return unlock, nil
}
