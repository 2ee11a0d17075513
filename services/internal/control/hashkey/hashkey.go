// Package hashkey makes sure that a table's values are all hashed under one key, without storing that key.
//
// The first writer to hash for a table stores a fingerprint of its key. Each later one compares.
package hashkey

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// ShortestKey is in bytes. Whoever knows one value and its hash can try keys until one fits.
const ShortestKey = 16

// Key is the value of --hash-key. It prints as a mask.
type Key struct{ secret *[]byte }

// New checks a key. An empty text gives the zero Key, which stands for none.
func New(text string) (Key, error) {
	if text == "" {
		return Key{}, nil
	}
	if len(text) < ShortestKey {
		return Key{}, fmt.Errorf("--hash-key must have at least %d bytes; `openssl rand -hex 32` makes a good one", ShortestKey)
	}
	return Key{new([]byte(text))}, nil
}

func (Key) String() string { return "***" }

// Bytes is the key itself, or nil.
func (k Key) Bytes() []byte {
	if k.secret == nil {
		return nil
	}
	return *k.secret
}

type record struct {
	Fingerprint []byte `json:"fingerprint"`
}

// Check returns a permanent error unless the key is the one that a table's hashes of this generation are made with.
func (k Key) Check(ctx context.Context, files store.Store, table events.Table, generation int) error {
	if k.secret == nil {
		return fault.Permanentf("start every table-writer with --hash-key, or with LAKEMILL_HASH_KEY",
			"%s hashes fields, and no key is given", table)
	}
	objectKey := fmt.Sprintf("_lakemill/hash-keys/%s%d.json", catalog.Folder(table), generation)
	own := record{k.fingerprint(objectKey)}
	var stored record
	err := store.ReadRecord(ctx, files, objectKey, &stored)
	if errors.Is(err, store.ErrNotFound) {
		stored, err = storeFirst(ctx, files, objectKey, own)
	}
	if err != nil || hmac.Equal(stored.Fingerprint, own.Fingerprint) {
		return err
	}
	hint := "give the earlier key; or go on with hashes that do not match the earlier ones: " +
		advice.Set(table, fmt.Sprint("lakemill.transform.hash-generation=", generation+1))
	return fault.Permanentf(hint, "--hash-key is not the key that %s has hashed with so far", table)
}

// fingerprint differs for each record. Its input is not UTF-8, so it is the hash of no value that an event can have.
func (k Key) fingerprint(objectKey string) []byte {
	mac := hmac.New(sha256.New, k.Bytes())
	mac.Write([]byte("\xff" + objectKey))
	return mac.Sum(nil)
}

// storeFirst returns the record that stands: own, or that of a writer which came first.
func storeFirst(ctx context.Context, files store.Store, objectKey string, own record) (stored record, err error) {
	data, err := store.EncodeRecord(own)
	if err != nil {
		return stored, err
	}
	_, err = store.CreateOnce(ctx, files, objectKey, data)
	if !errors.Is(err, store.ErrExists) {
		return own, err
	}
	err = store.ReadRecord(ctx, files, objectKey, &stored)
	return stored, err
}
