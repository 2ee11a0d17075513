package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// LocationResolver is a warehouse whose tables lie wherever a REST catalog says. A key that starts with a
// table's folder leads to its location, and lakemill's own records stay in the warehouse.
type LocationResolver struct {
	warehouse Store
	// find is asked to Mount a folder that has no known location.
	find func(ctx context.Context, folder string) error
	// ownKeys open the buckets for which the catalog vends none.
	ownKeys *awskeys.Keys
	// transport is shared by all buckets, so that a thousand tables need no thousand connections.
	transport func() (*http.Transport, error)

	mu     sync.Mutex
	mounts map[string]mount
	// buckets has those that are opened with ownKeys.
	buckets map[string]Store
}

// mount is a folder as a prefix of a bucket, or of the file system.
type mount struct {
	folder, location, prefix string
	root                     Store
	// managed is set for a table of Amazon S3 Tables. Its files can be written and read, but neither listed nor
	// deleted: the service itself removes those that no snapshot names.
	managed bool
}

// inner turns a key of the warehouse into one of the mount's root, and outer does the reverse for an object.
func (m mount) inner(key string) string { return m.prefix + strings.TrimPrefix(key, m.folder) }

func (m mount) outer(object Object) Object {
	object.Key = m.folder + strings.TrimPrefix(object.Key, m.prefix)
	return object
}

// NewLocationResolver returns a store with no table mounted yet. It opens buckets with ownKeys, unless Mount is given others.
func NewLocationResolver(warehouse Store, ownKeys *awskeys.Keys, find func(ctx context.Context, folder string) error) *LocationResolver {
	m := &LocationResolver{
		warehouse: warehouse, find: find, ownKeys: ownKeys, transport: sync.OnceValues(newTransport),
		mounts: map[string]mount{}, buckets: map[string]Store{},
	}
	if bucket, ok := warehouse.(*S3); ok {
		m.transport = func() (*http.Transport, error) { return bucket.transport, nil }
	}
	return m
}

// IsManaged reports whether a location is one of Amazon S3 Tables, by the suffix that AWS reserves for those.
func IsManaged(location string) bool {
	bucket, _, isS3 := splitS3(location)
	return isS3 && strings.HasSuffix(bucket, "--table-s3")
}

// IsS3 reports whether a location is in a bucket.
func IsS3(location string) bool {
	_, _, isS3 := splitS3(location)
	return isS3
}

func splitS3(location string) (bucket, prefix string, isS3 bool) {
	scheme, rest, _ := strings.Cut(location, ":")
	bucket, prefix, _ = strings.Cut(strings.Trim(rest, "/"), "/")
	return bucket, prefix, scheme == "s3" || scheme == "s3a"
}

// Mounted reports whether a table's folder leads to the location already.
func (m *LocationResolver) Mounted(folder, location string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, ok := m.mounts[folder]
	return ok && found.location == location
}

// Mount makes a table's folder lead to a location. One on the local disk goes only with a warehouse
// that is there too, since replicas could not share it. vended is nil unless the catalog gives the way to the bucket.
func (m *LocationResolver) Mount(folder, location string, vended *Access) error {
	bucket, prefix, isS3 := splitS3(location)
	if !isS3 {
		path, isFile := strings.CutPrefix(location, "file:")
		if _, local := m.warehouse.(*Dir); !isFile || !local {
			return fault.Permanentf("have the catalog keep its tables on S3", "lakemill cannot write to the location %s", location)
		}
		prefix = strings.Trim(path, "/")
	}
	at := mount{folder: folder, location: location, managed: IsManaged(location)}
	// S3 Tables gives each table a whole bucket. In any other, cleaning would take other people's files for orphans.
	if prefix == "" && !at.managed || checkKey(prefix) != nil {
		return fault.Permanentf("give the table a folder of its own", "lakemill cannot write to the location %s", location)
	}
	if prefix != "" {
		at.prefix = prefix + "/"
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	var err error
	if isS3 {
		at.root, err = m.openBucket(bucket, vended)
	} else {
		at.root, err = NewDir("/")
	}
	if err != nil {
		return err
	}
	m.mounts[folder] = at
	return nil
}

func (m *LocationResolver) openBucket(name string, vended *Access) (Store, error) {
	if known := m.buckets[name]; known != nil && vended == nil {
		return known, nil
	}
	transport, err := m.transport()
	if err != nil {
		return nil, err
	}
	access := Access{Keys: m.ownKeys}
	if vended != nil {
		access = *vended
	}
	bucket, err := newS3(name, access, transport)
	if err != nil {
		return nil, err
	}
	bucket.vended = vended != nil
	if vended == nil {
		m.buckets[name] = bucket
	}
	return bucket, nil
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
// that is not found makes it ask the catalog. Temporary keys may end early, so after a refusal it tries new ones.
func (m *LocationResolver) on(ctx context.Context, key string, work func(mount) error) error {
	before := m.known(key)
	err := fmt.Errorf("%w: %s", ErrNotFound, key)
	if before.root != nil {
		err = work(before)
		if errors.Is(err, errKeysRenewed) && fault.ClassOf(err) != fault.Unknown {
			err = work(before)
		}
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

// List implements Reader. It finds nothing in a managed location.
func (m *LocationResolver) List(ctx context.Context, prefix string) (objects []Object, err error) {
	err = m.on(ctx, prefix, func(at mount) (err error) {
		if at.managed {
			return nil
		}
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
		if at.managed {
			return nil
		}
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
	tried := false
	err = m.on(ctx, key, func(at mount) (err error) {
		tag, err = at.root.Create(ctx, at.inner(key), data)
		if tried && fault.ClassOf(err) == fault.Permanent {
			// The refusal says nothing of the first try.
			return fault.New(fault.Unknown, err, fault.Hint(err))
		}
		tried = true
		return err
	})
	return tag, err
}

// Delete implements Store. In a managed location it leaves the file to the service.
func (m *LocationResolver) Delete(ctx context.Context, key string) error {
	err := m.on(ctx, key, func(at mount) error {
		if at.managed {
			return nil
		}
		return at.root.Delete(ctx, at.inner(key))
	})
	return unlessNotFound(err)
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
