package delivery

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/feed"
)

const table events.Table = "public.items"

// rig is a track on a real bus, and the catalog of its table.
type rig struct {
	catalog.Reader
	t      *testing.T
	stream bus.Stream
	track  *Track
	state  commit.State
}

func newRig(t *testing.T) *rig {
	b := bustest.Connect(t, bustest.Server(t))
	r := &rig{t: t, stream: b.Stream(events.IngestStream), state: commit.State{Postgres: pgmirror.State{Load: 1}}}
	r.track = NewSender(b, r).Track(table)
	return r
}

func (r *rig) Load(context.Context, events.Table, *catalog.Table) (*catalog.Table, error) {
	metadata := &catalog.Metadata{Properties: map[string]string{}}
	return catalog.NewTable(nil, catalog.Identity{}, metadata), r.state.Store(metadata)
}

// send sends the transaction that commits at a point, and returns its message.
func (r *rig) send(commit pgmirror.LSN) bus.Stored {
	head := segment.Head{Kind: segment.Changes, Load: 1, To: pgmirror.Position{LSN: commit + 1}}
	require.NoError(r.t, r.track.sender.Send(r.t.Context(), Outgoing{r.track, &feed.Cut{Segment: segment.Segment{Head: head}, Needs: commit}}))
	message, err := r.stream.Last(r.t.Context(), segment.Subject(table))
	require.NoError(r.t, err)
	return message
}

func (r *rig) pass(message bus.Stored) {
	r.state.Checkpoints = []commit.Checkpoint{{Stream: events.IngestStream, Sequence: message.Sequence, Time: message.Time}}
}

func (r *rig) status() Status {
	require.NoError(r.t, r.track.Refresh(r.t.Context()))
	return r.track.Status()
}

func TestTheLogIsNeededFromTheFirstSegmentThatHasNotLanded(t *testing.T) {
	r := newRig(t)
	first := r.send(10)
	second := r.send(20)
	assert.EqualValues(t, 10, r.status().Needs)

	r.pass(first)
	r.state.Postgres.Position.LSN = 11
	assert.EqualValues(t, 20, r.status().Needs)

	r.pass(second)
	r.state.Postgres.Position.LSN = 21
	assert.Zero(t, r.status().Needs)
	assert.False(t, r.status().IsLost)
}

func TestADroppedSegmentIsFoundWhileNewerOnesKeepComing(t *testing.T) {
	r := newRig(t)
	first := r.send(10)
	assert.False(t, r.status().IsLost)
	r.send(20)
	r.pass(first)
	assert.True(t, r.status().IsLost)
	assert.EqualValues(t, 10, r.status().Needs)
}

func TestASegmentThatTheBusHasLostIsFound(t *testing.T) {
	r := newRig(t)
	message := r.send(10)
	assert.False(t, r.status().IsLost)
	require.NoError(t, r.stream.Erase(t.Context(), message.Sequence))
	assert.True(t, r.status().IsLost)
}

func TestATableThatWasDroppedIsFound(t *testing.T) {
	r := newRig(t)
	assert.False(t, r.status().IsLost)
	r.state = commit.State{}
	assert.True(t, r.status().IsLost)
}

func TestAFullWindowGivesUpOnATableThatTakesNothing(t *testing.T) {
	r := newRig(t)
	for range windowSegments {
		require.NoError(t, r.track.AwaitRoom(t.Context(), 0))
		r.track.add(&feed.Cut{})
	}
	assert.ErrorContains(t, r.track.AwaitRoom(t.Context(), 0), "takes nothing")
}

func TestSegmentsGoThroughABusThatHasNoRoomForAllAtOnce(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	js := r.track.sender.bus.JS
	stream, err := js.Stream(ctx, events.IngestStream)
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	config.MaxMsgs = 1
	_, err = js.UpdateStream(ctx, config)
	require.NoError(t, err)

	var trimming sync.WaitGroup
	trimming.Go(func() {
		for notify.Sleep(ctx, 50*time.Millisecond) {
			_ = stream.Purge(ctx)
		}
	})
	segments := make([]Outgoing, 4)
	for i := range segments {
		segments[i] = Outgoing{r.track, &feed.Cut{Segment: segment.Segment{Head: segment.Head{Kind: segment.Changes, Load: 1}}}}
	}
	assert.NoError(t, r.track.sender.Send(ctx, segments...))
	cancel()
	trimming.Wait()
}
