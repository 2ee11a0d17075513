package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// sourceStage feeds the decode stage from the run's inputs, and tells it when to seal. The two share a goroutine.
//
// A batch is of one stream. So while a batch is open only its own input is read, and the others wait for their turn.
type sourceStage struct {
	inputs    []*input
	subscribe func(*checkpoint.Start) (subscription, notify.Signal)
	decoding  *decodeStage
	pacer     *pacer
	inFlight  *inFlight
	progress  *Progress
	scans     *scanStore
	watch     *settingsWatch
	// mirror is nil unless the table mirrors a bucket.
	mirror *mirror
	// findInputs returns the inputs that a new run would have.
	findInputs func(context.Context) ([]checkpoint.Input, error)
	// recheck, reread and taskWaiting are the signals of Pipeline.RecheckInputs, Pipeline.Reread and Table.TaskWaiting.
	recheck     notify.Signal
	reread      notify.Signal
	taskWaiting notify.Signal

	// lastScans is what the inputs had passed over when run ended.
	lastScans []emptyRange
}

// run reads until something fails, or until reading ends. When ctx ends, it seals what it has fetched and returns.
func (s *sourceStage) run(ctx, reading context.Context) error {
	for _, in := range s.inputs {
		in.subscription, in.ready = s.subscribe(in.start)
		defer in.subscription.Close()
	}
	queue := newInputQueue(s.inputs)
	defer queue.close()
	defer func() {
		// The scans end where the open batch begins, so they are taken before it is dropped.
		s.lastScans = s.currentScans()
		s.decoding.dropOpen()
	}()

	scanDue := time.Tick(s.scanInterval())
	for {
		if err := s.takePostponed(reading, queue); err != nil {
			return err
		}

		var err error
		select {
		case in := <-queue.ready:
			if s.decoding.accepts(in) {
				err = s.take(reading, in)
			} else {
				queue.postpone(in)
			}
		case <-s.progress.flushRequested:
			err = s.sealIfFlushed(reading)
		case <-s.mirror.isDue():
			err = s.mirror.compare(reading)
		case <-s.progress.comparisonRequested:
			if s.mirror != nil {
				err = s.mirror.compare(reading)
			}
		case <-s.decoding.due.C:
			err = s.pacer.sealIfDue(reading)
		case <-s.inFlight.ended:
			err = s.pacer.sealIfDue(reading)
		case <-s.pacer.admitted:
			err = s.pacer.sealIfDue(reading)
		case <-s.decoding.memoryPressure:
			err = s.decoding.relieve(reading)
		case <-s.watch.changed:
			err = s.watch.check(ctx)
		case <-s.recheck:
			err = s.checkInputs(ctx, reading)
		case <-s.taskWaiting:
			err = s.sealAndEnd(reading, ErrRestart)
		case <-scanDue:
			err = s.saveScans(ctx)
		case <-s.progress.scanRequested:
			err = s.saveScans(ctx)
		case <-s.reread:
			if s.decoding.open == nil && !s.inFlight.any() {
				err = ErrReread
			}
		case <-reading.Done():
			return reading.Err()
		case <-ctx.Done():
			return s.finish(reading)
		}
		if err != nil {
			return err
		}
	}
}

// takePostponed gives the inputs that had to wait their turn, for as long as no batch is open.
func (s *sourceStage) takePostponed(ctx context.Context, queue *inputQueue) error {
	for s.decoding.open == nil {
		in := queue.nextPostponed()
		if in == nil {
			return nil
		}
		if err := s.take(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

// take decodes the messages that an input has waiting.
func (s *sourceStage) take(ctx context.Context, in *input) error {
	messages, cost, streamErr := in.subscription.Take(in.spent)
	s.inFlight.adopt(cost)
	defer s.inFlight.hold(-cost)
	defer clear(messages)
	in.spent = messages
	if len(messages) > 0 {
		in.fetched = messages[len(messages)-1].Sequence
	}

	if err := s.decoding.add(ctx, in, messages, cost); err != nil {
		return err
	}
	if in.start.Mirrored && errors.Is(streamErr, jetstream.ErrStreamNotFound) {
		streamErr = errBucketGone
	}
	if streamErr != nil {
		// What is in hand may be all that is left of a stream that was deleted.
		return s.sealAndEnd(ctx, fault.At(StageSource, streamErr))
	}
	s.decoding.reportSize()
	return s.sealIfFlushed(ctx)
}

// finish seals all that has been fetched.
func (s *sourceStage) finish(ctx context.Context) error {
	// The input of the open batch goes first, since no other may add to that batch.
	var first, others []*input
	for _, in := range s.inputs {
		if s.decoding.accepts(in) {
			first = append(first, in)
		} else {
			others = append(others, in)
		}
	}
	for _, in := range append(first, others...) {
		// A failed take can leave rows in the batch whose message is not part of it, so the batch must not be sealed.
		if err := s.take(ctx, in); err != nil {
			return err
		}
		if err := s.decoding.seal(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sealAndEnd lets the open batch commit, and returns the reason for which the run ends.
func (s *sourceStage) sealAndEnd(ctx context.Context, reason error) error {
	if err := s.decoding.seal(ctx); err != nil {
		return err
	}
	return reason
}

// sealIfFlushed seals the open batch if a flush is waiting for that.
func (s *sourceStage) sealIfFlushed(ctx context.Context) error {
	open := s.decoding.open
	// The message that the flush waits for may have been overwritten, and so lie before the batch's first.
	if open == nil || !s.progress.flushNeedsSeal(open.input.start.Stream, open.tally.after+1, open.last.Sequence) {
		return nil
	}
	return s.decoding.seal(ctx)
}

// checkInputs ends the run if the shard has a subject that the run does not read.
func (s *sourceStage) checkInputs(ctx, reading context.Context) error {
	inputs, err := s.findInputs(ctx)
	if err != nil || s.progress.Reads(inputs) {
		return nil // after an error the run goes on with the inputs that it has
	}
	return s.sealAndEnd(reading, ErrRestart)
}

// scanInterval is how often to store scans, or 0 if no input is a user's stream.
func (s *sourceStage) scanInterval() (shortest time.Duration) {
	for _, in := range s.inputs {
		if in.start.Stream == events.IngestStream {
			continue
		}
		interval := checkpoint.ScanInterval(in.start.Info)
		if shortest == 0 || interval < shortest {
			shortest = interval
		}
	}
	return shortest
}

// currentScans returns, for each stream that can have a gap, what follows the last message of the sealed batches.
func (s *sourceStage) currentScans() (scans []emptyRange) {
	open := s.decoding.open
	for _, in := range s.inputs {
		if in.start.Stream == events.IngestStream || in.start.Mirrored {
			continue
		}
		if open != nil && open.input == in {
			scans = append(scans, emptyRange{input: in, after: open.tally.after, through: open.before})
		} else if in.position == in.fetched {
			scans = append(scans, emptyRange{input: in, after: in.position, through: in.subscription.Scanned()})
		}
	}
	return scans
}

func (s *sourceStage) saveScans(ctx context.Context) error {
	for _, each := range worthSaving(s.currentScans(), s.progress) {
		err := s.scans.save(ctx, each)
		if errors.Is(err, ErrReread) {
			return err
		}
		// After any other error the next tick tries again.
		if err == nil {
			s.progress.Changed.Raise()
		}
	}
	return nil
}
