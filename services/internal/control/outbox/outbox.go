// Package outbox turns a table's snapshots into events: at least once, in order, with no gap.
//
// The subject's last commit event says how far that has come, and each event is published on
// condition that it follows that one. So anyone may announce at any time, and a crash between a
// commit and its event costs only delay.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Outbox announces one table.
type Outbox struct {
	Bus *bus.Bus

	turn sync.Mutex
	done atomic.Pointer[progress]
}

type progress struct {
	tableID  string
	sequence int64
}

// PublishedThrough is the sequence number up to which the table is known to be announced.
func (a *Outbox) PublishedThrough(table *catalog.Table) int64 {
	if done := a.done.Load(); done != nil && done.tableID == table.UUID {
		return done.sequence
	}
	return 0
}

// Publish returns once every snapshot of the table is announced.
func (a *Outbox) Publish(ctx context.Context, table *catalog.Table) error {
	a.turn.Lock()
	defer a.turn.Unlock()
	for attempt := 0; a.PublishedThrough(table) < table.LastSequence; attempt++ {
		last, after, err := a.last(ctx, table)
		if err != nil {
			return err
		}
		err = table.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
			if err := a.publish(ctx, table, snapshot, last); err != nil || snapshot.Sequence == table.LastSequence {
				return false, err
			}
			// The publisher does not tell where an event landed, so the next one must ask.
			if last, after, err = a.last(ctx, table); err == nil && after != snapshot.Sequence {
				err = bus.ErrOvertaken
			}
			return true, err
		})
		if err == nil {
			a.done.Store(&progress{table.UUID, table.LastSequence})
		} else if !errors.Is(err, bus.ErrOvertaken) || attempt == 100 || !notify.Sleep(ctx, time.Duration(attempt)*time.Millisecond) {
			return err
		}
	}
	return nil
}

// last returns where the subject's last message lies on the stream, and how far the table is
// announced. For a bus that was wiped, the table itself remembers.
func (a *Outbox) last(ctx context.Context, table *catalog.Table) (onStream uint64, sequence int64, err error) {
	stored, err := a.Bus.Stream(events.EventStream).Last(ctx, events.KindCommit.Subject(table.Name))
	if err != nil {
		return 0, 0, err
	}
	var event events.Commit
	if stored.Decode(&event) == nil && event.TableID == table.UUID {
		return stored.Sequence, event.SequenceNumber, nil
	}
	state, err := commit.StateOf(table)
	return stored.Sequence, max(state.Announced, a.PublishedThrough(table)), err
}

func (a *Outbox) publish(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, last uint64) error {
	event := Event(table, snapshot)
	files, err := addedFiles(ctx, table, snapshot, event)
	if err != nil {
		return err
	}
	if event.AddedFiles == 0 && len(files) > 0 {
		event.AddedFiles = int64(len(files))
		if event.Operation != commit.Replace {
			event.AddedRows = catalog.TotalsOf(files).Records
		}
	}
	id := table.UUID + "-" + event.SnapshotID
	for i, file := range files {
		if err := a.Bus.Publish(ctx, bus.Event{
			Kind: events.KindFileAdded, Subject: events.KindFileAdded.Subject(table.Name), ID: fmt.Sprintf("%s-%d", id, i), Body: fileEvent(table, event, i, file),
		}); err != nil {
			return err
		}
	}
	return a.Bus.Publish(ctx, bus.Event{Kind: events.KindCommit, Subject: events.KindCommit.Subject(table.Name), ID: id, Body: event, After: &last})
}

// addedFiles returns the files to announce with a commit. There are none for a snapshot that has been
// cleaned away, which a bus that was restored from a backup, or a second job's, has yet to hear of.
func addedFiles(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, event events.Commit) ([]catalog.File, error) {
	// A summary that an engine committed straight to an outside catalog need not count its files.
	if event.AddedFiles == 0 && event.Origin != events.OriginOutside {
		return nil, nil
	}
	files, err := table.AddedFiles(ctx, snapshot)
	if errors.Is(err, store.ErrNotFound) && table.Snapshot(snapshot.ID) == nil {
		return nil, nil
	}
	return files, err
}

// Event is a snapshot's commit event.
func Event(table *catalog.Table, snapshot *catalog.Snapshot) events.Commit {
	summary := snapshot.Summary()
	event := events.Commit{
		Table: table.Name, TableID: table.UUID, SnapshotID: strconv.FormatInt(snapshot.ID, 10),
		SequenceNumber: snapshot.Sequence, PreviousSequenceNumber: summary.Int(commit.SummaryPrevious),
		Operation: summary["operation"], Origin: events.Origin(summary[commit.SummaryOrigin]),
		Branch: summary[commit.SummaryBranch], CommitID: summary[commit.SummaryCommitID], CommittedAt: snapshot.Time(), MetadataLocation: table.MetadataLocation,
		AddedRows: summary.Int(commit.SummaryRows), Rejected: summary.Int(commit.SummaryRejected), Rescued: summary.Int(commit.SummaryRescued),
		AddedFiles:   summary.Int("added-data-files") + summary.Int("added-delete-files"),
		RemovedFiles: summary.Int("deleted-data-files") + summary.Int("removed-delete-files"),
		CommitInfo:   events.CommitInfo{Tags: map[string]string{}}, Run: summary.Int(commit.SummaryRun), Shard: int(summary.Int(commit.SummaryShard)),
	}
	for key, value := range summary {
		if strings.HasPrefix(key, commit.TagPrefix) {
			event.CommitInfo.Tags[key] = value
		}
	}
	switch {
	case event.Origin == "":
		// An engine committed it straight to an outside catalog.
		event.Origin, event.PreviousSequenceNumber, event.AddedRows = events.OriginOutside, snapshot.Sequence-1, commit.OutsideRows(summary)
	case summary[commit.SummaryOutside] != "" && !table.Outside:
		event.Origin = events.OriginOutside
	}
	if version := summary.Int(commit.SummaryVersion); version > 0 && !table.Outside {
		event.MetadataLocation = table.URL(file.VersionKey(table.Name, version))
	}
	event.Source = commit.SourceOf(summary)
	return event
}

func fileEvent(table *catalog.Table, c events.Commit, index int, file catalog.File) events.FileAdded {
	return events.FileAdded{
		Table: table.Name, TableID: c.TableID, SnapshotID: c.SnapshotID, SequenceNumber: c.SequenceNumber, Index: index,
		Operation: c.Operation, Path: file.FilePath(), Format: string(file.Format()),
		Content: file.ContentName(), Partition: table.PartitionText(file), Rows: file.Count(), Bytes: file.FileSizeBytes(),
	}
}
