package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Dir is a warehouse in a directory. An object is written beside its place under a name that ends in
// ".part", synced, and then linked or renamed into place. What a crash leaves behind starts with
// the object's key, so whoever cleans up by prefix removes that too.
type Dir struct{ root string }

// NewDir returns the warehouse in root, which is made by the first write.
func NewDir(root string) (*Dir, error) {
	absolute, err := filepath.Abs(root)
	if err != nil || root == "" {
		return nil, badLocation("set --warehouse to a directory or to s3://bucket/prefix", "%q is not a path", root)
	}
	return &Dir{absolute}, nil
}

// URL implements Reader. Iceberg's readers take the path as it is, without percent-decoding.
func (d *Dir) URL(key string) string { return "file://" + path.Join(filepath.ToSlash(d.root), key) }

func (d *Dir) path(key string) (string, error) {
	return filepath.Join(d.root, filepath.FromSlash(key)), checkKey(key)
}

func (d *Dir) open(key string) (*os.File, error) {
	name, err := d.path(key)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	return file, dirError(err)
}

// Get implements Reader.
func (d *Dir) Get(_ context.Context, key string) ([]byte, Object, error) {
	file, err := d.open(key)
	if err != nil {
		return nil, Object{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, Object{}, dirError(err)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, describe(key, info), dirError(err)
}

// ReadAt implements Reader.
func (d *Dir) ReadAt(_ context.Context, key string, p []byte, offset int64) error {
	file, err := d.open(key)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return tooShort(d.URL(key))
	}
	return dirError(err)
}

func tooShort(url string) error {
	return fault.Permanentf("restore the file from a backup", "%s is %w", url, ErrTooShort)
}

// Stat implements Reader.
func (d *Dir) Stat(_ context.Context, key string) (Object, error) {
	name, err := d.path(key)
	if err != nil {
		return Object{}, err
	}
	info, err := os.Stat(name)
	if err != nil {
		return Object{}, dirError(err)
	}
	return describe(key, info), nil
}

func describe(key string, info fs.FileInfo) Object {
	return Object{key, info.Size(), info.ModTime(), fmt.Sprintf("%x-%x", info.ModTime().UnixNano(), info.Size())}
}

func (d *Dir) entries(folder string) ([]fs.DirEntry, error) {
	name, err := d.path(folder)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, dirError(err)
}

// List implements Reader.
func (d *Dir) List(ctx context.Context, prefix string) ([]Object, error) {
	folder, start := path.Split(prefix)
	entries, err := d.entries(folder)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), start) {
			continue
		}
		if entry.IsDir() {
			below, err := d.List(ctx, folder+entry.Name()+"/")
			if err != nil {
				return nil, err
			}
			objects = append(objects, below...)
		} else if info, err := entry.Info(); err == nil {
			objects = append(objects, describe(folder+entry.Name(), info))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, dirError(err)
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	return objects, nil
}

// Folders implements Reader.
func (d *Dir) Folders(_ context.Context, folder string) ([]string, error) {
	entries, err := d.entries(folder)
	var names []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Put implements Store.
func (d *Dir) Put(_ context.Context, key string, body *io.SectionReader) error {
	_, err := d.write(key, body, os.Rename)
	return err
}

// Create implements Store. A hard link fails if its name is taken, where a rename would not.
func (d *Dir) Create(_ context.Context, key string, data []byte) (string, error) {
	return d.write(key, Bytes(data), func(from, to string) error {
		err := os.Link(from, to)
		if errors.Is(err, fs.ErrExist) {
			return ErrExists
		}
		return err
	})
}

// write stores the body under a temporary name, and has place give it the key's. It returns the object's tag.
func (d *Dir) write(key string, body *io.SectionReader, place func(from, to string) error) (string, error) {
	name, err := d.path(key)
	if err != nil {
		return "", err
	}
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return "", dirError(err)
	}
	part := name + "." + rand.Text()[:10] + ".part"
	file, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return "", dirError(err)
	}
	defer os.Remove(part)
	info, err := writeDurably(file, body)
	closeErr := file.Close()
	if err := errors.Join(err, closeErr); err != nil {
		return "", dirError(err)
	}
	if err := place(part, name); err != nil {
		return "", dirError(err)
	}
	// The object is visible by now, so an error here must not be classed as a clean refusal.
	return describe(key, info).Tag, syncFolder(filepath.Dir(name))
}

// writeDurably returns once the body is on the disk.
func writeDurably(file *os.File, body *io.SectionReader) (fs.FileInfo, error) {
	// Wrapping the file hides its ReadFrom, which would copy through a small buffer of its own.
	buffer := make([]byte, min(body.Size()+1, 1<<20))
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, io.NewSectionReader(body, 0, body.Size()), buffer); err != nil {
		return nil, err
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	return file.Stat()
}

// makeFolder also syncs the parent of each folder that it makes, or a power cut could take the
// folder with everything in it.
func makeFolder(name string) error {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(name))
}

func syncFolder(name string) error {
	folder, err := os.Open(name)
	if err != nil {
		return err
	}
	syncErr := folder.Sync()
	closeErr := folder.Close()
	return errors.Join(syncErr, closeErr)
}

// Delete implements Store.
func (d *Dir) Delete(ctx context.Context, key string) error {
	countDelete(ctx)
	name, err := d.path(key)
	if err != nil {
		return err
	}
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return dirError(err)
	}
	return nil
}

func dirError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w", ErrNotFound, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fault.New(fault.Permanent, err, "let this process read and write that folder")
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR):
		return fault.New(fault.Permanent, err, "move away what is in the way at that path")
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fault.New(fault.Retryable, err, "free some space on the warehouse's disk")
	}
	return err
}
