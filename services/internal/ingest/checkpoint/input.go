package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// Source is what a table's settings say about its messages.
type Source struct {
	// Shards is how many writers share the table's ingest subjects.
	Shards int
	// Stream is a stream of the user's, or "". Subjects or Routes choose from it, and with neither all of it is read.
	// Routes may also name streams of their own. What is about one stream takes a Source from PerStream or On.
	Stream   string
	Subjects []string
	Routes   []subject.Route
	// Bucket is set if Stream is that of a KV bucket which the table mirrors.
	Bucket string
	// A subject that is set for the first time starts at FromTime, or with FromNew at that moment, or else at the oldest message.
	FromTime time.Time
	FromNew  bool
}

// PerStream returns a Source for each stream of the user's, with only that stream's routes.
func (s Source) PerStream() (each []Source) {
	if len(s.Routes) == 0 && s.Stream != "" {
		return []Source{s}
	}
	for _, route := range s.Routes {
		stream := cmp.Or(route.Stream, s.Stream)
		at := slices.IndexFunc(each, func(other Source) bool { return other.Stream == stream })
		if at < 0 {
			at = len(each)
			each = append(each, Source{Shards: s.Shards, Stream: stream, FromTime: s.FromTime, FromNew: s.FromNew})
		}
		each[at].Routes = append(each[at].Routes, route)
	}
	return each
}

// On returns the one of PerStream that is about a stream, or the zero Source.
func (s Source) On(stream string) Source {
	for _, one := range s.PerStream() {
		if one.Stream == stream {
			return one
		}
	}
	return Source{}
}

// Feeds reports whether the table takes messages from a stream of the user's.
func (s Source) Feeds(table events.Table) bool {
	if len(s.Routes) == 0 {
		return s.Stream != ""
	}
	return slices.ContainsFunc(s.Routes, func(r subject.Route) bool { return r.FilterFor(table) != "" })
}

// Input is the messages that one shard of a table takes from one stream. Its filters do not overlap.
type Input struct {
	Stream  string
	Filters []string
}

func (in Input) overlaps(filter string) bool {
	return slices.ContainsFunc(in.Filters, func(own string) bool { return subject.Overlap(own, filter) })
}

// Matches reports whether a message on the subject belongs to the input.
func (in Input) Matches(messageSubject string) bool {
	return slices.ContainsFunc(in.Filters, func(filter string) bool { return subject.Matches(filter, messageSubject) })
}

// namedFilters are those of the user's stream that the settings name: the routes', or else the table's own.
func namedFilters(s Source) []string {
	var filters []string
	for _, route := range s.Routes {
		filters = append(filters, route.Filter())
	}
	switch {
	case len(filters) > 0:
		return filters
	case len(s.Subjects) > 0:
		return s.Subjects
	}
	return []string{">"}
}

// Ingest is all of a table's messages on lakemill's own stream.
func Ingest(table events.Table) Input {
	bare := events.KindIngest.Subject(table)
	return Input{events.IngestStream, []string{bare, bare + ".>"}}
}

// Inputs are those of one shard, and none if the table has no such shard. What is published to a
// table lands there also when it reads a stream of the user's.
//
// Shard k takes the subject that ends in k. Shard 0 also takes every subject that is no other's.
// No filter can say that, so it lists those that the stream has now.
func Inputs(ctx context.Context, b *bus.Bus, table events.Table, s Source, shard int) ([]Input, error) {
	bare := events.KindIngest.Subject(table)
	ingest := Ingest(table)
	switch {
	case shard > 0 && shard >= s.Shards:
		return nil, nil
	case shard > 0:
		return []Input{{events.IngestStream, []string{bare + "." + strconv.Itoa(shard)}}}, nil
	case s.Shards > 1:
		info, err := b.Stream(events.IngestStream).Subjects(ctx, bare+".*")
		if err != nil {
			return nil, err
		}
		ingest = firstShard(table, s.Shards, info.State.Subjects)
	}
	inputs := []Input{ingest}
	for _, one := range s.PerStream() {
		if !one.Feeds(table) {
			continue
		}
		filters, err := filtersOf(ctx, b, table, one)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, Input{one.Stream, filters})
	}
	return inputs, nil
}

// firstShard is the ingest stream's input for shard 0 of several. listed has the table's subjects with one last token.
func firstShard(table events.Table, shards int, listed map[string]uint64) Input {
	bare := events.KindIngest.Subject(table)
	filters := []string{bare, bare + ".*.>", bare + ".0"}
	for withToken := range listed {
		token := strings.TrimPrefix(withToken, bare+".")
		// A filter cannot name a subject that ends in a wildcard. Its messages wait until the table has one shard again.
		isWildcard := token == "*" || token == ">"
		if !isShardNumber(token, shards) && !isWildcard {
			filters = append(filters, withToken)
		}
	}
	slices.Sort(filters)
	return Input{events.IngestStream, filters}
}

// filtersOf returns a table's filters on the one stream of a Source.
func filtersOf(ctx context.Context, b *bus.Bus, table events.Table, s Source) ([]string, error) {
	if len(s.Routes) == 0 {
		return namedFilters(s), nil
	}
	routed, _, err := Routed(ctx, b, s, table)
	// A stream that is missing fails the table when it is read.
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	return withRoutes(routed[table], s, table), nil
}

// withRoutes returns the spellings of a table's name that a stream has, and the plain filter of each route to the table.
func withRoutes(spellings []string, s Source, table events.Table) []string {
	filters := slices.Clone(spellings)
	for _, route := range s.Routes {
		if filter := route.FilterFor(table); filter != "" {
			filters = append(filters, filter)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(filters)))
}

// isShardNumber reports whether a token is the number of one of the shards, with no sign and no leading zero.
func isShardNumber(token string, shards int) bool {
	number, err := strconv.Atoi(token)
	return err == nil && strconv.Itoa(number) == token && number >= 0 && number < shards
}

// Within reports whether everything that the inputs take is taken by the others too.
func Within(inputs, others []Input) bool {
	return !slices.ContainsFunc(inputs, func(in Input) bool {
		at := slices.IndexFunc(others, func(other Input) bool { return other.Stream == in.Stream })
		return at < 0 || slices.ContainsFunc(in.Filters, func(filter string) bool { return !slices.Contains(others[at].Filters, filter) })
	})
}
