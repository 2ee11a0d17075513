package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// Progress is what a session tells of itself. It never changes.
type Progress struct {
	// Looked is when it last read the catalog. It is zero until the session has started.
	Looked time.Time
	// Reached is the point below which it has read the log.
	Reached pgmirror.LSN
	// Problem is why it stands still, or nil.
	Problem  error
	Warnings []error
	Tables   []pgsource.TableReport
}

// Progress may be called at any time, from any goroutine.
func (s *Session) Progress() Progress {
	progress := *s.progress.Load()
	if trouble := s.sender.Trouble(); trouble != nil {
		progress.Problem = trouble
	}
	return progress
}

func (s *Session) publishProgress() {
	progress := Progress{Looked: s.looked, Reached: s.reader.reached, Warnings: s.warnings, Tables: slices.Clone(s.nameless)}
	for _, c := range s.chores {
		if progress.Problem == nil {
			progress.Problem = c.trouble
		}
	}
	for _, m := range s.mirrors {
		progress.Tables = append(progress.Tables, s.reportOf(m))
	}
	slices.SortFunc(progress.Tables, func(a, b pgsource.TableReport) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Table, b.Table))
	})
	s.progress.Store(&progress)
}

func (s *Session) reportOf(m *mirror) pgsource.TableReport {
	report := pgsource.TableReport{Source: string(m.name), Table: m.name}
	if m.table != nil {
		report.Source = m.table.Name.String()
	}
	if m.obstacle != nil {
		report.Phase = pgsource.LeftOut
		report.Warnings = Problems(m.obstacle)
		return report
	}
	if m.table == nil {
		report.Phase = pgsource.Waiting
		return report
	}

	status := m.track.Status()
	report.InsertsOnly = len(m.table.Layout.Key) == 0
	report.Warnings = slices.Concat(Problems(m.failure, status.Trouble), Problems(m.table.Warnings...))
	if m.parkedAt != 0 || m.isWaiting() && status.IsFull {
		report.Warnings = slices.Concat(Problems(m.track.Stalled()), report.Warnings)
	}
	if m.feed != nil && status.Landed.Load == m.feed.Sent().Load {
		report.Phase = pgsource.Following
		report.CompleteThrough = m.completeThrough
		return report
	}

	report.Phase = pgsource.Waiting
	report.Reason = m.reason
	report.ExpectedRows = m.table.Rows
	switch {
	case m.feed != nil:
		report.Phase = pgsource.Loading
		report.CopiedRows = m.copied
		report.ExpectedRows = m.copied
	case m.load != nil && m.load.hasBegun.Load():
		report.Phase = pgsource.Loading
		report.CopiedRows = m.load.rows.Load()
	case m.load != nil && !s.round.hasSnapshot.Load():
		report.Reason += "; PostgreSQL gives a snapshot once its open transactions have ended"
	}
	return report
}

// ProblemOf returns nil for no error.
func ProblemOf(err error) *pgsource.Problem {
	if err == nil {
		return nil
	}
	return &pgsource.Problem{Text: err.Error(), Hint: fault.Hint(err)}
}

// Problems leaves out the errors that are nil.
func Problems(errs ...error) []pgsource.Problem {
	var problems []pgsource.Problem
	for _, err := range errs {
		if err != nil {
			problems = append(problems, *ProblemOf(err))
		}
	}
	return problems
}
