package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// FormatVersion is the version of everything that lakemill stores beside Iceberg's own files.
// docs/storage.md describes it.
const FormatVersion = 1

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

// CheckFormat refuses a warehouse of a later version. It returns ErrNotFound for one that has none yet.
func CheckFormat(ctx context.Context, s Reader) error {
	return ReadRecord(ctx, s, formatKey, &struct{}{})
}

func markFormat(ctx context.Context, s Store) error {
	if err := CheckFormat(ctx, s); !errors.Is(err, ErrNotFound) {
		return err
	}
	data, err := EncodeRecord(struct{}{})
	if err == nil {
		_, err = CreateOnce(ctx, s, formatKey, data)
	}
	if errors.Is(err, ErrExists) {
		return CheckFormat(ctx, s)
	}
	return err
}
