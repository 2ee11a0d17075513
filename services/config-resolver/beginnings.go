package configresolver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/position"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// streamPatience is how long a change waits for a stream of the user's, which config-resolver may have no permission to read.
const streamPatience = 1500 * time.Millisecond

// decideBeginnings stores where each newly set subject of a user's stream begins. It comes before the settings are
// stored, so that start=new means the moment of the change, also if no writer runs or the table has failed.
func (r *resolver) decideBeginnings(ctx context.Context, before, after []settings.Entry) error {
	decider := position.Decider{Bus: r.Bus, Store: r.Store, Patience: streamPatience}
	for _, table := range append([]events.Table{""}, settings.NamedTables(after)...) {
		old, err := settings.Resolve(before, table)
		if err != nil {
			return err
		}
		now, err := settings.Resolve(after, table)
		if err != nil {
			return err
		}
		// A routed table begins where its route does.
		routed := table != "" && len(now.Routes) > 0
		if now.SourceStream == "" || routed || sameSource(old.Table, now.Table) {
			continue
		}
		if err := decider.Settings(ctx, table, now.Source()); err != nil {
			return fmt.Errorf("cannot store where reading the stream %s begins: %w", now.SourceStream, err)
		}
	}
	return nil
}

func sameSource(a, b *settings.Table) bool {
	sameRoutes := slices.EqualFunc(a.Routes, b.Routes, func(x, y subject.Route) bool { return x.Filter() == y.Filter() })
	return a.SourceStream == b.SourceStream && slices.Equal(a.SourceSubjects, b.SourceSubjects) && sameRoutes
}
