// Package storetest has what tests need of a store: the suite that every back end passes, and a
// store that fails on demand.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Dir returns an empty warehouse that is removed with the test.
func Dir(t testing.TB) *store.Dir {
	dir, err := store.NewDir(t.TempDir())
	require.NoError(t, err)
	return dir
}

// Conform checks the contract of store.Store on an empty store.
func Conform(t *testing.T, s store.Store) {
	ctx := t.Context()
	require.NoError(t, store.Prepare(ctx, s))

	t.Run("missing objects", func(t *testing.T) {
		_, _, err := s.Get(ctx, "none/x")
		require.ErrorIs(t, err, store.ErrNotFound)
		_, err = s.Stat(ctx, "none/x")
		require.ErrorIs(t, err, store.ErrNotFound)
		require.ErrorIs(t, s.ReadAt(ctx, "none/x", make([]byte, 1), 0), store.ErrNotFound)
		require.NoError(t, s.Delete(ctx, "none/x"))
		objects, err := s.List(ctx, "none/")
		require.NoError(t, err)
		require.Empty(t, objects)
	})
	t.Run("put, read and delete", func(t *testing.T) {
		require.NoError(t, s.Put(ctx, "a/b", store.Bytes([]byte("old"))))
		require.NoError(t, s.Put(ctx, "a/b", store.Bytes([]byte("0123456789"))))
		data, object, err := s.Get(ctx, "a/b")
		require.NoError(t, err)
		require.Equal(t, "0123456789", string(data))
		require.EqualValues(t, 10, object.Size)
		part := make([]byte, 3)
		require.NoError(t, s.ReadAt(ctx, "a/b", part, 4))
		require.Equal(t, "456", string(part))
		require.ErrorContains(t, s.ReadAt(ctx, "a/b", part, 8), "shorter")
		require.NoError(t, s.Delete(ctx, "a/b"))
		_, err = s.Stat(ctx, "a/b")
		require.ErrorIs(t, err, store.ErrNotFound)
	})
	t.Run("listing", func(t *testing.T) {
		for _, key := range []string{"l/v2", "l/v10", "l/w", "l/v/deep"} {
			require.NoError(t, s.Put(ctx, key, store.Bytes([]byte("x"))))
		}
		require.Equal(t, []string{"l/v/deep", "l/v10", "l/v2"}, Keys(t, s, "l/v"))
		folders, err := s.Folders(ctx, "l/")
		require.NoError(t, err)
		require.Equal(t, []string{"v"}, folders)
	})
	t.Run("one of many creators wins", func(t *testing.T) {
		var wins atomic.Int32
		var tag atomic.Value
		var group sync.WaitGroup
		for i := range 8 {
			group.Go(func() {
				if won, err := store.CreateOnce(ctx, s, "race", fmt.Append(nil, i)); err == nil {
					wins.Add(1)
					tag.Store(won)
				} else if !errors.Is(err, store.ErrExists) {
					t.Error(err)
				}
			})
		}
		group.Wait()
		require.EqualValues(t, 1, wins.Load())
		object, err := s.Stat(ctx, "race")
		require.NoError(t, err)
		require.Equal(t, tag.Load(), object.Tag)
	})
	t.Run("keys stay inside", func(t *testing.T) {
		require.ErrorContains(t, s.Put(ctx, "a/../../x", store.Bytes(nil)), "inside the warehouse")
		_, err := s.List(ctx, "../")
		require.ErrorContains(t, err, "inside the warehouse")
	})
}

// Keys lists the keys under a prefix.
func Keys(t testing.TB, s store.Reader, prefix string) []string {
	objects, err := s.List(context.Background(), prefix)
	require.NoError(t, err)
	keys := make([]string, len(objects))
	for i, object := range objects {
		keys[i] = object.Key
	}
	return keys
}

// Faulty passes every call through Around, which may fail it, delay it, or do it and lose the reply.
type Faulty struct {
	store.Store
	// Around gets the method's name in lower case, the key, and the real call.
	Around func(op, key string, do func() error) error
}

// Get implements store.Reader.
func (f Faulty) Get(ctx context.Context, key string) (data []byte, object store.Object, err error) {
	err = f.Around("get", key, func() error { data, object, err = f.Store.Get(ctx, key); return err })
	return data, object, err
}

// ReadAt implements store.Reader.
func (f Faulty) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return f.Around("readat", key, func() error { return f.Store.ReadAt(ctx, key, p, offset) })
}

// Stat implements store.Reader.
func (f Faulty) Stat(ctx context.Context, key string) (object store.Object, err error) {
	err = f.Around("stat", key, func() error { object, err = f.Store.Stat(ctx, key); return err })
	return object, err
}

// List implements store.Reader.
func (f Faulty) List(ctx context.Context, prefix string) (objects []store.Object, err error) {
	err = f.Around("list", prefix, func() error { objects, err = f.Store.List(ctx, prefix); return err })
	return objects, err
}

// Put implements store.Store.
func (f Faulty) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return f.Around("put", key, func() error { return f.Store.Put(ctx, key, body) })
}

// Create implements store.Store.
func (f Faulty) Create(ctx context.Context, key string, data []byte) (tag string, err error) {
	err = f.Around("create", key, func() error { tag, err = f.Store.Create(ctx, key, data); return err })
	return tag, err
}

// Delete implements store.Store.
func (f Faulty) Delete(ctx context.Context, key string) error {
	return f.Around("delete", key, func() error { return f.Store.Delete(ctx, key) })
}
