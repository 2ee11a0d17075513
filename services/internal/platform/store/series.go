package store

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Series is a record that changes by compare-and-swap: each revision is an object that can be
// created only once. Revisions start at 1.
type Series[T any] struct {
	// Folder ends in a slash.
	Folder string
	// Keep is how many revisions stay.
	Keep int64
}

func (s Series[T]) key(revision int64) string { return fmt.Sprintf("%s%012d.json", s.Folder, revision) }

func (s Series[T]) revisions(ctx context.Context, files Reader) (oldest, newest int64, err error) {
	objects, err := files.List(ctx, s.Folder)
	for _, object := range objects {
		revision, parseErr := strconv.ParseInt(strings.TrimSuffix(path.Base(object.Key), ".json"), 10, 64)
		if parseErr != nil {
			continue
		}
		if oldest == 0 {
			oldest = revision
		}
		newest = revision
	}
	return oldest, newest, err
}

// Load returns the newest revision and its number, which is 0 if there is none. If that is still
// the known one, it reads nothing, and returns nil.
func (s Series[T]) Load(ctx context.Context, files Reader, known int64) (*T, int64, error) {
	_, newest, err := s.revisions(ctx, files)
	if err != nil || newest == known {
		return nil, known, err
	}
	content := new(T)
	if newest > 0 {
		if err := ReadRecord(ctx, files, s.key(newest), content); err != nil {
			return nil, known, err
		}
	}
	return content, newest, nil
}

// Save stores the revision after the given one, or returns ErrExists if someone else did.
func (s Series[T]) Save(ctx context.Context, files Store, after int64, content *T) error {
	data, err := EncodeRecord(content)
	if err != nil {
		return err
	}
	if _, err := CreateOnce(ctx, files, s.key(after+1), data); err != nil {
		return err
	}
	oldest, newest, err := s.revisions(ctx, files)
	if err != nil {
		// The revision is stored, but only the listing tells whether it counts.
		return fault.New(fault.Unknown, err, fault.Hint(err))
	}
	err = s.deleteOld(ctx, files, oldest, newest)
	if after+1 <= newest-s.Keep {
		// The number was free only because its revision had been deleted.
		return errors.Join(ErrExists, err)
	}
	return nil
}

// deleteOld deletes the revisions before the last Keep. A stray one far back does not make it try every number since.
func (s Series[T]) deleteOld(ctx context.Context, files Store, oldest, newest int64) error {
	for revision := oldest; revision <= newest-s.Keep; revision = max(revision+1, newest-2*s.Keep) {
		if err := files.Delete(ctx, s.key(revision)); err != nil {
			return err
		}
	}
	return nil
}
