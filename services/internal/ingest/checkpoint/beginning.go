package checkpoint

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// beginning is what lakemill.source.start meant for one filter, when the filter was first set.
type beginning struct {
	Filter string `json:"filter"`
	// After is the last message that is not the table's. It is zero if the stream is read from its first message.
	After StreamIdentity `json:"after,omitzero"`
	// NotBefore is set for a start that is a time. It also holds for messages that the stream gets later.
	NotBefore time.Time `json:"notBefore,omitzero"`
	Grace     Grace     `json:"grace,omitzero"`
	// Unplaced is set until someone who may read the stream has filled in After. That is then the last
	// message before NotBefore.
	Unplaced bool `json:"unplaced,omitempty"`
}

// beginnings is the stored record of one table, or of the routes, on one stream. Entries are never removed.
type beginnings struct {
	// Filters are in the order in which they were decided.
	Filters []beginning `json:"filters"`
	// Inherited is set once the filters that were read before beginnings were stored stand first in Filters.
	Inherited bool `json:"inherited,omitempty"`
}

// ofRoutes stands in for a table's name in the records that all routed tables share.
const ofRoutes events.Table = ""

// recordName is where a table's records about a stream lie, below a folder of _lakemill.
func recordName(table events.Table, stream string) string {
	if table == ofRoutes {
		// No namespace has a dot in its name, so this is no table's folder.
		return "routes.all/" + url.PathEscape(stream)
	}
	return catalog.Folder(table) + url.PathEscape(stream)
}

func storedBeginnings(table events.Table, stream string) store.Series[beginnings] {
	return store.Series[beginnings]{Folder: "_lakemill/beginnings/" + recordName(table, stream) + "/", Keep: 10}
}

// loadBeginnings returns the table's beginnings. Those of the routes follow, for the subjects that no writer has met yet.
func loadBeginnings(ctx context.Context, files store.Reader, table events.Table, s Source) ([]beginning, error) {
	own, _, err := storedBeginnings(table, s.Stream).Load(ctx, files, -1)
	if err != nil {
		return nil, err
	}
	if len(s.Routes) == 0 {
		return own.Filters, nil
	}
	shared, _, err := storedBeginnings(ofRoutes, s.Stream).Load(ctx, files, -1)
	if err != nil {
		return nil, err
	}
	return slices.Concat(own.Filters, shared.Filters), nil
}

// withKnownSpellings adds the filters that the routes have ever led to the table, such as one with capitals. The
// stream may hold none of their messages now, and they must be watched for gaps all the same.
func withKnownSpellings(filters []string, known []beginning, routes []subject.Route, table events.Table) []string {
	filters = slices.Clone(filters)
	for _, b := range known {
		for _, route := range routes {
			if !subject.Covers(route.Filter(), b.Filter) {
				continue
			}
			if named, spelling := route.Table(b.Filter); named == table && spelling == b.Filter {
				filters = append(filters, spelling)
			}
		}
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

// located is a beginning on today's stream.
type located struct {
	beginning
	through   uint64
	notBefore int64
}

func (s *Start) addBeginning(ctx context.Context, stream bus.Stream, b beginning) error {
	if !s.overlaps(b.Filter) {
		return nil
	}
	through, changed, err := b.After.locate(ctx, stream, s.Info, b.Filter)
	if err != nil {
		return err
	}
	found := located{beginning: b, through: through}
	if changed != unchanged {
		found.Grace = Grace{}
	}
	found.Grace, err = s.locateGrace(ctx, stream, found.Grace)
	if err != nil {
		return err
	}
	if !b.NotBefore.IsZero() {
		found.notBefore = b.NotBefore.UnixNano()
	}
	s.beginnings = append(s.beginnings, found)
	s.noteSince(b.After.Point.Time)
	return nil
}

// skipEarly moves each beginning that is a time over the messages before it that the stream has got since. Passed
// would refuse them anyway, but this way they are neither read nor counted as waiting.
func (s *Start) skipEarly(ctx context.Context, stream bus.Stream) error {
	for i, b := range s.beginnings {
		if s.Info.State.Msgs == 0 || !s.Info.State.FirstTime.Before(b.NotBefore) || b.After.Point.Time.After(b.NotBefore) {
			continue
		}
		early, err := stream.Before(ctx, s.Info.State, b.NotBefore.Add(-time.Nanosecond))
		if err != nil {
			return err
		}
		s.beginnings[i].through = max(b.through, early)
	}
	return nil
}
