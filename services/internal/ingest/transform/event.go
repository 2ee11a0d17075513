package transform

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Event is one event on its way through a Chain.
type Event struct {
	// Change is what the event does. Shape replaces its Row, Types and Unchanged.
	rowbuild.Change
	Message *message.Message
	// Parent is the wrapper that the event came in, if there was one.
	Parent tape.Value
	// History is what was done to the event before it was stored, or nil for an event that is as it came.
	History *History
	// Accepted is set for a routed event that has passed its table's transforms, as those were when it was routed.
	Accepted bool
	// Aliases has the other names of the row's fields, or is nil.
	Aliases *alias.Record

	// came and cameUnchanged are Row and Unchanged before Shape.
	came          tape.Value
	cameUnchanged []string
	scope         *expression.Scope
	// passedFilter is the filter that kept the event, or nil. failed are the steps of Shape that refused it.
	passedFilter *step
	failed       []*step
	// pendingRoute is set by Chain.RememberRoute.
	pendingRoute *Route
	// recomputed are the columns that Shape has set in an event with a History.
	recomputed []Path
}

// NewEvent takes what an envelope found. history may be nil.
func NewEvent(m *message.Message, change rowbuild.Change, parent tape.Value, history *History) Event {
	return Event{Change: change, Message: m, Parent: parent, History: history, came: change.Row, cameUnchanged: change.Unchanged}
}

// IsPlain reports whether HistoryOf gives the event the same result as every other event for which IsPlain holds.
func (e *Event) IsPlain() bool {
	return e.History == nil && len(e.failed) == 0 && e.pendingRoute == nil
}

// step is one expression of the settings.
type step struct {
	// role names the step to a person, and id names its role and its text in a History.
	role, id   string
	expression *expression.Expression
	// reads has a path for each thing that the expression reads. It begins with the variable, as in event.actor.
	reads []Path
}

func newStep(role string, e *expression.Expression) *step {
	s := &step{role: role, id: stepID(role, e), expression: e}
	for _, chain := range e.Reads() {
		s.reads = append(s.reads, Path(strings.Join(chain, ".")))
	}
	return s
}

func stepID(role string, e *expression.Expression) string {
	digest := sha256.Sum256([]byte(role + "\n" + e.String()))
	return hex.EncodeToString(digest[:8])
}

// isDone reports whether the step has run on the event before it was stored.
func (s *step) isDone(e *Event) bool {
	return e.History != nil && slices.Contains(e.History.Done, s.id)
}

// passesOver reports whether Shape leaves the step out: it is done, or it came too late for an accepted event. To reject
// such an event would make a change of the settings cost all that wait, and no replay could bring them back.
func (s *step) passesOver(e *Event) bool {
	return s.isDone(e) || e.Accepted && s.lostRead(e) != ""
}

// lostRead returns something that the step reads, and that the stored event no longer has as it came, or "".
func (s *step) lostRead(e *Event) Path {
	if e.History == nil {
		return ""
	}
	for _, lost := range e.History.Lost {
		if slices.ContainsFunc(s.reads, lost.overlaps) {
			return lost
		}
	}
	return ""
}

// ErrReadsUnchanged is in the reason to reject an update that lacks a value which an expression reads.
var ErrReadsUnchanged = errors.New("it reads a value that the update left out as unchanged")

// scopeFor returns what the step sees of an event. It fails if the event no longer has what the step reads, or never had.
func (s *step) scopeFor(e *Event) (*expression.Scope, error) {
	if lost := s.lostRead(e); lost != "" {
		return nil, fmt.Errorf("it reads %s, which the stored event no longer has as it came", lost)
	}
	for _, name := range e.cameUnchanged {
		if slices.ContainsFunc(s.reads, inEvent(Path(name)).overlaps) {
			return nil, ErrReadsUnchanged
		}
	}
	e.scope.Event = e.came
	e.scope.Parent = e.Parent
	e.scope.Message = e.Message
	return e.scope, nil
}

// test evaluates a step that gives true or false.
func (s *step) test(e *Event) (bool, error) {
	scope, err := s.scopeFor(e)
	if err != nil {
		return false, s.cannotJudge(err)
	}
	holds, err := s.expression.Bool(scope)
	if err != nil {
		return false, s.cannotJudge(err)
	}
	return holds, nil
}

func (s *step) cannotJudge(cause error) error {
	return fmt.Errorf("%s cannot judge the event: %w", s.role, cause)
}

// inEvent is a field's path as step.reads has it.
func inEvent(field Path) Path { return "event." + field }
