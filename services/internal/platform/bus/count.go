package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Range is the messages of a stream that lie after one sequence and up to another, and match one of some filters.
// The filters do not overlap.
type Range struct {
	After, Through uint64
	Filters        []string
}

const (
	// fewMessages is how many are cheaper to fetch one by one than to make consumers for.
	fewMessages = 16
	// fewFilters is how many are worth asking about one by one.
	fewFilters = 8
)

// Surplus returns by how many messages the stream holds more of a range than a reader was given. A stream
// that holds fewer has no surplus, since limits and users remove messages.
//
// The server has no request that counts a range, so this takes the cheapest way that settles the question. None
// uses the reader's consumer, and a surplus is reported only for messages that were really seen.
func (s Stream) Surplus(ctx context.Context, r Range, given uint64) (uint64, error) {
	if r.Through <= r.After+given {
		return 0, nil
	}
	held, err := s.countAbove(ctx, r, given)
	if errors.Is(err, ErrConsumerLimit) {
		held, err = s.countByFetching(ctx, r)
	}
	return max(held, given) - given, err
}

// countAbove is exact if the range has more messages than given. Otherwise it returns any number up to that.
func (s Stream) countAbove(ctx context.Context, r Range, given uint64) (uint64, error) {
	if len(r.Filters) > fewFilters {
		return s.countByHeaders(ctx, r)
	}
	if given <= fewMessages {
		return s.countByFetching(ctx, r)
	}
	// A new consumer says how many messages it has before it, so two of them bound a range. Messages that arrive
	// between the two raise the result if the end is asked for first, and lower it if the start is.
	used, err := s.filtersInUse(ctx, r)
	if err != nil {
		return 0, err
	}
	afterEnd, err := s.pending(ctx, r.Through, used)
	if err != nil {
		return 0, err
	}
	afterStart, err := s.pending(ctx, r.After, used)
	if err != nil || afterStart <= afterEnd+given {
		return 0, err
	}
	afterEnd, err = s.pending(ctx, r.Through, used)
	if err != nil {
		return 0, err
	}
	if afterStart > afterEnd+given {
		return s.countByFetching(ctx, r)
	}
	return s.countByHeaders(ctx, r)
}

// filtersInUse are those that have a message in the range.
func (s Stream) filtersInUse(ctx context.Context, r Range) (used []string, err error) {
	for _, filter := range r.Filters {
		first, err := s.Next(ctx, r.After, filter)
		if err != nil {
			return nil, err
		}
		if first.Sequence != 0 && first.Sequence <= r.Through {
			used = append(used, filter)
		}
	}
	return used, nil
}

// pending counts the messages after a sequence with one filter at a time, which every server gets right.
func (s Stream) pending(ctx context.Context, after uint64, filters []string) (total uint64, err error) {
	for _, filter := range filters {
		count, err := s.Count(ctx, after, []string{filter})
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}

// countByFetching asks for one message after another. It needs no consumer.
func (s Stream) countByFetching(ctx context.Context, r Range) (count uint64, err error) {
	for _, filter := range r.Filters {
		for after := r.After; after < r.Through; count++ {
			next, err := s.Next(ctx, after, filter)
			if err != nil {
				return 0, err
			}
			if next.Sequence == 0 || next.Sequence > r.Through {
				break
			}
			after = next.Sequence
		}
	}
	return count, nil
}

func (s Stream) countByHeaders(ctx context.Context, r Range) (count uint64, err error) {
	err = s.Read(ctx, r, true, func(jetstream.Msg, *jetstream.MsgMetadata) error {
		count++
		return nil
	})
	return count, err
}

// Read calls each with the messages of a range, in order, through a consumer of its own that has a single filter.
func (s Stream) Read(ctx context.Context, r Range, headersOnly bool, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	if r.Through <= r.After {
		return nil
	}
	consumer, err := s.consume(ctx, r.After, []string{cover(r.Filters)}, headersOnly)
	if err != nil {
		return err
	}
	info := consumer.CachedInfo()
	defer s.remove(ctx, info.Name)
	batch := 128
	if headersOnly {
		batch = 4096
	}
	if limit := info.Config.MaxRequestBatch; limit > 0 {
		batch = min(batch, limit)
	}
	var received uint64
	for pending := info.NumPending; pending > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		fetched, err := consumer.FetchNoWait(batch)
		if err != nil {
			return Explain(err)
		}
		before := received
		for m := range fetched.Messages() {
			meta, err := m.Metadata()
			received++
			if err != nil || meta.Sequence.Consumer != received {
				return Explain(errSkipped)
			}
			if meta.Sequence.Stream > r.Through {
				return nil
			}
			pending = meta.NumPending
			if !matchesAny(r.Filters, m.Subject()) {
				continue
			}
			if err := each(m, meta); err != nil {
				return err
			}
		}
		if err := fetched.Error(); err != nil {
			return Explain(err)
		}
		if received == before {
			pending, err = stillPending(ctx, consumer, received)
			if err != nil {
				return Explain(err)
			}
		}
	}
	return nil
}

// stillPending is for after a fetch that gave nothing: the rest of the messages may have been removed, or lost on their way.
func stillPending(ctx context.Context, consumer jetstream.Consumer, received uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	if info.Delivered.Consumer != received {
		return 0, errSkipped
	}
	return info.NumPending, nil
}
