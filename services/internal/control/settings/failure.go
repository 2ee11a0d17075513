package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
)

func failureKeys() []*Key {
	return []*Key{{
		Name: "hoodie.streamer.table.<table>.criticalTable", Job: true,
		Doc: "The job halts as soon as this table counts as failed. `<table>` is `<ns>.<name>`, or a name in any namespace.",
		kind: kind{"true or false", func(t *Table, table, text string) (string, error) {
			table = strings.ToLower(table)
			if _, err := events.ParseTable(table); err != nil {
				return "", err
			}
			critical, spelling, err := parseBool(text)
			if critical {
				t.Failure.Critical = append(t.Failure.Critical, table)
			}
			return spelling, err
		}},
	}, {
		Name: "hoodie.streamer.failed_table_limit_enabled", Default: "false", Job: true, Doc: "Turns on the limit.",
		kind: boolean(func(t *Table) *bool { return &t.Failure.LimitEnabled }),
	}, {
		Name: "hoodie.streamer.failed_table_limit", Default: "0", Job: true,
		Doc:  "The job halts when more tables than this are failed at the same time.",
		kind: whole(func(t *Table) *int { return &t.Failure.Limit }, 0),
	}, {
		Name: "lakemill.retry.timeout", Default: "2m",
		Doc:  "How long an error that may pass is retried before the table counts as failed. Any other error counts at once.",
		kind: duration(func(t *Table) *time.Duration { return &t.Failure.RetryTimeout }, 0),
	}}
}

// Failure is the failure policy. All but RetryTimeout is the same for every table.
type Failure struct {
	// Critical holds full names, and bare names that match in any namespace.
	Critical     []string
	LimitEnabled bool
	Limit        int
	RetryTimeout time.Duration
}

// IsCritical reports whether the table's failure halts the job.
func (f Failure) IsCritical(table events.Table) bool {
	return slices.Contains(f.Critical, string(table)) || slices.Contains(f.Critical, table.Name())
}

// Unmatched warns of each critical name that is none of the tables. A typo there would switch off
// the protection.
func (f Failure) Unmatched(tables []events.Table) (warnings []string) {
	for _, name := range f.Critical {
		if !slices.ContainsFunc(tables, Failure{Critical: []string{name}}.IsCritical) {
			warnings = append(warnings, fmt.Sprintf("the critical table %q matches no table so far; "+
				"check its spelling in hoodie.streamer.table.%[1]s.criticalTable", name))
		}
	}
	return warnings
}
