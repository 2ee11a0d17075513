package outbox

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// LastCommit returns a table's last commit event, which is empty if the bus has none. It tells whether the table has
// changed, with no request to the store.
func LastCommit(ctx context.Context, b *bus.Bus, table events.Table) (events.Commit, error) {
	var event events.Commit
	stored, err := b.Stream(events.EventStream).Last(ctx, events.KindCommit.Subject(table))
	if err != nil || stored.Sequence == 0 {
		return event, err
	}
	err = stored.Decode(&event)
	return event, err
}

// Tables returns the tables that have a commit event on the bus.
func Tables(ctx context.Context, b *bus.Bus) (tables []events.Table, err error) {
	info, err := b.Stream(events.EventStream).Subjects(ctx, events.KindCommit.All())
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		if _, table := events.ParseSubject(subject); table != "" {
			tables = append(tables, table)
		}
	}
	return tables, nil
}
