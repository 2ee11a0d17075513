package status

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// A mirror's lag counts only what is on the bus. Whether it keeps up with PostgreSQL is known only to postgres-source,
// so a mirror is not OK unless a replica of that says so.

// staleAfter is for how long a source may go without an answer from PostgreSQL before that counts as a problem.
const staleAfter = time.Minute

// PostgresSource is one replication slot, as the replica of postgres-source that reads it reports it.
type PostgresSource struct {
	pgsource.Report
	// Spares counts the replicas that stand by.
	Spares int `json:"spares"`
}

// Commands are those that the hints of the source, and of its tables, advise.
func (s PostgresSource) Commands() (commands []string) {
	problems := slices.Clone(s.Warnings)
	if s.Problem != nil {
		problems = append(problems, *s.Problem)
	}
	for _, table := range s.Tables {
		problems = append(problems, table.Warnings...)
	}
	for _, problem := range problems {
		commands = append(commands, advice.CommandsIn(problem.Hint)...)
	}
	return commands
}

// readPostgres asks each replica of postgres-source, and adds the tables that they mirror.
func (g *gatherer) readPostgres(ctx context.Context, replicas int) {
	if replicas == 0 {
		return
	}
	g.Services[service.PostgresSource] = replicas
	reports, err := bus.AskEach[pgsource.Report](ctx, g.bus, service.PostgresSource, pgsource.ReportSubject, replicas)
	g.warn(err)
	g.Postgres = sourcesOf(reports)
	for _, source := range g.Postgres {
		for _, table := range source.Tables {
			if table.Table != "" && table.Phase != pgsource.LeftOut {
				g.tables[table.Table] = true
			}
		}
	}
}

// sourcesOf joins the reports of each slot's replicas.
func sourcesOf(reports []pgsource.Report) (sources []PostgresSource) {
	slices.SortFunc(reports, func(a, b pgsource.Report) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Slot, b.Slot))
	})
	for i, report := range reports {
		isNewSlot := i == 0 || report.Database != reports[i-1].Database || report.Slot != reports[i-1].Slot
		if isNewSlot {
			sources = append(sources, PostgresSource{Report: report})
		}
		source := &sources[len(sources)-1]
		if report.Spare {
			source.Spares++
		} else {
			source.Report = report
		}
	}
	for i := range sources {
		sources[i].Problem = problemOf(sources[i].Report)
	}
	return sources
}

// countHaltedAsSources corrects the reports of a halted job. No replica then holds its slot, so each calls itself a spare,
// but one of them is the source that waits to be resumed.
func (g *gatherer) countHaltedAsSources() {
	for i := range g.Postgres {
		if source := &g.Postgres[i]; g.Halted && source.Spare {
			source.Spare = false
			source.Spares--
		}
	}
}

// problemOf also finds the problems that a report does not name. It returns nil if there is none.
func problemOf(report pgsource.Report) *pgsource.Problem {
	const hint = "if this lasts, see postgres-source's log"
	switch {
	case report.Problem != nil:
		return report.Problem
	case report.Spare:
		return &pgsource.Problem{Text: "only spares of postgres-source answer, and none has taken over yet", Hint: hint}
	case report.Looked.IsZero():
		return &pgsource.Problem{Text: "postgres-source has had no answer from PostgreSQL yet", Hint: hint}
	case time.Since(report.Looked) > staleAfter:
		silence := time.Since(report.Looked).Round(time.Second)
		return &pgsource.Problem{Text: fmt.Sprintf("postgres-source has had no answer from PostgreSQL for %s", silence), Hint: hint}
	}
	return nil
}

// markMirrors adds what the sources say to the tables, once those are read.
func (g *gatherer) markMirrors() {
	type mirror struct {
		source *PostgresSource
		report pgsource.TableReport
	}
	reported := map[events.Table]mirror{}
	for i, source := range g.Postgres {
		for _, report := range source.Tables {
			// A table can be left out because another has its mirror's name.
			if _, isTaken := reported[report.Table]; !isTaken || report.Phase != pgsource.LeftOut {
				reported[report.Table] = mirror{&g.Postgres[i], report}
			}
		}
	}

	hasUnreported := false
	for i := range g.Tables {
		t := &g.Tables[i]
		m, isReported := reported[t.Table]
		switch {
		case isReported && (t.isMirror || m.report.Phase != pgsource.LeftOut):
			t.showMirror(m.report, m.source.Problem)
		case t.isMirror && g.bus == nil:
			t.hold(Unknown, pgsource.Problem{
				Text: "whether it keeps up with PostgreSQL is not known", Hint: "give --nats, so that postgres-source is asked",
			})
		case t.isMirror:
			t.hold(Retrying, g.whyUnreported(t))
			hasUnreported = true
		}
		if t.isMirror {
			t.limitByPostgres()
		}
	}
	if hasUnreported && g.Services[service.PostgresSource] == 0 {
		g.Services[service.PostgresSource] = 0
		g.Missing = append(g.Missing, service.PostgresSource)
	}
}

// showMirror takes the source's report on the table, and the source's own problem or nil.
func (t *Table) showMirror(report pgsource.TableReport, problem *pgsource.Problem) {
	t.Postgres = &report
	if report.Phase == pgsource.LeftOut {
		why := pgsource.Problem{Text: "it is no longer mirrored"}
		if len(report.Warnings) > 0 {
			why.Text += ": " + report.Warnings[0].Text
			why.Hint = report.Warnings[0].Hint
		}
		t.hold(Failed, why)
		return
	}

	if problem != nil {
		t.hold(Retrying, *problem)
	} else if report.Phase != pgsource.Following {
		t.hold(Loading, pgsource.Problem{})
		t.Notices = append(t.Notices, loadProgress(report))
	}
	if report.Phase == pgsource.Following {
		t.showDifferences()
	}
	for _, warning := range report.Warnings {
		t.Notices = append(t.Notices, worded(warning))
		t.noteCommands(warning.Hint)
	}
}

// hold gives a state to a table that would otherwise be OK.
func (t *Table) hold(state string, why pgsource.Problem) {
	if t.State == OK {
		t.State = state
		t.Error = why.Text
		t.Hint = why.Hint
	}
}

// whyUnreported explains a mirror that is in no source's report.
func (g *gatherer) whyUnreported(t *Table) pgsource.Problem {
	// A source that cannot reach its database knows none of its tables.
	for _, source := range g.Postgres {
		if source.Problem != nil && strings.HasPrefix(t.mirrorOf, path.Base(source.Database)+".") {
			return *source.Problem
		}
	}
	return pgsource.Problem{
		Text: "no postgres-source answers for it, so it gets no change of " + cmp.Or(t.mirrorOf, "PostgreSQL's"),
		Hint: "start one whose --postgres and --postgres-tables take in that table; docs/postgres.md says how to end a mirror",
	}
}

func loadProgress(report pgsource.TableReport) string {
	progress := "waits to be loaded from " + report.Source
	if report.Phase == pgsource.Loading {
		progress = fmt.Sprintf("is being loaded from %s: %s", report.Source, humanize.Comma(report.CopiedRows))
		if report.ExpectedRows > report.CopiedRows {
			progress += " of about " + humanize.Comma(report.ExpectedRows)
		}
		progress += " rows are read"
	}
	if report.Reason != "" {
		progress += " (" + report.Reason + ")"
	}
	return progress
}

// worded is a problem and its hint as one line.
func worded(p pgsource.Problem) string {
	if p.Hint == "" {
		return p.Text
	}
	return p.Text + "; " + p.Hint
}
