package pipeline

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// fedStages is a running source stage whose messages come from a test. It must be used in a synctest bubble.
type fedStages struct {
	*bareStages
	stage   *sourceStage
	streams map[string]*fakeSubscription
	stop    context.CancelFunc
	ended   chan error
}

func startSourceStage(t *testing.T, onMismatch string, streams ...string) *fedStages {
	f := &fedStages{
		bareStages: newBareStages(t, bareOptions{buffer: 10, onMismatch: onMismatch}),
		streams:    map[string]*fakeSubscription{},
		ended:      make(chan error, 1),
	}
	f.stage = &sourceStage{
		decoding:    f.decoding,
		pacer:       newPacer(f.decoding, NewCommitQueue(1)),
		inFlight:    f.inFlight,
		progress:    NewProgress(),
		watch:       &settingsWatch{},
		reread:      notify.NewSignal(),
		taskWaiting: notify.NewSignal(),
		subscribe: func(start *checkpoint.Start) (subscription, notify.Signal) {
			return f.streams[start.Stream], f.streams[start.Stream].ready
		},
	}
	for _, stream := range streams {
		f.streams[stream] = &fakeSubscription{ready: notify.NewSignal()}
		f.stage.inputs = append(f.stage.inputs, inputOf(stream))
	}
	ctx, stop := context.WithCancel(t.Context())
	f.stop = stop
	go func() { f.ended <- f.stage.run(ctx, t.Context()) }()
	return f
}

// deliver returns once the stage has done all that it will do with the messages.
func (f *fedStages) deliver(stream string, bodies ...string) {
	f.streams[stream].deliver(bodies...)
	synctest.Wait()
}

// commitSealed ends the sealed batches, and returns the stream and the range of each.
func (f *fedStages) commitSealed() (ranges []string) {
	synctest.Wait()
	for range len(f.sealed) {
		b := <-f.sealed
		ranges = append(ranges, fmt.Sprintf("%s %d-%d", b.input.start.Stream, b.first, b.last.Sequence))
		f.inFlight.end(b)
	}
	synctest.Wait()
	return ranges
}

const event = `{"id":1}`

func TestAnyNumberOfInputsTakeTurnsAndNeverShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A", "B", "C")
		f.deliver("A", event)
		f.deliver("C", event)
		f.deliver("B", event, event)
		f.deliver("A", event)
		require.Empty(t, f.commitSealed())

		for _, want := range []string{"A 1-2", "C 1-1", "B 1-2", "A 3-3"} {
			time.Sleep(time.Hour)
			require.Equal(t, []string{want}, f.commitSealed())
			if want == "A 1-2" {
				f.deliver("A", event) // a busy input does not pass those that wait
			}
		}
	})
}

func TestABacklogKeepsADueBatchOpenForALimitedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A")
		interval := f.decoding.planner.settings.CommitInterval
		stream := f.streams["A"]
		stream.behind.Store(true)
		f.deliver("A", event)
		time.Sleep(interval + usualBacklogGrace/2)
		f.deliver("A", event)
		require.Empty(t, f.commitSealed())
		time.Sleep(usualBacklogGrace / 2)
		require.Equal(t, []string{"A 1-2"}, f.commitSealed())

		f.deliver("A", event)
		time.Sleep(interval)
		synctest.Wait()
		stream.behind.Store(false)
		time.Sleep(usualBacklogGrace / 10)
		require.Equal(t, []string{"A 3-3"}, f.commitSealed(), "the backlog has ended")
	})
}

func TestAStopSealsWhatEachInputHasFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A", "B", "C")
		f.deliver("B", event)
		for _, stream := range f.streams {
			stream.queue(event)
		}
		f.stop()
		require.NoError(t, <-f.ended)
		require.Equal(t, []string{"B 1-2", "A 1-1", "C 1-1"}, f.commitSealed())
		require.Zero(t, f.memory.Budget.Used())
	})
}

func TestAStopCommitsNoRowOfAMessageThatFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "fail", "A")
		f.streams["A"].queue(`[{"n":1},{"n":"x"}]`)
		f.stop()
		require.ErrorContains(t, <-f.ended, "message 1")
		require.Empty(t, f.sealed, "the first event would land without its checkpoint, and so land again")
	})
}

func TestWhatCameBeforeAStreamFailedIsSealed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A")
		deleted := errors.New("the stream is gone")
		f.streams["A"].queue(event)
		f.streams["A"].fail(deleted)
		require.ErrorIs(t, <-f.ended, deleted)
		require.Equal(t, []string{"A 1-1"}, f.commitSealed())
	})
}

func TestAFlushSealsOnceItsLastMessageHasCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A", "B")
		f.stage.progress.CheckFlush(nil, map[string]uint64{"A": 2})
		f.deliver("A", event)
		require.Empty(t, f.commitSealed())
		f.deliver("A", event)
		require.Equal(t, []string{"A 1-2"}, f.commitSealed())
		f.stage.progress.Advance("A", Position{Sequence: 2})

		// A batch of another stream makes way for a flush.
		f.deliver("A", event)
		f.deliver("B", event)
		f.stage.progress.CheckFlush(nil, map[string]uint64{"B": 1})
		require.Equal(t, []string{"A 3-3", "B 1-1"}, f.commitSealed())
	})
}

func TestATaskEndsTheRunAfterItsOpenBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A")
		f.deliver("A", event)
		f.stage.taskWaiting.Raise()
		require.ErrorIs(t, <-f.ended, ErrRestart)
		require.Equal(t, []string{"A 1-1"}, f.commitSealed())
	})
}

func TestOnlyARunWithNothingInHandReadsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A")
		f.deliver("A", event)
		f.stage.reread.Raise()
		time.Sleep(time.Hour)
		require.Len(t, f.commitSealed(), 1)
		require.Empty(t, f.ended)

		f.stage.reread.Raise()
		require.ErrorIs(t, <-f.ended, ErrReread)
	})
}
