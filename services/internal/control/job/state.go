// Package job is the job's stored state, which failure-monitor keeps, and the gate by which the
// services that commit follow it.
package job

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// The subjects that failure-monitor answers.
const (
	// StateSubject gives the State.
	StateSubject = "lakemill.request.job.state"
	// ResumeSubject lifts a halt, and gives the State as it was before.
	ResumeSubject = "lakemill.request.job.resume"
)

// Stored is where the state lies in the warehouse.
var Stored = store.Series[State]{Folder: "_lakemill/job/", Keep: 8}

// Phase says whether the job runs. It only moves forward: a run starts, may halt, and is followed
// by the next.
type Phase struct {
	Run    int64          `json:"run"`
	Halted bool           `json:"halted"`
	Reason string         `json:"reason,omitempty"`
	Tables []events.Table `json:"tables,omitempty"`
}

// After reports whether p is later than other.
func (p Phase) After(other Phase) bool {
	return p.Run > other.Run || p.Run == other.Run && p.Halted && !other.Halted
}

// PhaseOf is the phase that a job event announces.
func PhaseOf(subject string, event events.Job) Phase {
	if subject == events.HaltedSubject {
		return Phase{Run: event.Run, Halted: true, Reason: event.Reason, Tables: event.Tables}
	}
	return Phase{Run: event.Run}
}

// Announced is the phase in the bus's last job event, or the first phase if there is none to be had.
func Announced(ctx context.Context, b *bus.Bus) Phase {
	phase, _ := lastAnnounced(ctx, b)
	return phase
}

// lastAnnounced is Announced, with an error if the bus did not answer.
func lastAnnounced(ctx context.Context, b *bus.Bus) (Phase, error) {
	var event events.Job
	last, err := b.Stream(events.EventStream).Last(ctx, events.KindJob.All())
	if err != nil || last.Decode(&event) != nil {
		return Phase{}, err
	}
	return PhaseOf(last.Subject, event), nil
}

// State is the job's phase and its tables' health.
type State struct {
	Phase Phase `json:"phase"`
	// Failures has the last failure of each piece of work that has not succeeded since, oldest first.
	Failures []events.Failure `json:"failures"`
	// Cleared has, by table and origin, the time of the last failure that was withdrawn. One from
	// then or before is a late copy.
	Cleared map[string]time.Time `json:"cleared,omitempty"`
	// Cursor is the last event that the state takes in, on the stream that was created at Stream.
	Cursor uint64    `json:"cursor"`
	Stream time.Time `json:"stream"`
	// CursorTime is when the event at Cursor was stored. It tells that event from a later one that got its sequence
	// after the stream lost its tail. A state may lack it.
	CursorTime time.Time `json:"cursorTime,omitzero"`
}

// ErrHalted is in the chain of the error with which a service ends when the job halts.
var ErrHalted = errors.New("the job is halted")
