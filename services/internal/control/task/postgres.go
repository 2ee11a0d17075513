package task

import (
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// refuseIfMirror returns an error if the table mirrors one of PostgreSQL's, which the task would make it differ from.
func (t Table) refuseIfMirror(hint string) error {
	if t.Settings.Postgres == "" {
		return nil
	}
	return fault.Permanentf(hint, "%s mirrors %s of PostgreSQL, and would differ from it", t.Head.Name, t.Settings.Postgres)
}

// resyncHint says how a mirror gets all of its rows again.
func (t Table) resyncHint() string {
	return "load it again, under its present settings: " + advice.Command("resync", t.Head.Name)
}
