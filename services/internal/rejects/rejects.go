// Package rejects stores what could not become a row. A reject file counts only once a snapshot
// names it, so a reject is committed exactly once, together with the rest of its batch.
package rejects

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/store"
)

// Reject is a message, or one event of it, as it came.
type Reject struct {
	Stream   string              `json:"stream"`
	Sequence uint64              `json:"sequence"`
	Subject  string              `json:"subject"`
	Time     time.Time           `json:"time"`
	Headers  map[string][]string `json:"headers,omitempty"`
	Reason   string              `json:"reason"`
	Body     []byte              `json:"body"`
}

// Put stores a write's reject file.
func Put(ctx context.Context, files store.Store, write *commit.Write, rejects []Reject) error {
	data, err := store.EncodeRecord(rejects)
	if err != nil {
		return err
	}
	return files.Put(ctx, write.RejectKey(), store.Bytes(data))
}

// List calls each with every reject of a table, oldest first.
func List(ctx context.Context, table *catalog.Table, each func(Reject) error) error {
	return table.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		name := snapshot.Summary()[commit.SummaryRejectFile]
		if name == "" {
			return true, nil
		}
		var rejects []Reject
		err := store.ReadRecord(ctx, table.Files(), commit.RejectFolder(table.Name)+name, &rejects)
		for i := 0; i < len(rejects) && err == nil; i++ {
			err = each(rejects[i])
		}
		return true, err
	})
}
