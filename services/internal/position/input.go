package position

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/settings"
	"github.com/lakemill/lakemill/services/internal/store"
)

// Input is the messages that one shard of a table takes from one stream. Its filters do not overlap.
type Input struct {
	Stream  string
	Filters []string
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
func Inputs(ctx context.Context, b *bus.Bus, table events.Table, s *settings.Table, shard int) ([]Input, error) {
	bare, ingest := events.KindIngest.Subject(table), Ingest(table)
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
		for subject := range info.State.Subjects {
			token := strings.TrimPrefix(subject, bare+".")
			// To the server those two would be wildcards. They wait until the table has one shard again.
			if k, err := strconv.Atoi(token); (err != nil || strconv.Itoa(k) != token || k < 0 || k >= s.Shards) && token != "*" && token != ">" {
				ingest.Filters = append(ingest.Filters, subject)
			}
		}
		slices.Sort(ingest.Filters)
	}
	inputs := []Input{ingest}
	if !s.Reads(table) {
		return inputs, nil
	}
	own := Input{s.SourceStream, s.SourceSubjects}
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
	} else if len(own.Filters) == 0 {
		own.Filters = []string{">"}
	}
	return append(inputs, own), nil
}

// Routed lists the subjects of the routes that lead to one table, or with "" to any. It returns each
// table's filters, and how many messages each subject has that gives no table a name.
func Routed(ctx context.Context, b *bus.Bus, s *settings.Table, only events.Table) (map[events.Table][]string, map[string]uint64, error) {
	tables, unclaimed := map[events.Table][]string{}, map[string]uint64{}
	for _, route := range s.Routes {
		if only != "" && route.FilterFor(only) == "" {
			continue
		}
		info, err := b.Stream(s.SourceStream).Subjects(ctx, route.Filter())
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

// Within reports whether everything that the inputs take is taken by the others too.
func Within(inputs, others []Input) bool {
	return !slices.ContainsFunc(inputs, func(in Input) bool {
		at := slices.IndexFunc(others, func(other Input) bool { return other.Stream == in.Stream })
		return at < 0 || slices.ContainsFunc(in.Filters, func(filter string) bool { return !slices.Contains(others[at].Filters, filter) })
	})
}

// Lag counts the messages of some inputs that wait for a commit, and says how long the oldest has, by
// the server's clock.
func Lag(ctx context.Context, b *bus.Bus, files store.Reader, table events.Table, s *settings.Table, inputs []Input, state commit.State) (lag uint64, waited time.Duration, err error) {
	for _, input := range inputs {
		start, err := Find(ctx, b, input, state)
		if err == nil && input.Stream != events.IngestStream && start.After == 0 {
			start.After, err = start.Scanned(ctx, b, files, table, s)
		}
		if err != nil {
			return 0, 0, err
		}
		stream := b.Stream(input.Stream)
		next, err := stream.Next(ctx, start.After, input.Filters...)
		// Counting takes a consumer, which most tables can be spared.
		if err == nil && next.Sequence != 0 {
			var count uint64
			count, err = stream.Count(ctx, start.After, input.Filters)
			lag, waited = lag+count, max(waited, start.Info.TimeStamp.Sub(next.Time))
		}
		if err != nil {
			return 0, 0, err
		}
	}
	return lag, waited, nil
}
