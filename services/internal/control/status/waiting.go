package status

import (
	"context"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// Waiting counts the messages that wait for one table. It returns nil if that cannot be found out.
func Waiting(ctx context.Context, b *bus.Bus, tables catalog.Reader, name events.Table, s *settings.Table) *uint64 {
	d, err := digest.Read(ctx, tables, name)
	if err != nil {
		return nil
	}
	g := gatherer{bus: b, catalog: tables}
	lag, isKnown := g.lag(ctx, name, s, d.State)
	if !isKnown {
		return nil
	}
	return &lag.Messages
}
