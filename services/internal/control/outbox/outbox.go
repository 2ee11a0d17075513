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
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Outbox announces one table.
type Outbox struct {
	Bus *bus.Bus

	// publishing lets one Publish run at a time.
	publishing sync.Mutex
	published  atomic.Pointer[progress]
}

// progress is the sequence number up to which the table with a UUID is announced.
type progress struct {
	tableID  string
	sequence int64
}

// PublishedThrough is the sequence number up to which the table is known to be announced.
func (o *Outbox) PublishedThrough(table *catalog.Table) int64 {
	if done := o.published.Load(); done != nil && done.tableID == table.UUID {
		return done.sequence
	}
	return 0
}

// whileOvertaken starts again for as long as someone else announces the same table, which is then soon done.
var whileOvertaken = retry.Policy{
	Pause:    time.Millisecond,
	MaxPause: 50 * time.Millisecond,
	MaxTries: 100,
	When:     func(err error) bool { return errors.Is(err, bus.ErrOvertaken) },
}

// Publish returns once every snapshot of the table is announced.
func (o *Outbox) Publish(ctx context.Context, table *catalog.Table) error {
	o.publishing.Lock()
	defer o.publishing.Unlock()
	if o.PublishedThrough(table) >= table.LastSequence {
		return nil
	}
	if err := whileOvertaken.Do(ctx, func() error { return o.publishMissing(ctx, table) }); err != nil {
		return err
	}
	o.published.Store(&progress{tableID: table.UUID, sequence: table.LastSequence})
	return nil
}

// publishMissing announces the snapshots after the subject's last commit event. It returns bus.ErrOvertaken if someone
// else announces one of them meanwhile.
func (o *Outbox) publishMissing(ctx context.Context, table *catalog.Table) error {
	last, err := o.lastEvent(ctx, table)
	if err != nil {
		return err
	}
	return table.History(ctx, last.announced, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (more bool, err error) {
		if err := o.publishSnapshot(ctx, table, snapshot, last.streamSequence); err != nil {
			return false, err
		}
		if snapshot.Sequence == table.LastSequence {
			return false, nil
		}

		// The publisher does not tell where an event landed, and the next event must name that place.
		last, err = o.lastEvent(ctx, table)
		if err != nil {
			return false, err
		}
		if last.announced != snapshot.Sequence {
			return false, bus.ErrOvertaken
		}
		return true, nil
	})
}

// subjectEnd is where a table's commit events stand.
type subjectEnd struct {
	// streamSequence is where the subject's last message lies on the stream, or 0.
	streamSequence uint64
	// announced is the table's sequence number up to which its commits are announced.
	announced int64
}

// lastEvent reads the table's last commit event. If the bus has none, as after it was wiped, the table's own state
// says how far it is announced.
func (o *Outbox) lastEvent(ctx context.Context, table *catalog.Table) (subjectEnd, error) {
	stored, err := o.Bus.Stream(events.EventStream).Last(ctx, events.KindCommit.Subject(table.Name))
	if err != nil {
		return subjectEnd{}, err
	}
	var event events.Commit
	if err := stored.Decode(&event); err == nil && event.TableID == table.UUID {
		return subjectEnd{streamSequence: stored.Sequence, announced: event.SequenceNumber}, nil
	}
	state, err := commit.StateOf(table)
	return subjectEnd{streamSequence: stored.Sequence, announced: max(state.Announced, o.PublishedThrough(table))}, err
}

// publishSnapshot publishes an event for each added file, and then the commit event. That one is stored only if the
// subject's last message is still at the stream sequence after.
func (o *Outbox) publishSnapshot(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, after uint64) error {
	event := Event(table, snapshot)
	files, err := addedFiles(ctx, table, snapshot, event)
	if err != nil {
		return err
	}
	if event.AddedFiles == 0 && len(files) > 0 {
		// The engine's summary has no counts.
		event.AddedFiles = int64(len(files))
		if event.Operation != commit.Replace {
			event.AddedRows = catalog.TotalsOf(files).Records
		}
	}

	id := table.UUID + "-" + event.SnapshotID
	for i, added := range files {
		err := o.Bus.Publish(ctx, bus.Event{
			Kind:    events.KindFileAdded,
			Subject: events.KindFileAdded.Subject(table.Name),
			ID:      fmt.Sprintf("%s-%d", id, i),
			Body:    fileEvent(table, event, i, added),
		})
		if err != nil {
			return err
		}
	}
	subject := events.KindCommit.Subject(table.Name)
	return o.Bus.Publish(ctx, bus.Event{Kind: events.KindCommit, Subject: subject, ID: id, Body: event, After: &after})
}

// addedFiles returns the files to announce with a commit. There are none for a snapshot that has been
// cleaned away, which a bus that was restored from a backup, or a second job's, has yet to hear of.
func addedFiles(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, event events.Commit) ([]catalog.File, error) {
	// A summary that an engine committed straight to a REST catalog need not count its files.
	if event.AddedFiles == 0 && event.Origin != events.OriginOutside {
		return nil, nil
	}
	files, err := table.AddedFiles(ctx, snapshot)
	if errors.Is(err, store.ErrNotFound) && table.Snapshot(snapshot.ID) == nil {
		return nil, nil
	}
	return files, err
}
