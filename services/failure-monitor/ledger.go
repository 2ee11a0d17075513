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

	// loaded is false until the stored state is read, and again after another replica has stored a newer one.
	loaded bool
	state  job.State
	// saved is the state as the warehouse has it, under revision.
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
	l.loaded = true
	l.markSaved(*state, revision)
	// A halt that this replica could not store yet must not be lost to another's older state.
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
		l.reader = stream.Reader(l.state.Cursor,
			events.KindFailure.All(), events.KindRecovered.All(), events.KindCommit.All(), events.KindJob.All())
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

// applied returns the state after one event. It ignores a message that is no event of lakemill's.
func applied(s job.State, subject string, body []byte) job.State {
	kind, table := events.ParseSubject(subject)
	switch {
	case subject == events.HaltedSubject || subject == events.ResumedSubject:
		var event events.Job
		if json.Unmarshal(body, &event) != nil {
			return s
		}
		return entered(s, job.PhaseOf(subject, event))
	case table == "":
		return s
	case kind == events.KindFailure:
		event := events.Failure{Origin: events.OriginWriter}
		if json.Unmarshal(body, &event) != nil {
			return s
		}
		event.Table = table
		return failed(s, event)
	case len(s.Failures) == 0:
		return s
	}

	// A commit event has the fields of a recovery too.
	var event events.Recovered
	if json.Unmarshal(body, &event) != nil {
		return s
	}
	// Maintenance can commit while a damaged file still troubles it, so only a writer's commit counts as a recovery.
	if kind != events.KindRecovered && event.Origin != events.OriginWriter {
		return s
	}
	return succeeded(s, work{table, event.Origin, event.Shard}, event.Run)
}

// settle stores the state and then announces its phase. If the store is what fails, a halt is
// announced all the same, and stored by a later call.
func (l *ledger) settle(ctx context.Context) error {
	var saveErr error
	if l.needsSaving() {
		saveErr = l.saveInTime(ctx)
	}
	if errors.Is(saveErr, store.ErrExists) {
		return nil // the next step starts from what the other replica stored
	}
	announceErr := l.announce(ctx)
	return errors.Join(saveErr, announceErr)
}

// needsSaving is true at once for a change of phase or health, and only now and then for a cursor that moved.
func (l *ledger) needsSaving() bool {
	savedWithCursor := l.saved
	savedWithCursor.Cursor = l.state.Cursor
	savedWithCursor.CursorTime = l.state.CursorTime
	savedWithCursor.Stream = l.state.Stream
	if !reflect.DeepEqual(savedWithCursor, l.state) {
		return true
	}
	return l.saved.Cursor != l.state.Cursor && time.Since(l.savedAt) > cursorInterval
}

// saveInTime gives a slow store more time only while no phase waits to be announced.
func (l *ledger) saveInTime(ctx context.Context) error {
	timeout := saveTimeout
	isAnnounced := l.announced != nil && !l.state.Phase.After(*l.announced)
	if l.slow && isAnnounced {
		timeout *= 4
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := l.save(ctx, l.state)
	l.slow = ctx.Err() != nil
	return err
}

func (l *ledger) markSaved(state job.State, revision int64) {
	l.saved = state
	l.revision = revision
	l.savedAt = time.Now()
}

func (l *ledger) save(ctx context.Context, state job.State) error {
	err := job.Stored.Save(ctx, l.store, l.revision, &state)
	if err == nil {
		l.state = state
		l.markSaved(state, l.revision+1)
	}
	l.loaded = !errors.Is(err, store.ErrExists)
	return err
}

// announce publishes the state's phase, unless the bus already has it.
func (l *ledger) announce(ctx context.Context) error {
	if l.announced == nil {
		last, err := l.bus.Stream(events.EventStream).Last(ctx, events.KindJob.All())
		if err != nil {
			return err
		}
		// A bus that knows of no halt needs to hear of no resume.
		l.announced = &job.Phase{Run: l.state.Phase.Run}
		var event events.Job
		if last.Decode(&event) == nil {
			*l.announced = job.PhaseOf(last.Subject, event)
		}
	}
	phase := l.state.Phase
	if !phase.After(*l.announced) {
		return nil
	}
	subject := events.HaltedSubject
	event := events.Job{Reason: phase.Reason, Tables: phase.Tables, Run: phase.Run}
	if !phase.Halted {
		subject = events.ResumedSubject
		event.Reason = "a user resumed the job"
		event.Tables = append([]events.Table{}, l.announced.Tables...)
	}
	id := fmt.Sprintf("%s-%d", subject, phase.Run)
	if err := l.bus.Publish(ctx, bus.Event{Kind: events.KindJob, Subject: subject, ID: id, Body: event}); err != nil {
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
