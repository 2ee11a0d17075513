package eraser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// pending is what an erasure that was cut off could not find out again. It is stored before the first change, and
// deleted after the last.
type pending struct {
	TableID string `json:"tableId"`
	// Keys are those to erase. The rows that led to them may be gone already.
	Keys [][]byte `json:"keys,omitempty"`
	// Replaced is what erasure.History.Replacing was told.
	Replaced []string `json:"replaced,omitempty"`
}

// readPending reports false if no erasure of the table is under way.
func readPending(ctx context.Context, table *catalog.Table) (p pending, found bool, err error) {
	err = store.ReadRecord(ctx, table.Files(), commit.PendingErasureKey(table.Name), &p)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return pending{TableID: table.UUID}, false, nil
	case err == nil && p.TableID != table.UUID:
		// The keys were those of a table that has been dropped.
		return pending{TableID: table.UUID}, true, nil
	}
	return p, true, err
}

func (p pending) save(ctx context.Context, files store.Store, table events.Table) error {
	return putRecord(ctx, files, commit.PendingErasureKey(table), p)
}

func putRecord(ctx context.Context, files store.Store, key string, record any) error {
	data, err := store.EncodeRecord(record)
	if err != nil {
		return err
	}
	return files.Put(ctx, key, store.Bytes(data))
}

// report is the report while it is being made.
type report struct{ task.Erased }

// unreached adds a place where a trace may be left. Its arguments must hold no value of a row or of the condition.
func (r *report) unreached(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Unreached, text) {
		r.Unreached = append(r.Unreached, text)
	}
}

// save ends the report, and stores it.
func (r *report) save(ctx context.Context, files store.Store) error {
	r.Ended = time.Now().UTC()
	key := "_lakemill/erasures/" + catalog.Folder(r.Table) + r.Ended.Format("20060102T150405.000Z") + ".json"
	r.Stored = files.URL(key)
	return putRecord(ctx, files, key, r.Erased)
}
