package checkpoint

import (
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
	Stream   string
	Subjects []string
	Routes   []subject.Route
	// Bucket is set if Stream is that of a KV bucket which the table mirrors.
	Bucket string
	// A subject that is set for the first time starts at FromTime, or with FromNew at that moment, or else at the oldest message.
	FromTime time.Time
	FromNew  bool
}

// Feeds reports whether the table takes messages from the stream of the user's.
func (s Source) Feeds(table events.Table) bool {
	if s.Stream == "" {
		return false
	}
	return len(s.Routes) == 0 || slices.ContainsFunc(s.Routes, func(r subject.Route) bool { return r.FilterFor(table) != "" })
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
		ingest.Filters = []string{bare, bare + ".*.>", bare + ".0"}
		for listed := range info.State.Subjects {
			token := strings.TrimPrefix(listed, bare+".")
			// A filter cannot name a subject that ends in a wildcard. Its messages wait until the table has one shard again.
			isWildcard := token == "*" || token == ">"
			if !isShardNumber(token, s.Shards) && !isWildcard {
				ingest.Filters = append(ingest.Filters, listed)
			}
		}
		slices.Sort(ingest.Filters)
	}
	inputs := []Input{ingest}
	if !s.Feeds(table) {
		return inputs, nil
	}
	own := Input{s.Stream, namedFilters(s)}
	if len(s.Routes) > 0 {
		routed, _, err := Routed(ctx, b, s, table)
		// A stream that is missing fails the table when it is read.
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
		own.Filters = routed[table]
		for _, route := range s.Routes {
			if filter := route.FilterFor(table); filter != "" {
				own.Filters = append(own.Filters, filter)
			}
		}
		own.Filters = slices.Compact(slices.Sorted(slices.Values(own.Filters)))
	}
	return append(inputs, own), nil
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
