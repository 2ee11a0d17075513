package checkpoint

import (
	"context"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// AllInputs returns the inputs of shard 0, and of each other shard that has messages. They come from listings of subjects, so
// they are sure to have only the messages up to the time listed. That is zero if a message waits which no input has.
func (l Locator) AllInputs(ctx context.Context) (inputs []Input, listed time.Time, err error) {
	inputs, listed, err = l.ingestInputs(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	for _, one := range l.Source.PerStream() {
		if !one.Feeds(l.Table) {
			continue
		}
		filters, at, err := l.listFilters(ctx, one)
		if err != nil {
			return nil, time.Time{}, err
		}
		inputs = append(inputs, Input{one.Stream, filters})
		listed = Earlier(listed, at)
	}
	return inputs, listed, nil
}

// ingestInputs is AllInputs for the ingest stream.
func (l Locator) ingestInputs(ctx context.Context) (inputs []Input, listed time.Time, err error) {
	shards := l.Source.Shards
	if shards <= 1 {
		return []Input{Ingest(l.Table)}, Unbounded, nil
	}
	bare := events.KindIngest.Subject(l.Table)
	info, err := l.Bus.Stream(events.IngestStream).Subjects(ctx, bare+".*")
	if err != nil {
		return nil, time.Time{}, err
	}
	counts := info.State.Subjects
	inputs = []Input{firstShard(l.Table, shards, counts)}
	for shard := 1; shard < shards; shard++ {
		own := bare + "." + strconv.Itoa(shard)
		if counts[own] > 0 || len(counts) >= subjectsInOnePage {
			inputs = append(inputs, Input{events.IngestStream, []string{own}})
		}
	}
	// No shard reads a subject that ends in a wildcard.
	if counts[bare+".*"]+counts[bare+".>"] > 0 {
		return inputs, time.Time{}, nil
	}
	return inputs, Settled(info), nil
}

// listFilters is filtersOf with the time up to which no subject is missing among them.
func (l Locator) listFilters(ctx context.Context, s Source) (filters []string, listed time.Time, err error) {
	if len(s.Routes) == 0 {
		return namedFilters(s), Unbounded, nil
	}
	if l.Routes != nil {
		if spellings, listed := l.Routes.Of(s.Stream).Spellings(l.Table, s); !listed.IsZero() {
			return withRoutes(spellings, s, l.Table), listed, nil
		}
	}
	info, err := l.Bus.Stream(s.Stream).Info(ctx)
	if err != nil {
		return nil, time.Time{}, fault.New(fault.Retryable, err, "check lakemill.source.stream, and the keys of the routes")
	}
	filters, err = filtersOf(ctx, l.Bus, l.Table, s)
	return filters, Settled(info), err
}
