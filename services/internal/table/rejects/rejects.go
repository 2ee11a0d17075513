// Package rejects stores what could not become a row. A reject file counts only once a snapshot
// names it, so a reject is committed exactly once, together with the rest of its batch.
package rejects

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Reject is a message, or one event of it, as it came. The reading of a packed file relies on the order of the fields.
type Reject struct {
	Stream   string              `json:"stream"`
	Sequence uint64              `json:"sequence"`
	Subject  string              `json:"subject"`
	Time     time.Time           `json:"time"`
	Headers  map[string][]string `json:"headers,omitempty"`
	// Form is empty if Body is in the table's format, as it was published. Otherwise it tells a replay how to read Body.
	Form   string `json:"form,omitempty"`
	Reason string `json:"reason"`
	Body   []byte `json:"body"`
}

// DescriptionSize is about the bytes that all but the body takes as JSON.
func (r *Reject) DescriptionSize() int {
	const namesAndNumbers = 120
	size := namesAndNumbers + len(r.Stream) + len(r.Subject) + len(r.Form) + len(r.Reason)
	for name, values := range r.Headers {
		size += len(name)
		for _, value := range values {
			size += len(`"",`) + len(value)
		}
	}
	return size
}

// Put stores a write's reject file.
func Put(ctx context.Context, files store.Store, write *commit.Write, rejects []Reject) error {
	data, err := encodeFile(rejects)
	if err != nil {
		return err
	}
	return files.Put(ctx, write.RejectKey(), store.Bytes(data))
}

// Files calls each with every reject file of a table that is neither replayed nor expired, oldest first.
func Files(ctx context.Context, table *catalog.Table, each func(*catalog.Snapshot, File) error) error {
	state, err := commit.StateOf(table)
	if err != nil {
		return err
	}
	return table.History(ctx, state.Retired, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		name := fileName(snapshot, state)
		if name == "" {
			return true, nil
		}
		file, found, err := read(ctx, table, name)
		if !found {
			return true, err
		}
		return true, each(snapshot, file)
	})
}

// fileName is that of a snapshot's reject file. It is "" if there is none, or if a rewind has undone the snapshot.
func fileName(snapshot *catalog.Snapshot, state commit.State) string {
	if state.Undone.Has(snapshot.Sequence) {
		return ""
	}
	return snapshot.Summary()[commit.SummaryRejectFile]
}

// read fetches a reject file. One that has expired is not found, which is no error.
func read(ctx context.Context, table *catalog.Table, name string) (file File, found bool, err error) {
	key := commit.RejectFolder(table.Name) + name
	data, _, err := table.Files().Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return File{}, false, nil
	}
	return File{url: table.Files().URL(key), data: data}, err == nil, err
}

// List calls each with every reject that is neither replayed nor expired, oldest first.
func List(ctx context.Context, table *catalog.Table, each func(Reject) error) error {
	return Files(ctx, table, func(_ *catalog.Snapshot, file File) error { return file.Each(each) })
}

// Expire deletes the reject files that are older than keep, but for those of writes under way.
func Expire(ctx context.Context, committer *commit.Committer, keep time.Duration) error {
	objects, err := committer.Store.List(ctx, commit.RejectFolder(committer.Table))
	if err != nil {
		return err
	}
	old := slices.DeleteFunc(objects, func(o store.Object) bool { return time.Since(o.Modified) < keep })
	if len(old) == 0 {
		return nil
	}

	unsettled, err := committer.Unsettled(ctx, committer.Head())
	if err != nil {
		return err
	}
	for _, object := range old {
		if unsettled.Has(object.Key) {
			continue
		}
		if err := committer.Store.Delete(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}
