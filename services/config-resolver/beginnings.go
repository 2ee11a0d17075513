package configresolver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// streamPatience is how long a change waits for a stream of the user's, which config-resolver may have no permission to read.
const streamPatience = 1500 * time.Millisecond

// sourceChange is the settings of one table that has a stream of its own, or with "" those of one stream's routes,
// before and after a change.
type sourceChange struct {
	table    events.Table
	old, now checkpoint.Source
}

// sourceChanges leaves out routed tables, which begin where their route does, and mirrors, which have no beginning.
func sourceChanges(before, after []settings.Entry) (changes []sourceChange, err error) {
	for _, table := range append([]events.Table{""}, settings.NamedTables(after)...) {
		old, err := settings.Resolve(before, table)
		if err != nil {
			return nil, err
		}
		now, err := settings.Resolve(after, table)
		if err != nil {
			return nil, err
		}
		routed := table != "" && len(now.Routes) > 0
		if routed || now.Bucket != "" {
			continue
		}
		for _, source := range now.Source().PerStream() {
			changes = append(changes, sourceChange{table, old.Source().On(source.Stream), source})
		}
	}
	return changes, nil
}

func (c sourceChange) sameSubjects() bool {
	sameRoutes := slices.EqualFunc(c.old.Routes, c.now.Routes, func(a, b subject.Route) bool { return a.Filter() == b.Filter() })
	return c.old.Stream == c.now.Stream && slices.Equal(c.old.Subjects, c.now.Subjects) && sameRoutes
}

// startNotices tell the user of each change of lakemill.source.start that comes too late for the subjects being read.
func startNotices(changes []sourceChange) (notices []string) {
	for _, c := range changes {
		sameStart := c.old.FromNew == c.now.FromNew && c.old.FromTime.Equal(c.now.FromTime)
		if c.sameSubjects() && !sameStart {
			notices = append(notices, fmt.Sprintf("where %s started on the stream %s is decided; the new lakemill.source.start holds only "+
				"for subjects that are set from now on", cmp.Or(string(c.table), "the routes"), c.now.Stream))
		}
	}
	return notices
}

// decideBeginnings stores where each newly set subject of a user's stream begins. It comes before the settings are
// stored, so that start=new means the moment of the change, also if no writer runs or the table has failed.
func (r *resolver) decideBeginnings(ctx context.Context, changes []sourceChange) error {
	decider := checkpoint.Decider{Bus: r.Bus, Store: r.Store, Patience: streamPatience}
	for _, c := range changes {
		if c.sameSubjects() {
			continue
		}
		if err := decider.Settings(ctx, c.table, c.now); err != nil {
			return fmt.Errorf("cannot store where reading the stream %s begins: %w", c.now.Stream, err)
		}
	}
	return nil
}
