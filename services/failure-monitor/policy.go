package failuremonitor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// The functions here are pure: each returns the next state, and leaves the given one as it is. The
// state is a function of the order of events alone, so replicas agree, and a monitor that was down
// comes to where it would have been.

// work is what can fail on its own: one origin's part of one table.
type work struct {
	table  events.Table
	origin events.Origin
	shard  int
}

func workOf(f events.Failure) work { return work{f.Table, f.Origin, f.Shard} }

func (w work) String() string { return fmt.Sprintf("%s/%s/%d", w.table, w.origin, w.shard) }

func (w work) in(failures []events.Failure) int {
	return slices.IndexFunc(failures, func(f events.Failure) bool { return workOf(f) == w })
}

// entered moves to a phase, if that is later. A new run forgets the failures of the last.
func entered(s job.State, phase job.Phase) job.State {
	if !phase.After(s.Phase) {
		return s
	}
	if phase.Run > s.Phase.Run {
		s.Failures = nil
		s.Cleared = nil
	}
	s.Phase = phase
	return s
}

// failed records a failure. Work that has failed stays so until it succeeds.
func failed(s job.State, f events.Failure) job.State {
	s = entered(s, job.Phase{Run: f.Run})
	w := workOf(f)
	isLateCopy := !f.At.IsZero() && !f.At.After(s.Cleared[w.String()])
	if f.Run < s.Phase.Run || isLateCopy {
		return s
	}
	s.Failures = slices.Clone(s.Failures)
	at := w.in(s.Failures)
	if at < 0 {
		s.Failures = append(s.Failures, f)
		return s
	}
	known := s.Failures[at]
	if !f.At.Before(known.At) {
		s.Failures[at] = f
	}
	s.Failures[at].Final = known.Final || f.Final
	return s
}

// succeeded withdraws the failure of the work that succeeded in the given run, and no other's.
func succeeded(s job.State, w work, run int64) job.State {
	at := w.in(s.Failures)
	if at < 0 || run < s.Phase.Run {
		return s
	}
	cleared := map[string]time.Time{}
	maps.Copy(cleared, s.Cleared)
	cleared[w.String()] = s.Failures[at].At
	s.Cleared = cleared
	s.Failures = slices.Delete(slices.Clone(s.Failures), at, at+1)
	return s
}

// judged halts the job if the policy says so. Only a writer's final failures count.
func judged(s job.State, policy settings.Failure) job.State {
	if s.Phase.Halted {
		return s
	}
	var tables []events.Table
	var last events.Failure
	for _, f := range s.Failures {
		if f.Origin != events.OriginWriter || !f.Final || slices.Contains(tables, f.Table) {
			continue
		}
		if policy.IsCritical(f.Table) {
			return halted(s, []events.Table{f.Table}, fmt.Sprintf("the critical table %s failed: %s", f.Table, f.Error))
		}
		tables = append(tables, f.Table)
		last = f
	}
	if !policy.LimitEnabled || len(tables) <= policy.Limit {
		return s
	}
	reason := fmt.Sprintf("more tables failed than the limit of %d (%s), the last with: %s", policy.Limit, firstNames(tables), last.Error)
	return halted(s, tables, reason)
}

// firstNames lists as many tables as fit a message.
func firstNames(tables []events.Table) string {
	const mostNamed = 10
	var names []string
	for _, table := range tables[:min(len(tables), mostNamed)] {
		names = append(names, string(table))
	}
	if len(tables) > mostNamed {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

func halted(s job.State, tables []events.Table, reason string) job.State {
	return entered(s, job.Phase{Run: s.Phase.Run, Halted: true, Reason: strings.Join(strings.Fields(reason), " "), Tables: tables})
}

// resumed starts the next run of a job that is halted.
func resumed(s job.State) job.State {
	if !s.Phase.Halted {
		return s
	}
	return entered(s, job.Phase{Run: s.Phase.Run + 1})
}
