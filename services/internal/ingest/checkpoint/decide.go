package checkpoint

import (
	"context"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Decider stores the beginning of each filter that has none. config-resolver does so before a setting comes into
// force, and a writer before it reads. The first decision that is stored stands.
type Decider struct {
	Bus   *bus.Bus
	Store store.Store
	// Patience is set by a service that may have no permission to read the user's stream. After so long without an
	// answer, the decider stores only the beginning's time, and a writer later finds its place on the stream.
	Patience time.Duration

	// silent has the streams that did not answer in time.
	silent []string
}

// Settings decides for the filters that the settings name: a table's own, or with "" those of the routes.
func (d *Decider) Settings(ctx context.Context, table events.Table, s Source) error {
	return d.update(ctx, table, s.Stream, func(record *beginnings) error {
		return d.addMissing(ctx, record, table, s, namedFilters(s))
	})
}

// Table decides for the filters that a table's writer is about to read. watched is that of RouteWatch.
func (d *Decider) Table(ctx context.Context, table events.Table, s Source, input Input, state commit.State, watched uint64) error {
	return d.update(ctx, table, input.Stream, func(record *beginnings) error {
		if err := d.inherit(ctx, record, table, s, state); err != nil {
			return err
		}
		if len(s.Routes) > 0 {
			return d.addRouted(ctx, record, s, input.Filters, watched)
		}
		return d.addMissing(ctx, record, table, s, input.Filters)
	})
}

// update applies edit to the newest record, and stores the result if it differs.
func (d *Decider) update(ctx context.Context, table events.Table, stream string, edit func(*beginnings) error) error {
	series := storedBeginnings(table, stream)
	for {
		stored, revision, err := series.Load(ctx, d.Store, -1)
		if err != nil {
			return err
		}
		next := &beginnings{Filters: slices.Clone(stored.Filters), Inherited: stored.Inherited}
		if err := edit(next); err != nil {
			return err
		}
		if reflect.DeepEqual(next, stored) {
			return nil
		}
		if err := series.Save(ctx, d.Store, revision, next); !errors.Is(err, store.ErrExists) {
			return err
		}
	}
}

func (r *beginnings) covers(filter string) bool {
	return slices.ContainsFunc(r.Filters, func(b beginning) bool { return subject.Covers(b.Filter, filter) })
}

// addMissing gives the filters that have no beginning the one that lakemill.source.start means now.
func (d *Decider) addMissing(ctx context.Context, record *beginnings, table events.Table, s Source, filters []string) error {
	missing := slices.DeleteFunc(slices.Clone(filters), record.covers)
	if len(missing) > 0 {
		decided, err := d.decide(ctx, table, s, len(record.Filters) == 0)
		if err != nil {
			return err
		}
		for _, filter := range missing {
			decided.Filter = filter
			record.Filters = append(record.Filters, decided)
		}
	}
	for i, b := range record.Filters {
		if !b.Unplaced || d.Patience > 0 {
			continue
		}
		placed, err := place(ctx, d.Bus.Stream(s.Stream), b, false)
		if err != nil {
			return err
		}
		record.Filters[i] = placed
	}
	return nil
}

// decide returns a beginning with no filter. first says that it is the table's first on the stream.
func (d *Decider) decide(ctx context.Context, table events.Table, s Source, first bool) (beginning, error) {
	decided := beginning{NotBefore: s.FromTime}
	atEnd := s.FromNew
	if s.FromNew && first {
		err := store.ReadRecord(ctx, d.Store, sinceKey(table, s.Stream), &decided.NotBefore)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return beginning{}, err
		}
		atEnd = decided.NotBefore.IsZero()
	}
	stream := d.Bus.Stream(s.Stream)
	if d.Patience == 0 {
		return place(ctx, stream, decided, atEnd)
	}
	if !slices.Contains(d.silent, stream.Name) {
		limited, cancel := context.WithTimeout(ctx, d.Patience)
		defer cancel()
		if placed, err := place(limited, stream, decided, atEnd); err == nil {
			return placed, nil
		}
		d.silent = append(d.silent, stream.Name)
	}
	decided.Unplaced = true
	if !atEnd {
		return decided, nil
	}
	// Every service may ask about the ingest stream, and the answer tells the time by the server's clock.
	info, err := d.Bus.Stream(events.IngestStream).Info(ctx)
	decided.NotBefore = info.TimeStamp
	return decided, err
}

// sinceKey is where format version 1 at first kept the moment that start=new meant. It is only read.
func sinceKey(table events.Table, stream string) string {
	folder := "_lakemill/scanned/"
	if table != ofRoutes {
		folder += catalog.Folder(table)
	}
	return folder + url.PathEscape(stream) + ".since.json"
}

// place fills in where the beginning lies on the stream: at its end, or else just before NotBefore.
func place(ctx context.Context, stream bus.Stream, b beginning, atEnd bool) (beginning, error) {
	b.Unplaced = false
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return b, nil // all that it will get is new
	} else if err != nil {
		return b, err
	}
	after := info.State.LastSeq
	if !atEnd {
		after, err = stream.Before(ctx, info.State, b.NotBefore.Add(-time.Nanosecond))
		if err != nil {
			return b, err
		}
		if after > 0 && after < info.State.FirstSeq {
			b.Grace = graceFrom(info)
		}
	}
	b.After, err = identityAt(ctx, stream, info, after)
	return b, err
}

// identityAt takes the message's own time where it can, since that also finds the place in a copy of the stream.
func identityAt(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo, sequence uint64) (StreamIdentity, error) {
	if sequence == 0 {
		return StreamIdentity{}, nil
	}
	identity := StreamIdentity{Created: info.Created, Point: Point{sequence, End(info).Time}}
	message, err := stream.At(ctx, sequence)
	if message.Sequence != 0 {
		identity.Point.Time = message.Time
	}
	return identity, err
}

// addRouted gives a routed table's new filters the beginning of their route.
func (d *Decider) addRouted(ctx context.Context, record *beginnings, s Source, filters []string, watched uint64) error {
	missing := slices.DeleteFunc(slices.Clone(filters), record.covers)
	if len(missing) == 0 {
		return nil
	}
	var routes []beginning
	err := d.update(ctx, ofRoutes, s.Stream, func(shared *beginnings) error {
		err := d.addMissing(ctx, shared, ofRoutes, s, namedFilters(s))
		routes = shared.Filters
		return err
	})
	if err != nil {
		return err
	}
	for _, filter := range missing {
		first := slices.IndexFunc(routes, func(b beginning) bool { return subject.Overlap(b.Filter, filter) })
		if first < 0 {
			return errors.New("no route has the subjects " + filter)
		}
		decided := routes[first]
		decided.Filter = filter
		decided, err = skipUnused(ctx, d.Bus.Stream(s.Stream), decided, watched)
		if err != nil {
			return err
		}
		record.Filters = append(record.Filters, decided)
	}
	return nil
}

// skipUnused moves a routed filter's beginning over the sequences in which the watch saw none of its subjects. The
// stream may have dropped them long ago, and that is no gap. It never moves over a message that the stream holds.
func skipUnused(ctx context.Context, stream bus.Stream, b beginning, watched uint64) (beginning, error) {
	if watched == 0 {
		return b, nil
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return b, err
	}
	begun, _, err := b.After.locate(ctx, stream, info, b.Filter)
	if err != nil {
		return b, err
	}
	first, err := stream.Next(ctx, begun, b.Filter)
	if err != nil {
		return b, err
	}
	unused := min(watched, info.State.LastSeq)
	if first.Sequence != 0 {
		unused = min(unused, first.Sequence-1)
	}
	if unused > begun {
		b.After, err = identityAt(ctx, stream, info, unused)
	}
	return b, err
}
