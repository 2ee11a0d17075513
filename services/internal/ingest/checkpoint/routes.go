package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Routed lists the subjects of the routes that lead to one table, or with "" to any. It returns each
// table's filters, and how many messages each subject has that gives no table a name.
func Routed(ctx context.Context, b *bus.Bus, s Source, only events.Table) (map[events.Table][]string, map[string]uint64, error) {
	tables := map[events.Table][]string{}
	unclaimed := map[string]uint64{}
	for _, route := range s.Routes {
		if only != "" && route.FilterFor(only) == "" {
			continue
		}
		info, err := b.Stream(s.Stream).Subjects(ctx, route.Filter())
		if err != nil {
			return nil, nil, err
		}
		for subject, count := range info.State.Subjects {
			if table, filter := route.Table(subject); table == "" {
				unclaimed[subject] = count
			} else if !slices.Contains(tables[table], filter) {
				tables[table] = append(tables[table], filter)
			}
		}
	}
	return tables, unclaimed, nil
}

// RouteWatches has a RouteWatch for each stream. It is safe for concurrent use.
type RouteWatches struct {
	Decider *Decider

	mu       sync.Mutex
	byStream map[string]*RouteWatch
}

// Of returns the watch of a stream.
func (all *RouteWatches) Of(stream string) *RouteWatch {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byStream == nil {
		all.byStream = map[string]*RouteWatch{}
	}
	if all.byStream[stream] == nil {
		all.byStream[stream] = &RouteWatch{Decider: all.Decider}
	}
	return all.byStream[stream]
}

// RouteWatch keeps the sequence up to which one stream's routed subjects have been listed, and each given its beginning.
// A subject that turns up later had no message before that, so the stream's dropping those is no gap of its table.
type RouteWatch struct {
	Decider *Decider

	// mu guards record, which belongs to stream, and last. The rest belongs to the one caller of Listed.
	mu     sync.Mutex
	stream string
	record watchRecord
	last   routeListing

	saved   watchRecord
	savedAt time.Time
	// decided has the filters whose beginnings are known to be stored.
	decided map[string]events.Table
}

// routeListing has each table's filters, for the messages up to a time, by the routes that have some filters.
type routeListing struct {
	routes  []string
	routed  map[events.Table][]string
	through time.Time
}

// Spellings returns a table's filters in the last listing, and the time up to which that has every subject. The time is
// zero if these routes have not been listed.
func (w *RouteWatch) Spellings(table events.Table, s Source) (filters []string, through time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.last.routes, namedFilters(s)) {
		return nil, time.Time{}
	}
	return w.last.routed[table], w.last.through
}

type watchRecord struct {
	Through StreamIdentity `json:"through"`
	// Unseen is the latest range that the stream dropped between two listings.
	Unseen *unseen `json:"unseen,omitempty"`
}

type unseen struct {
	First uint64    `json:"first"`
	Last  uint64    `json:"last"`
	At    time.Time `json:"at"`
}

func readWatch(ctx context.Context, files store.Reader, stream string) (watchRecord, error) {
	var record watchRecord
	err := store.ReadRecord(ctx, files, scanKey(ofRoutes, stream), &record)
	if errors.Is(err, store.ErrNotFound) {
		return record, nil
	}
	return record, err
}

// current returns the record of a stream, which it reads from the warehouse the first time.
func (w *RouteWatch) current(ctx context.Context, stream string) (watchRecord, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stream != stream {
		record, err := readWatch(ctx, w.Decider.Store, stream)
		if err != nil {
			return record, err
		}
		w.stream = stream
		w.record = record
	}
	return w.record, nil
}

// Watched is the sequence up to which the routes' subjects have been listed. It is 0 without routes or their stream.
func (w *RouteWatch) Watched(ctx context.Context, s Source) (uint64, error) {
	if len(s.Routes) == 0 {
		return 0, nil
	}
	record, err := w.current(ctx, s.Stream)
	if err != nil {
		return 0, err
	}
	stream := w.Decider.Bus.Stream(s.Stream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	watched, _, err := record.Through.locate(ctx, stream, info, ">")
	return watched, err
}

// Listed takes the result of Routed, with the stream's info from just before it.
func (w *RouteWatch) Listed(ctx context.Context, s Source, info *jetstream.StreamInfo, routed map[events.Table][]string) error {
	watched, err := w.Watched(ctx, s)
	if err != nil {
		return err
	}
	if err := w.decideNew(ctx, s, routed, watched); err != nil {
		return err
	}
	record, err := w.current(ctx, s.Stream)
	if err != nil {
		return err
	}
	if info.State.FirstSeq > watched+1 && mayHaveDropped(info, record.Through.Point.Time) {
		begun, err := w.routesBegin(ctx, s, info)
		if err != nil {
			return err
		}
		if first := max(watched, begun) + 1; first < info.State.FirstSeq {
			record.Unseen = &unseen{First: first, Last: info.State.FirstSeq - 1, At: info.TimeStamp}
		}
	}
	record.Through = StreamIdentity{Created: info.Created, Point: End(info)}
	w.mu.Lock()
	w.stream = s.Stream
	w.record = record
	w.last = routeListing{routes: namedFilters(s), routed: routed, through: Settled(info)}
	w.mu.Unlock()
	return nil
}

// routesBegin returns the sequence up to which no route takes a message.
func (w *RouteWatch) routesBegin(ctx context.Context, s Source, info *jetstream.StreamInfo) (uint64, error) {
	if err := w.Decider.Settings(ctx, ofRoutes, s); err != nil {
		return 0, err
	}
	record, _, err := storedBeginnings(ofRoutes, s.Stream).Load(ctx, w.Decider.Store, -1)
	if err != nil {
		return 0, err
	}
	start := &Start{Input: Input{s.Stream, namedFilters(s)}, Info: info}
	for _, b := range record.Filters {
		if err := start.addBeginning(ctx, w.Decider.Bus.Stream(s.Stream), b); err != nil {
			return 0, err
		}
	}
	start.applyGraces(Grace{})
	start.settle()
	return start.After, nil
}

func (w *RouteWatch) decideNew(ctx context.Context, s Source, routed map[events.Table][]string, watched uint64) error {
	const atOnce = 16
	var decisions errgroup.Group
	decisions.SetLimit(atOnce)
	listed := map[string]events.Table{}
	for table, filters := range routed {
		known := true
		for _, filter := range filters {
			key := s.Stream + " " + filter
			listed[key] = table
			known = known && w.decided[key] == table
		}
		if known {
			continue
		}
		decisions.Go(func() error {
			return w.Decider.update(ctx, table, s.Stream, func(record *beginnings) error {
				return w.Decider.addRouted(ctx, record, s, filters, watched)
			})
		})
	}
	if err := decisions.Wait(); err != nil {
		return err
	}
	w.decided = listed
	return nil
}

// Save stores what the watch has seen, if that differs from what it last stored and at least interval has passed.
func (w *RouteWatch) Save(ctx context.Context, interval time.Duration) error {
	w.mu.Lock()
	stream, record := w.stream, w.record
	w.mu.Unlock()
	// status learns of unseen messages from the stored record, so news of them waits only a moment.
	if record.Unseen != w.saved.Unseen {
		interval = min(interval, time.Second)
	}
	if stream == "" || record.Through.Point.Sequence == 0 || record == w.saved || time.Since(w.savedAt) < interval {
		return nil
	}
	w.savedAt = time.Now()
	if err := writeRecord(ctx, w.Decider.Store, scanKey(ofRoutes, stream), record); err != nil {
		return err
	}
	w.saved = record
	return nil
}

// RouteWarning says if the routes' stream has dropped messages within the last day before any writer saw their
// subjects. Each table that was known by then has failed or read them, but one that only they named is missing.
func RouteWarning(ctx context.Context, files store.Reader, s Source) (string, error) {
	if len(s.Routes) == 0 {
		return "", nil
	}
	record, err := readWatch(ctx, files, s.Stream)
	if err != nil || record.Unseen == nil || time.Since(record.Unseen.At) > 24*time.Hour {
		return "", err
	}
	return fmt.Sprintf("the stream %s dropped sequences %d to %d before their subjects were listed, at %s; a routed table that only they "+
		"named was never made; raise the stream's limits", s.Stream, record.Unseen.First, record.Unseen.Last,
		record.Unseen.At.UTC().Format(time.RFC3339)), nil
}
