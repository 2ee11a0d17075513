// Package complete finds the time through which a table is complete: all that was sent to it by then is committed or
// rejected. That is the earliest of three times, and each can only be too early:
//
//   - that of its own streams, which package checkpoint finds;
//   - that of the tables which may route events to it, and of the events which they have routed: see Routing;
//   - for a mirror of PostgreSQL, what postgres-source says.
//
// Nothing is stored for it, so the time moves on for a table that makes no commit.
package complete

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Bound is a time that a table is complete through, as far as one cause goes.
type Bound struct {
	// Through is zero if it is not known.
	Through time.Time
	// Cause says why it is no later.
	Cause string
	// NeedsScan is set if the time may be known once the table's writer has stored its scans.
	NeedsScan bool
}

// none holds no table back.
var none = Bound{Through: checkpoint.Unbounded}

// and returns the earlier of two bounds.
func (b Bound) and(other Bound) Bound {
	if other.Through.Before(b.Through) {
		return other
	}
	return b
}

// Table is what Find needs to know of a table.
type Table struct {
	// Locator has its name and its sources.
	Locator  checkpoint.Locator
	Settings *settings.Table
	State    commit.State
	// Known is how far the caller has read its inputs, if it is their writer.
	Known []checkpoint.Reach
}

// Find returns the time through which a table is complete. routing should have been read before the table's state was.
func Find(ctx context.Context, table Table, routing *Routing) Bound {
	name := table.Locator.Table
	bound := ofStreams(ctx, table).and(routing.Bound(name, table.State))
	if table.Settings.Postgres == "" {
		return bound
	}
	if table.State.Postgres.Load == 0 {
		return Bound{Cause: "its load from PostgreSQL has not ended; see `lakemill status`"}
	}
	return bound.and(ofPostgres(ctx, table.Locator.Bus, name))
}

func ofStreams(ctx context.Context, table Table) Bound {
	extent, err := table.Locator.CompleteThrough(ctx, table.State, table.Known...)
	if err != nil {
		return Bound{Cause: fault.Describe(err), NeedsScan: errors.Is(err, checkpoint.ErrTrimmed)}
	}
	return ofExtent(extent)
}

// unsettled is why a table with no waiting message may not be complete through a time that has passed.
var unsettled = "a stream cannot yet rule out a late message; with replicas, or as a mirror, that takes " +
	checkpoint.ReplicationMargin.String()

func ofExtent(extent checkpoint.Extent) Bound {
	switch {
	case extent.Through.IsZero():
		return Bound{Cause: "it has messages on a subject that ends in a wildcard, or reads a mirror of a stream that has not caught up"}
	case extent.Waiting:
		return Bound{Through: extent.Through, Cause: "its messages wait for their commit"}
	}
	return Bound{Through: extent.Through, Cause: "no message waits, but " + unsettled}
}

func ofPostgres(ctx context.Context, b *bus.Bus, name events.Table) Bound {
	// The source answers from memory. Spares, and sources of other tables, do not answer at all.
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	report, err := bus.Ask[pgsource.TableReport](ctx, b, service.PostgresSource, pgsource.TableSubject, pgsource.TableRequest{Table: name})
	switch {
	case errors.Is(err, bus.ErrNoAnswer):
		return Bound{Cause: "no postgres-source follows this mirror; see `lakemill status`"}
	case err != nil:
		return Bound{Cause: fault.Describe(err)}
	}
	const cause = "postgres-source has not seen all of PostgreSQL's changes land; see `lakemill status`"
	return Bound{Through: report.CompleteThrough, Cause: cause}
}
