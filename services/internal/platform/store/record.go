package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// FormatVersion is the version of everything that lakemill stores beside Iceberg's own files.
// docs/storage.md describes it.
const FormatVersion = 2

type record[T any] struct {
	FormatVersion int `json:"formatVersion"`
	Content       T   `json:"content"`
}

// EncodeRecord gives content as JSON, under its format version.
func EncodeRecord(content any) ([]byte, error) {
	return json.Marshal(record[any]{FormatVersion, content})
}

// DecodeRecord undoes EncodeRecord, and refuses a later version. what names the record in errors.
func DecodeRecord(data []byte, what string, content any) error {
	var stored record[json.RawMessage]
	err := json.Unmarshal(data, &stored)
	if stored.FormatVersion > FormatVersion {
		return fault.Permanentf("upgrade lakemill", "%s has format version %d, and this lakemill reads up to %d", what, stored.FormatVersion,
			FormatVersion)
	}
	if err == nil {
		err = json.Unmarshal(stored.Content, content)
	}
	if err != nil {
		return fault.Permanentf("restore it from a backup", "%s is damaged: %w", what, err)
	}
	return nil
}

// ReadRecord reads an object that holds a record.
func ReadRecord(ctx context.Context, s Reader, key string, content any) error {
	data, _, err := s.Get(ctx, key)
	if err != nil {
		return err
	}
	return DecodeRecord(data, s.URL(key), content)
}

// formatKey has the version of the warehouse as a whole. A release that stores anything which an earlier
// one would misread raises it first.
const formatKey = "_lakemill/format.json"

// format is the content of the record at formatKey.
type format struct {
	// Raised is set if the warehouse began with an earlier version.
	Raised bool `json:"raised,omitempty"`
}

// WasRaised reports whether a release of an earlier format version has used the warehouse.
func WasRaised(ctx context.Context, s Reader) (bool, error) {
	var stored format
	err := ReadRecord(ctx, s, formatKey, &stored)
	return stored.Raised, err
}

// CheckFormat refuses a warehouse of a later version. It returns ErrNotFound for one that has none yet.
func CheckFormat(ctx context.Context, s Reader) error {
	return ReadRecord(ctx, s, formatKey, &struct{}{})
}

// markFormat gives a warehouse this version, unless it has that or a later one. Each version opens what those before it
// stored as it is, so nothing else changes.
func markFormat(ctx context.Context, s Store) error {
	own, err := EncodeRecord(format{})
	if err != nil {
		return err
	}
	stored, _, err := s.Get(ctx, formatKey)
	if errors.Is(err, ErrNotFound) {
		_, err = CreateOnce(ctx, s, formatKey, own)
		if !errors.Is(err, ErrExists) {
			return err
		}
		stored, _, err = s.Get(ctx, formatKey)
	}
	if err != nil {
		return err
	}
	var found record[format]
	if json.Unmarshal(stored, &found) == nil && found.FormatVersion == FormatVersion {
		return nil
	}
	if err := DecodeRecord(stored, s.URL(formatKey), &format{}); err != nil {
		return err
	}
	raised, err := EncodeRecord(format{Raised: true})
	if err != nil {
		return err
	}
	return s.Put(ctx, formatKey, Bytes(raised))
}
