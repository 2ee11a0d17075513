package position

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/settings"
	"github.com/lakemill/lakemill/services/internal/store"
)

// AcceptGapSubject makes a table's writer go on after messages that its stream has dropped. The
// reply is the number of sequences that were passed over.
func AcceptGapSubject(table events.Table) string {
	return "lakemill.request.accept-gap." + string(table)
}

// Gap is the error for a user's stream that dropped messages before they were read. What lies
// between the two sequences is gone, and some of it may have been another table's.
func Gap(table events.Table, stream string, after, first uint64) error {
	return fault.Lastingf(fmt.Sprintf("raise the stream's limits, and run `lakemill accept-gap %s` to go on without them", table),
		"the stream %s dropped messages before they were read: at most %d, from sequence %d to %d", stream, first-after-1, after+1, first-1)
}

// scanned says that a table has nothing to take between its position and a later sequence. An idle
// table commits nothing, so without it a stream that trims other subjects would look like a loss.
type scanned struct {
	Created time.Time `json:"created"`
	Filters []string  `json:"filters"`
	// Position is the one that the record extends. With any other it says nothing.
	Position uint64 `json:"position"`
	Through  uint64 `json:"through"`
}

func (s *Start) scannedKey(table events.Table) string {
	return "_lakemill/scanned/" + catalog.Folder(table) + url.PathEscape(s.Stream) + ".json"
}

// Scanned returns the sequence up to which a user's stream holds nothing more for the table. For a
// table that has never read it, that is where lakemill.source.start says.
func (s *Start) Scanned(ctx context.Context, b *bus.Bus, files store.Reader, table events.Table, set *settings.Table) (uint64, error) {
	var record scanned
	if err := store.ReadRecord(ctx, files, s.scannedKey(table), &record); err != nil && !errors.Is(err, store.ErrNotFound) {
		return 0, err
	}
	if record.Created.Equal(s.Info.Created) && slices.Equal(record.Filters, s.Filters) && record.Position == s.After && record.Through <= s.Info.State.LastSeq {
		return max(record.Through, s.After), nil
	}
	if s.After != 0 {
		return s.After, nil
	}
	since := set.SourceStart
	if set.SourceNew {
		if err := store.ReadRecord(ctx, files, sinceKey(table, set), &since); errors.Is(err, store.ErrNotFound) {
			return s.Info.State.LastSeq, nil
		} else if err != nil {
			return 0, err
		}
	}
	return b.Stream(s.Stream).Before(ctx, s.Info.State, since.Add(-time.Nanosecond))
}

// sinceKey names the moment that "new" means. Routed tables share one, since the very message that
// makes such a table is a new one.
func sinceKey(table events.Table, s *settings.Table) string {
	if len(s.Routes) > 0 {
		return "_lakemill/scanned/" + url.PathEscape(s.SourceStream) + ".since.json"
	}
	return "_lakemill/scanned/" + catalog.Folder(table) + url.PathEscape(s.SourceStream) + ".since.json"
}

// FixSince makes "new" mean now, by the server's clock, unless it has a meaning already.
func FixSince(ctx context.Context, b *bus.Bus, files store.Store, table events.Table, s *settings.Table) error {
	if !s.SourceNew {
		return nil
	}
	info, err := b.Stream(events.IngestStream).Info(ctx)
	if err != nil {
		return err
	}
	data, err := store.EncodeRecord(info.TimeStamp)
	if err == nil {
		_, err = store.CreateOnce(ctx, files, sinceKey(table, s), data)
	}
	if errors.Is(err, store.ErrExists) {
		return nil
	}
	return err
}

// SaveScanned records that there is nothing to take after the position, up to through.
func (s *Start) SaveScanned(ctx context.Context, files store.Store, table events.Table, position, through uint64) error {
	data, err := store.EncodeRecord(scanned{s.Info.Created, s.Filters, position, through})
	if err != nil {
		return err
	}
	return files.Put(ctx, s.scannedKey(table), store.Bytes(data))
}
