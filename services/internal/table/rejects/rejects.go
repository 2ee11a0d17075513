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
	return rejecting(ctx, table, 0, func(snapshot *catalog.Snapshot) error {
		file, found, err := read(ctx, table, snapshot)
		if !found {
			return err
		}
		return each(snapshot, file)
	})
}

// rejecting calls each with the snapshots after a sequence number that have rejects not yet replayed.
func rejecting(ctx context.Context, table *catalog.Table, after int64, each func(*catalog.Snapshot) error) error {
	state, err := commit.StateOf(table)
	if err != nil {
		return err
	}
	return table.History(ctx, max(after, state.Retired), func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if snapshot.Summary()[commit.SummaryRejectFile] == "" || state.Undone.Has(snapshot.Sequence) {
			return true, nil
		}
		return true, each(snapshot)
	})
}

// read fetches a snapshot's reject file. One that has expired is not found, which is no error.
func read(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) (file File, found bool, err error) {
	key := commit.RejectFolder(table.Name) + snapshot.Summary()[commit.SummaryRejectFile]
	data, _, err := table.Files().Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return File{}, false, nil
	}
	return File{url: table.Files().URL(key), data: data}, err == nil, err
}

// Latest returns at most a number of rejects of the table's last thousand commits, newest first. Each has only the
// first bodyBytes of its body. Beside an error it returns those that it had read.
func Latest(ctx context.Context, table *catalog.Table, most, bodyBytes int) (latest []Reject, err error) {
	const commits = 1000
	if commit.AllRejected(table.Metadata) <= 0 {
		return nil, nil
	}
	var snapshots []*catalog.Snapshot
	err = rejecting(ctx, table, table.LastSequence-commits, func(snapshot *catalog.Snapshot) error {
		snapshots = append(snapshots, snapshot)
		return nil
	})
	if err != nil {
		return nil, err
	}

	// A file that has expired comes after none that has not. Only an erasure leaves one with no reject.
	snapshots = snapshots[max(len(snapshots)-most, 0):]
	for _, snapshot := range slices.Backward(snapshots) {
		file, found, err := read(ctx, table, snapshot)
		if !found {
			return latest, err
		}
		rejects, err := file.last(most-len(latest), bodyBytes)
		if err != nil {
			return latest, err
		}
		slices.Reverse(rejects)
		latest = append(latest, rejects...)
		if len(latest) >= most {
			break
		}
	}
	return latest, nil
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
