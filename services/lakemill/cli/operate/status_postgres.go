package operate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// printSource gives a line to a PostgreSQL database, and below it what needs attention.
func printSource(source status.PostgresSource) {
	facts := []string{"slot " + source.Slot}
	if source.HeldBytes == nil {
		facts = append(facts, "the log that it holds back is not known")
	} else {
		facts = append(facts, terminal.Size(*source.HeldBytes)+" of log held back")
	}
	if source.UnreadBytes != nil {
		facts = append(facts, terminal.Size(*source.UnreadBytes)+" unread")
	}
	if source.Spares > 0 {
		facts = append(facts, terminal.Counted(int64(source.Spares), "spare"))
	}
	terminal.Say("PostgreSQL %s: %s", source.Database, strings.Join(facts, ", "))

	if source.Problem != nil {
		printProblem("Its mirrors stand still: ", *source.Problem)
	}
	for _, warning := range source.Warnings {
		printProblem("Warning: ", warning)
	}
	for _, table := range source.Tables {
		if table.Phase != pgsource.LeftOut {
			continue
		}
		for _, why := range table.Warnings {
			printProblem(fmt.Sprintf("%s is left out: ", table.Source), why)
		}
	}
}

func printProblem(lead string, problem pgsource.Problem) {
	terminal.Say("  %s%s", lead, problem.Text)
	if problem.Hint != "" {
		terminal.Say("    What to do: %s", problem.Hint)
	}
}

// hasProblemOfSource reports whether a table's error is one that printSource has given already.
func hasProblemOfSource(t status.Table, sources []status.PostgresSource) bool {
	if t.Postgres != nil && t.Postgres.Phase == pgsource.LeftOut {
		return slices.ContainsFunc(t.Postgres.Warnings, func(why pgsource.Problem) bool { return strings.HasSuffix(t.Error, why.Text) })
	}
	return slices.ContainsFunc(sources, func(source status.PostgresSource) bool {
		return source.Problem != nil && source.Problem.Text == t.Error
	})
}
