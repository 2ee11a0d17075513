package failuremonitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// saveTimeout is how long a halt may wait for the warehouse before it is announced anyway.
const saveTimeout = 700 * time.Millisecond

// ledger is the job's state with its two sides: the events that it is read from, and the warehouse.
type ledger struct {
	bus   *bus.Bus
	store store.Store
	log   *slog.Logger

	loaded   bool
	state    job.State
	saved    job.State
	revision int64
	savedAt  time.Time
	// slow is set after a save that timed out, so that a slow store gets the time that it needs.
	slow bool
	// announced is the latest phase that the bus is known to have.
	announced *job.Phase
	reader    *bus.Reader
}

func (l *ledger) load(ctx context.Context) error {
	if l.loaded {
		return nil
	}
	state, revision, err := job.Stored.Load(ctx, l.store, -1)
	if err != nil {
		return err
	}
	// A halt that this replica could not store yet must not be lost to another's older state.
	l.saved, l.revision, l.loaded, l.savedAt = *state, revision, true, time.Now()
	l.state = entered(*state, l.state.Phase)
	l.close()
	return nil
}

func (l *ledger) close() {
	if l.reader != nil {
		l.reader.Close()
	}
	l.reader = nil
}

// catchUp judges after every event, so that its outcome does not depend on how far behind it was.
func (l *ledger) catchUp(ctx context.Context, policy settings.Failure) error {
	stream := l.bus.Stream(events.EventStream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return l.bus.EnsureStreams(ctx)
	} else if err != nil {
		return err
	}
	holds, err := l.cursorHolds(ctx, stream, info)
	if err != nil {
		return err
	}
	if !holds {
		l.startOver(info)
	}
	if l.reader == nil {
		l.reader = stream.Reader(l.state.Cursor, events.KindFailure.All(), events.KindRecovered.All(), events.KindCommit.All(), events.KindJob.All())
	}
	err = l.reader.Drain(ctx, func(event bus.Delivered) {
		l.state = judged(applied(l.state, event.Subject, event.Body), policy)
		l.state.Cursor = event.Sequence
		l.state.CursorTime = event.Time.UTC()
	})
	l.state = judged(l.state, policy)
	return err
}

// cursorHolds reports whether the stream still has the history up to the cursor. It does not if it was made again,
// or if it lost its tail, even when new events have since taken the lost sequences.
func (l *ledger) cursorHolds(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo) (bool, error) {
	if !info.Created.Equal(l.state.Stream) || info.State.LastSeq < l.state.Cursor {
		return false, nil
	}
	if l.state.CursorTime.IsZero() {
		return true, nil
	}
	cursor := checkpoint.Point{Sequence: l.state.Cursor, Time: l.state.CursorTime}
	return cursor.Holds(ctx, stream, info.State)
}

// startOver reads the stream from its first event. Events that the state has already taken in change nothing.
func (l *ledger) startOver(info *jetstream.StreamInfo) {
	l.state.Stream = info.Created.UTC()
	l.state.Cursor = 0
	l.state.CursorTime = time.Time{}
	l.announced = nil
	l.close()
}

// applied ignores what is no event of lakemill's.
func applied(s job.State, subject string, body []byte) job.State {
	switch kind, table := events.ParseSubject(subject); {
	case subject == events.HaltedSubject || subject == events.ResumedSubject:
		if event := (events.Job{}); json.Unmarshal(body, &event) == nil {
			return entered(s, job.PhaseOf(subject, event))
		}
	case table == "":
	case kind == events.KindFailure:
		if event := (events.Failure{Origin: events.OriginWriter}); json.Unmarshal(body, &event) == nil {
			event.Table = table
			return failed(s, event)
		}
	case len(s.Failures) > 0:
		// A commit event has these fields too. Upkeep can commit while a damaged file still troubles
		// it, so only its own word clears its failure.
		if event := (events.Recovered{}); json.Unmarshal(body, &event) == nil && (kind == events.KindRecovered || event.Origin == events.OriginWriter) {
			return succeeded(s, work{table, event.Origin, event.Shard}, event.Run)
		}
	}
	return s
}

// settle stores the state and then announces its phase. If the store is what fails, a halt is
// announced all the same, and stored by a later call.
func (l *ledger) settle(ctx context.Context) error {
	var saveErr error
	same := l.saved
	same.Cursor = l.state.Cursor
	same.CursorTime = l.state.CursorTime
	same.Stream = l.state.Stream
	if !reflect.DeepEqual(same, l.state) || l.saved.Cursor != l.state.Cursor && time.Since(l.savedAt) > cursorInterval {
		timeout := saveTimeout
		if l.slow && l.announced != nil && !l.state.Phase.After(*l.announced) {
			timeout *= 4
		}
		quick, cancel := context.WithTimeout(ctx, timeout)
		saveErr = l.save(quick, l.state)
		l.slow = quick.Err() != nil
		cancel()
	}
	if errors.Is(saveErr, store.ErrExists) {
		return nil // the next step starts from what the other replica stored
	}
	return errors.Join(saveErr, l.announce(ctx))
}

func (l *ledger) save(ctx context.Context, state job.State) error {
	err := job.Stored.Save(ctx, l.store, l.revision, &state)
	if err == nil {
		l.state, l.saved, l.revision, l.savedAt = state, state, l.revision+1, time.Now()
	}
	l.loaded = !errors.Is(err, store.ErrExists)
	return err
}

func (l *ledger) announce(ctx context.Context) error {
	if l.announced == nil {
		last, err := l.bus.Stream(events.EventStream).Last(ctx, events.KindJob.All())
		if err != nil {
			return err
		}
		// A bus that knows of no halt needs to hear of no resume.
		l.announced = &job.Phase{Run: l.state.Phase.Run}
		if event := (events.Job{}); last.Decode(&event) == nil {
			*l.announced = job.PhaseOf(last.Subject, event)
		}
	}
	phase := l.state.Phase
	if !phase.After(*l.announced) {
		return nil
	}
	subject, event := events.HaltedSubject, events.Job{Reason: phase.Reason, Tables: phase.Tables, Run: phase.Run}
	if !phase.Halted {
		subject, event.Reason, event.Tables = events.ResumedSubject, "a user resumed the job", append([]events.Table{}, l.announced.Tables...)
	}
	if err := l.bus.Publish(ctx, bus.Event{Kind: events.KindJob, Subject: subject, ID: fmt.Sprintf("%s-%d", subject, phase.Run), Body: event}); err != nil {
		return err
	}
	l.announced = &phase
	l.log.Info(subject, "reason", event.Reason)
	return nil
}

// resume counts only once it is stored, or the next start would find the job halted again.
func (l *ledger) resume(ctx context.Context) error {
	if !l.state.Phase.Halted {
		return nil
	}
	if err := l.save(ctx, resumed(l.state)); err != nil {
		return fmt.Errorf("cannot store the resume: %w", err)
	}
	return l.announce(ctx)
}
