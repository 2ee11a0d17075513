// Package store is the warehouse as a flat space of objects, on S3 or in a directory. An object
// appears whole or not at all, and is durable once its write has returned.
package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

var (
	// ErrNotFound means that no object has the key.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that Create found the key taken.
	ErrExists = errors.New("the object exists")
	// ErrTooShort means that an object ends before the part that was asked for.
	ErrTooShort = errors.New("shorter than the table's metadata says")
	// ErrBadLocation means that the warehouse or its keys were given wrongly.
	ErrBadLocation = errors.New("cannot use the warehouse")
)

// Object describes a stored object.
type Object struct {
	Key      string    `json:"key"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Tag differs between two objects that had the same key and other content.
	Tag string `json:"tag"`
}

// Reader is the half of a store that changes nothing. Keys are relative paths with forward slashes.
type Reader interface {
	// Get returns a whole object, or ErrNotFound.
	Get(ctx context.Context, key string) ([]byte, Object, error)
	// ReadAt fills p from the offset on. An object that ends early is an error.
	ReadAt(ctx context.Context, key string, p []byte, offset int64) error
	// Stat describes an object, or returns ErrNotFound.
	Stat(ctx context.Context, key string) (Object, error)
	// List returns every object whose key starts with prefix, at any depth, ordered by key.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Folders returns the names one level below folder, which is empty or ends in a slash.
	Folders(ctx context.Context, folder string) ([]string, error)
	// URL is the address by which other programs find the key.
	URL(key string) string
}

// Store is a warehouse. After any error, a write may still have happened.
type Store interface {
	Reader
	// Put writes an object, replacing any that has the key.
	Put(ctx context.Context, key string, body *io.SectionReader) error
	// Create writes an object only if the key is free, and returns its tag. Any error, ErrExists
	// too, can come after this very call has written the object: use CreateOnce.
	Create(ctx context.Context, key string, data []byte) (string, error)
	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, key string) error
}

// Options says how to reach a warehouse.
type Options struct {
	// Location is a directory, a file:// URL or an s3:// URL.
	Location string
	// IAM allows instance and pod credentials, which come from a cloud metadata address.
	IAM bool
}

// Open checks the options and returns the store, without touching it.
func Open(options Options) (Store, error) {
	scheme, rest, found := strings.Cut(options.Location, "://")
	switch {
	case !found:
		return NewDir(options.Location)
	case scheme == "file":
		return NewDir(rest)
	case scheme == "s3" || scheme == "s3a":
		return openS3(rest, options.IAM)
	}
	return nil, badLocation("set --warehouse to a directory or to s3://bucket/prefix", "the scheme %q is not known", scheme)
}

func badLocation(hint, format string, args ...any) error {
	return fault.New(fault.Permanent, fmt.Errorf("%w: %s", ErrBadLocation, fmt.Sprintf(format, args...)), hint)
}

// Prepare makes a missing bucket. It refuses a warehouse of a later format version before it writes
// anything, and a store on which two commits could both win.
func Prepare(ctx context.Context, s Store) error {
	if bucket, ok := s.(*S3); ok {
		if err := bucket.ensureBucket(ctx); err != nil {
			return err
		}
	}
	if err := markFormat(ctx, s); err != nil {
		return err
	}
	key := "_lakemill/probe/" + rand.Text()
	if _, err := CreateOnce(ctx, s, key, []byte("first")); err != nil {
		return err
	}
	_, second := s.Create(ctx, key, []byte("second"))
	if err := s.Delete(ctx, key); err != nil {
		return err
	}
	if second == nil {
		return badLocation("use a store that honours If-None-Match on PUT, such as MinIO or S3",
			"%s overwrote an object in spite of a condition, so commits could be lost", s.URL(""))
	}
	if !errors.Is(second, ErrExists) {
		return second
	}
	return nil
}

// Bytes wraps data for Put.
func Bytes(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// CreateOnce is Create with its outcome settled. No error proves that nothing was written, since a client
// library or a proxy may have repeated the request, so after any error the key is read back. data must
// be unique to the caller, or else mean the same whoever wrote it.
//
// The result is the tag; ErrExists if someone else has the key; a permanent error if the store refused the
// only request and the key is free; or an error of class fault.Unknown.
func CreateOnce(ctx context.Context, s Store, key string, data []byte) (string, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		tag, err := s.Create(ctx, key, data)
		if err == nil {
			return tag, nil
		}
		stored, object, readErr := s.Get(ctx, key)
		wasRefused := attempt == 1 && fault.ClassOf(err) == fault.Permanent
		switch {
		case readErr == nil && bytes.Equal(stored, data):
			return object.Tag, nil
		case readErr == nil:
			return "", ErrExists
		case errors.Is(readErr, ErrNotFound) && wasRefused:
			return "", err
		case errors.Is(err, ErrExists):
			// Whose object it is stays unknown, so the caller must not see ErrExists.
			err = readErr
		}
		if attempt == attempts || ctx.Err() != nil {
			return "", fault.New(fault.Unknown, err, fault.Hint(err))
		}
	}
}

// ReaderAt reads one object in pieces.
func ReaderAt(ctx context.Context, s Reader, key string, size int64) *io.SectionReader {
	return io.NewSectionReader(objectReader{ctx, s, key}, 0, size)
}

type objectReader struct {
	ctx   context.Context
	store Reader
	key   string
}

func (r objectReader) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := r.store.ReadAt(r.ctx, r.key, p, offset); err != nil {
		return 0, &ReadError{err}
	}
	return len(p), nil
}

// ReadError marks an error of the store that passed through a file format's reader, so that an
// outage is not taken for a damaged file.
type ReadError struct{ error }

func (e *ReadError) Unwrap() error { return e.error }

// checkKey keeps every key inside the warehouse.
func checkKey(key string) error {
	for part := range strings.SplitSeq(key, "/") {
		if part == ".." || part == "." || strings.ContainsAny(part, "\\\x00") || strings.HasPrefix(key, "/") {
			return fault.Permanentf("", "%q is not a path inside the warehouse", key)
		}
	}
	return nil
}
