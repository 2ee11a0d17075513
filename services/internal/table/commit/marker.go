package commit

import (
	"context"
	"sync"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// seriesLength is how many writes one marker covers: the one that it is named after, and those with the next ids.
const seriesLength = 1000

// inSeries reports whether the marker of the write with the id first covers the write with another id.
func inSeries(first, id int64) bool { return id >= first && id-first < seriesLength }

// markerRecord is the stored content of a marker.
type markerRecord struct {
	// Sequence is that of the marker's first write. It tells a cleaner how far back to search the history.
	Sequence int64 `json:"sequence"`
	// TableID is the UUID of the table that the writes are for. A marker may lack it.
	TableID string `json:"tableId,omitempty"`
}

// marker is the object that says that writes are under way. It is written again and again, as their heartbeat.
type marker struct {
	store store.Store
	key   string
	// firstID is the id of the write that the marker is named after.
	firstID int64
	// stopHeartbeat ends the heartbeat and waits for it.
	stopHeartbeat func()
}

func newMarker(first *Write) *marker {
	return &marker{store: first.store, key: first.markerKey(), firstID: first.ID, stopHeartbeat: func() {}}
}

// start stores the marker and starts its heartbeat.
func (m *marker) start(ctx context.Context, first *Write) error {
	data, err := store.EncodeRecord(markerRecord{Sequence: first.Sequence, TableID: first.uuid})
	if err != nil {
		return err
	}
	if err := m.store.Put(ctx, m.key, store.Bytes(data)); err != nil {
		return err
	}

	// Stopping does not cancel a beat that is under way, but waits for it. A cancelled request could still arrive,
	// and bring the marker back after it was deleted.
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	var heartbeat sync.WaitGroup
	heartbeat.Go(func() {
		for notify.Sleep(beating, first.policy.Heartbeat) {
			// A beat that is missed can only get a write fenced, and done again.
			_ = m.store.Put(ctx, m.key, store.Bytes(data))
		}
	})
	m.stopHeartbeat = func() {
		stop()
		heartbeat.Wait()
	}
	return nil
}

// Unsettled is the writes that had a marker at one moment, and were not known to have committed.
type Unsettled struct{ spans []writeSpan }

// writeSpan is the writes of one owner and epoch that have an id from first to last.
type writeSpan struct {
	owner       string
	epoch       int64
	first, last int64
}

// Has reports whether a file belongs to one of the writes.
func (u Unsettled) Has(key string) bool {
	w, ok := parseWrite(key)
	if !ok {
		return false
	}
	for _, span := range u.spans {
		if w.Owner == span.owner && w.Epoch == span.epoch && w.ID >= span.first && w.ID <= span.last {
			return true
		}
	}
	return false
}

// Unsettled lists the table's markers. known is any version of the table, or nil: the newer it is, the more writes
// it shows to have committed.
func (c *Committer) Unsettled(ctx context.Context, known *catalog.Table) (Unsettled, error) {
	markers, err := c.Store.List(ctx, markerFolder(c.Table))
	if err != nil {
		return Unsettled{}, err
	}
	committed := committedWrites(known)

	var unsettled Unsettled
	for _, object := range markers {
		first, ok := parseWrite(object.Key)
		if !ok {
			continue
		}
		last := first.ID + min(seriesLength-1, maxID-first.ID)
		span := writeSpan{owner: first.Owner, epoch: first.Epoch, first: first.ID, last: last}
		for _, id := range committed {
			if inSeries(first.ID, id) {
				span.first = max(span.first, id+1)
			}
		}
		unsettled.spans = append(unsettled.spans, span)
	}
	return unsettled, nil
}

// committedWrites returns the ids of the writes that a version's metadata shows to have committed.
func committedWrites(table *catalog.Table) (ids []int64) {
	if table == nil {
		return nil
	}
	for _, snapshot := range table.Snapshots {
		ids = append(ids, snapshot.ID)
	}
	state, _ := StateOf(table) // with no state, fewer writes count as settled
	return append(ids, state.SeriesEnds...)
}
