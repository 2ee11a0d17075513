package view

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Loader loads the view of one table, and remembers the last version. It is safe for concurrent use.
type Loader struct{ last atomic.Pointer[catalog.Table] }

// Load returns the view that a version of the table points to, as an Iceberg table. That has the name of the real one,
// in whose folder its files lie.
//
// Some engines read the metadata file and not the catalog's answer. So Load stores such a file for an empty view.
func (l *Loader) Load(ctx context.Context, files store.Store, head *catalog.Table) (*catalog.Table, error) {
	pointer, err := PointerOf(head)
	if err != nil {
		return nil, err
	}
	key := Folder(head) + pointer.Version + metadataSuffix
	if last := l.last.Load(); last != nil && last.MetadataLocation == head.URL(key) {
		return last, nil
	}

	loaded, err := readVersion(ctx, head, key)
	if errors.Is(err, store.ErrNotFound) && !HasMoved(head) {
		loaded, err = storeEmpty(ctx, files, head, key)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the view of %s, which `lakemill optimize %[1]s --full` makes again: %w", head.Name, err)
	}
	l.last.Store(loaded)
	return loaded, nil
}

func storeEmpty(ctx context.Context, files store.Store, head *catalog.Table, key string) (*catalog.Table, error) {
	data, err := Source{Table: head}.metadata().Encode()
	if err != nil {
		return nil, err
	}
	_, err = files.Create(ctx, key, data)
	if err != nil && !errors.Is(err, store.ErrExists) {
		return nil, err
	}
	return readVersion(ctx, head, key)
}

func readVersion(ctx context.Context, head *catalog.Table, key string) (*catalog.Table, error) {
	data, _, err := head.Files().Get(ctx, key)
	if err != nil {
		return nil, err
	}
	metadata, err := catalog.ParseMetadata(data, head.URL(key))
	if err != nil {
		return nil, err
	}
	return catalog.NewTable(head.Files(), catalog.Identity{Name: head.Name, MetadataLocation: head.URL(key)}, metadata), nil
}
