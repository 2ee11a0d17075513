package bucket

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// findRowless reads the values of a listing that has only keys with no row. It passes over those that the table has still
// to read, and over its rejects, which only a replay may land.
func (c Comparison) findRowless(ctx context.Context, listed *listing, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	var sequences []uint64
	for _, sequence := range listed.revisions {
		if sequence <= c.Position {
			sequences = append(sequences, sequence)
		}
	}
	slices.Sort(sequences)
	sequences, err := c.withoutRejects(ctx, sequences)
	if err != nil || len(sequences) == 0 {
		return err
	}

	span := bus.Range{After: sequences[0] - 1, Through: sequences[len(sequences)-1], Filters: []string{">"}}
	return c.Stream.Read(ctx, span, false, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		if _, wanted := slices.BinarySearch(sequences, meta.Sequence.Stream); !wanted {
			return nil
		}
		return each(m, meta)
	})
}

// withoutRejects takes sorted sequences, and removes those that the table has a reject for.
func (c Comparison) withoutRejects(ctx context.Context, sequences []uint64) ([]uint64, error) {
	if len(sequences) == 0 || commit.AllRejected(c.Table.Metadata) == 0 {
		return sequences, nil
	}
	rejected := map[uint64]bool{}
	err := rejects.List(ctx, c.Table, func(r rejects.Reject) error {
		_, listed := slices.BinarySearch(sequences, r.Sequence)
		// In a bucket that was made again, the sequence of an older reject is another message's.
		if listed && r.Stream == c.Stream.Name && !r.Time.Before(c.Info.State.FirstTime) {
			rejected[r.Sequence] = true
		}
		return nil
	})
	return slices.DeleteFunc(sequences, func(sequence uint64) bool { return rejected[sequence] }), err
}
