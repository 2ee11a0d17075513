package operate

import (
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/task"
)

// withExpiry adds the report of data expiry to that of the compaction which followed it. In a plan, a file with expired
// rows shows once, for that reason.
func withExpiry(compaction, expiry task.Report) task.Report {
	expires := map[string]bool{}
	for _, planned := range expiry.Plan {
		expires[planned.Path] = true
	}
	rewrites := slices.DeleteFunc(compaction.Plan, func(planned task.Planned) bool { return expires[planned.Path] })

	both := compaction
	both.Plan = slices.Concat(expiry.Plan, rewrites)
	both.Removed = expiry.Removed
	if expiry.Error != "" && both.Error != "" {
		both.Error += "\n"
	}
	both.Error += expiry.Error
	return both
}
