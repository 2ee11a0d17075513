package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// LocationResolver is a warehouse whose tables lie wherever a REST catalog says. A key that starts with a
// table's folder leads to its location, and lakemill's own records stay in the warehouse.
type LocationResolver struct {
	warehouse Store
	iam       bool
	// find is asked to Mount a folder that has no known location.
	find func(ctx context.Context, folder string) error

	mu      sync.Mutex
	mounts  map[string]mount
	buckets map[string]Store
}

// mount is a folder as a prefix of a bucket, or of the file system.
type mount struct {
	folder, location, prefix string
	root                     Store
}

// inner turns a key of the warehouse into one of the mount's root, and outer does the reverse for an object.
func (m mount) inner(key string) string { return m.prefix + strings.TrimPrefix(key, m.folder) }

func (m mount) outer(object Object) Object {
	object.Key = m.folder + strings.TrimPrefix(object.Key, m.prefix)
	return object
}

// NewLocationResolver returns a store with no table mounted yet.
func NewLocationResolver(warehouse Store, iam bool, find func(ctx context.Context, folder string) error) *LocationResolver {
	return &LocationResolver{warehouse: warehouse, iam: iam, find: find, mounts: map[string]mount{}, buckets: map[string]Store{}}
}

// Mount makes a table's folder lead to a location. One on the local disk goes only with a warehouse
// that is there too, since replicas could not share it.
func (m *LocationResolver) Mount(folder, location string) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	scheme, rest, _ := strings.Cut(location, ":")
	root := "/"
	prefix := strings.Trim(rest, "/")
	_, local := m.warehouse.(*Dir)
	if scheme == "s3" || scheme == "s3a" {
		root, prefix, _ = strings.Cut(prefix, "/")
		root = "s3://" + root
	} else if scheme != "file" || !local {
		return fault.Permanentf("have the catalog keep its tables on S3", "lakemill cannot write to the location %s", location)
	}
	if prefix == "" || checkKey(prefix) != nil {
		return fault.Permanentf("give the table a folder of its own", "lakemill cannot write to the location %s", location)
	}
	if m.buckets[root] == nil {
		bucket, err := Open(Options{Location: root, IAM: m.iam})
		if err != nil {
			return err
		}
		m.buckets[root] = bucket
	}
	m.mounts[folder] = mount{folder, location, prefix + "/", m.buckets[root]}
	return nil
}

// known returns the mount of a key, or one with no root if the key's table has none.
func (m *LocationResolver) known(key string) mount {
	parts := strings.SplitN(key, "/", 3)
	if len(parts) < 3 || parts[0] == events.ReservedNamespace {
		return mount{root: m.warehouse}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	found := m.mounts[parts[0]+"/"+parts[1]+"/"]
	found.folder = parts[0] + "/" + parts[1] + "/"
	return found
}

// on does work where a key leads. Another process may have made the table again elsewhere, so a file
// that is not found makes it ask the catalog.
func (m *LocationResolver) on(ctx context.Context, key string, work func(mount) error) error {
	before := m.known(key)
	err := fmt.Errorf("%w: %s", ErrNotFound, key)
	if before.root != nil {
		err = work(before)
		if !errors.Is(err, ErrNotFound) || before.folder == "" {
			return err
		}
	}
	if err := m.find(ctx, before.folder); err != nil {
		return err
	}
	if now := m.known(key); now.location != before.location {
		return work(now)
	}
	return err
}

// Get implements Reader.
func (m *LocationResolver) Get(ctx context.Context, key string) (data []byte, object Object, err error) {
	err = m.on(ctx, key, func(at mount) (err error) {
		data, object, err = at.root.Get(ctx, at.inner(key))
		object = at.outer(object)
		return err
	})
	return data, object, err
}

// ReadAt implements Reader.
func (m *LocationResolver) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return m.on(ctx, key, func(at mount) error { return at.root.ReadAt(ctx, at.inner(key), p, offset) })
}

// Stat implements Reader.
func (m *LocationResolver) Stat(ctx context.Context, key string) (object Object, err error) {
	err = m.on(ctx, key, func(at mount) (err error) {
		object, err = at.root.Stat(ctx, at.inner(key))
		object = at.outer(object)
		return err
	})
	return object, err
}

// List implements Reader.
func (m *LocationResolver) List(ctx context.Context, prefix string) (objects []Object, err error) {
	err = m.on(ctx, prefix, func(at mount) (err error) {
		objects, err = at.root.List(ctx, at.inner(prefix))
		for i := range objects {
			objects[i] = at.outer(objects[i])
		}
		return err
	})
	return objects, unlessNotFound(err)
}

// Folders implements Reader.
func (m *LocationResolver) Folders(ctx context.Context, folder string) (names []string, err error) {
	err = m.on(ctx, folder, func(at mount) (err error) {
		names, err = at.root.Folders(ctx, at.inner(folder))
		return err
	})
	return names, unlessNotFound(err)
}

func unlessNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// URL implements Reader.
func (m *LocationResolver) URL(key string) string {
	if at := m.known(key); at.location != "" {
		return strings.TrimSuffix(at.location+"/"+strings.TrimPrefix(key, at.folder), "/")
	}
	return m.warehouse.URL(key)
}

// Put implements Store.
func (m *LocationResolver) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return m.on(ctx, key, func(at mount) error { return at.root.Put(ctx, at.inner(key), body) })
}

// Create implements Store.
func (m *LocationResolver) Create(ctx context.Context, key string, data []byte) (tag string, err error) {
	err = m.on(ctx, key, func(at mount) (err error) {
		tag, err = at.root.Create(ctx, at.inner(key), data)
		return err
	})
	return tag, err
}

// Delete implements Store.
func (m *LocationResolver) Delete(ctx context.Context, key string) error {
	return unlessNotFound(m.on(ctx, key, func(at mount) error { return at.root.Delete(ctx, at.inner(key)) }))
}

// Presign gives a URL by which anyone can read an object for a while, or "" if it is not on S3.
func Presign(ctx context.Context, files Reader, key string, lasts time.Duration) (string, error) {
	if m, ok := files.(*LocationResolver); ok {
		at := m.known(key)
		files, key = at.root, at.inner(key)
	}
	if bucket, ok := files.(*S3); ok {
		return bucket.presign(ctx, key, lasts)
	}
	return "", nil
}
