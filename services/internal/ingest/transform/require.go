package transform

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// ErrUnmet begins the reason to reject an event for which a requirement is false.
var ErrUnmet = errors.New("the event fails")

// requirements reject each event that fails one of them. They pass every delete, which need not have the fields.
type requirements []*step

func newRequirements(options Options) Transform {
	if len(options.Require) == 0 {
		return nil
	}
	var all requirements
	for _, named := range options.Require {
		all = append(all, newStep("the requirement "+named.Name, named.Expression))
	}
	return all
}

func (r requirements) Apply(e *Event) (first error) {
	if e.Op != rowbuild.Upsert {
		return nil
	}
	for _, requirement := range r {
		if requirement.passesOver(e) {
			continue
		}
		holds, err := requirement.test(e)
		if holds {
			continue
		}
		if err == nil {
			err = fmt.Errorf("%w %s: %s", ErrUnmet, requirement.role, requirement.expression)
		}
		e.failed = append(e.failed, requirement)
		if first == nil {
			first = err
		}
	}
	return first
}

func (r requirements) record(e *Event, h *History) {
	for _, requirement := range r {
		if !slices.Contains(e.failed, requirement) {
			h.Done = append(h.Done, requirement.id)
		}
	}
}

func (r requirements) isDone(h *History) bool {
	return !slices.ContainsFunc(r, func(requirement *step) bool { return !slices.Contains(h.Done, requirement.id) })
}
