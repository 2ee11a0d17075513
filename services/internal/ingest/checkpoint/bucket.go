package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// resumeBucket is Resume for the stream of a KV bucket that the table mirrors.
//
// A mirror has no beginning and no gap, and reading a message twice does it no harm. So it reads the bucket from its
// start, unless its newest checkpoint surely holds: a bucket that was restored has older values under older sequences.
func (l Locator) resumeBucket(ctx context.Context, input Input, state commit.State) (*Start, error) {
	var newest commit.State
	for _, stored := range slices.Backward(state.Checkpoints) {
		if stored.Stream == input.Stream {
			newest.Checkpoints = []commit.Checkpoint{stored}
			break
		}
	}
	if _, err := l.Bus.Stream(input.Stream).Info(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fault.New(fault.Retryable, fmt.Errorf("the bucket %s does not exist", l.Source.Bucket),
			"create it, or correct lakemill.source.kv")
	}
	start, err := Find(ctx, l.Bus, input, newest)
	if err != nil {
		return nil, err
	}

	isOfAnotherLife := len(newest.Checkpoints) > 0 && !newest.Checkpoints[0].Created.Equal(start.Info.Created)
	if isOfAnotherLife || start.Warning != "" {
		start, err = Find(ctx, l.Bus, input, commit.State{})
		if err != nil {
			return nil, err
		}
		start.Warning = fmt.Sprintf("the bucket %s was made again, restored, or lost its newest changes; all of it is read again",
			l.Source.Bucket)
	}
	start.Mirrored = true
	return start, nil
}

// Stays is the move of a commit that takes no message from a bucket, and that must not land if another has taken one
// meanwhile. position is the last message that was committed, or 0 if the bucket is still to be read from its start.
func (s *Start) Stays(state commit.State, position uint64) []commit.Move {
	stored := state.Checkpoint(s.Stream, s.Info.Created.UTC(), s.Filters[0])
	if position == 0 {
		return []commit.Move{{From: stored, To: s.checkpointAt(stored.Filter, Point{})}}
	}
	return []commit.Move{{From: stored, To: stored}}
}
