package checkpoint

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// scan says that some filters have nothing to take between a checkpoint and a later sequence. An idle table
// commits nothing, so without it a stream that trims other subjects would look like a loss.
type scan struct {
	Created time.Time `json:"created"`
	Filters []string  `json:"filters"`
	// Position is the sequence of the checkpoint that the scan extends. It says nothing of a filter that has not come so far.
	Position uint64 `json:"position"`
	Through  uint64 `json:"through"`
	// Time makes a point of Through. A record without it goes by the sequence alone.
	Time time.Time `json:"time,omitzero"`
	// Grace is set by accept-gap.
	Grace Grace `json:"grace,omitzero"`
}

func scanKey(table events.Table, stream string) string {
	return "_lakemill/scanned/" + recordName(table, stream) + ".json"
}

// readScan returns an empty scan if there is none.
func readScan(ctx context.Context, files store.Reader, table events.Table, stream string) (scan, error) {
	var record scan
	err := store.ReadRecord(ctx, files, scanKey(table, stream), &record)
	if errors.Is(err, store.ErrNotFound) {
		return scan{}, nil
	}
	return record, err
}

// locate returns the sequence of today's stream that the scan reaches, or 0.
func (r scan) locate(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo) (uint64, error) {
	switch {
	case !r.Created.Equal(info.Created):
		return 0, nil
	case !r.Time.IsZero():
		through, _, err := Point{r.Through, r.Time}.locate(ctx, stream, info.State, ">")
		return through, err
	case r.Through > info.State.LastSeq:
		return 0, nil
	}
	return r.Through, nil
}

func (s *Start) addScan(ctx context.Context, stream bus.Stream, record scan) error {
	through, err := record.locate(ctx, stream, s.Info)
	if err != nil || through == 0 {
		return err
	}
	for _, filter := range record.Filters {
		if s.reach(filter) < record.Position {
			continue
		}
		trusted := through
		// Without a checkpoint or a beginning, the messages under the scan may be those that the start left out.
		if record.Time.IsZero() && (len(s.beginnings) > 0 || s.read(filter) > 0) {
			trusted, err = s.emptyThrough(ctx, stream, filter, through)
			if err != nil {
				return err
			}
		}
		s.scanned[filter] = trusted
	}
	s.noteSince(record.Time)
	return nil
}

// emptyThrough cuts a scan short before the first message under it. A scan with no time took the consumer's word,
// and some servers pass over messages.
func (s *Start) emptyThrough(ctx context.Context, stream bus.Stream, filter string, through uint64) (uint64, error) {
	next, err := stream.Next(ctx, s.reach(filter), filter)
	if err != nil || next.Sequence == 0 {
		return through, err
	}
	return min(through, next.Sequence-1), nil
}

// SaveScan records that the input has nothing to take from its checkpoint up to a point. committed is the last
// message that was committed since the start was found, or 0.
func (s *Start) SaveScan(ctx context.Context, files store.Store, table events.Table, committed uint64, through Point) error {
	record := scan{
		Created: s.Info.Created, Filters: s.Filters, Position: max(s.base, committed),
		Through: through.Sequence, Time: through.Time, Grace: s.Grace,
	}
	return writeRecord(ctx, files, scanKey(table, s.Stream), record)
}

func writeRecord(ctx context.Context, files store.Store, key string, record any) error {
	data, err := store.EncodeRecord(record)
	if err != nil {
		return err
	}
	return files.Put(ctx, key, store.Bytes(data))
}

// ScanInterval is how often to record how far a stream had nothing to take. That must be well within the time
// that the stream keeps a message.
func ScanInterval(info *jetstream.StreamInfo) time.Duration {
	const shortest, longest = time.Second, 30 * time.Second
	if age := info.Config.MaxAge; age > 0 {
		return min(max(age/4, shortest), longest)
	}
	return longest
}
