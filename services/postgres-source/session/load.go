package session

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/delivery"
	"github.com/lakemill/lakemill/services/postgres-source/feed"
)

// loadPatience is how long a load keeps its snapshot for a table that takes nothing.
const loadPatience = 5 * time.Minute

// round copies some tables from one snapshot, one after another, in a goroutine of its own.
type round struct {
	number  int64
	address database.Address
	source  database.Source
	sender  *delivery.Sender
	loads   []*load

	// hasSnapshot is set once PostgreSQL has given it.
	hasSnapshot atomic.Bool
	// ended is closed at the end. Only then may others read at, which is the snapshot's point, and the loads' outcomes.
	ended chan struct{}
	at    pgmirror.LSN
}

// load is one table's part of a round.
type load struct {
	oid   uint32
	track *delivery.Track
	// needs is a point of the log at or before the snapshot's.
	needs pgmirror.LSN
	// ctx ends when the load is no longer wanted.
	ctx    context.Context
	cancel context.CancelFunc

	hasBegun atomic.Bool
	rows     atomic.Int64
	metric   prometheus.Counter

	// table is set if all rows are on the bus, and err if the load failed. With neither, its turn did not come.
	table *database.Table
	err   error
}

func (r *round) run(ctx context.Context) {
	defer close(r.ended)
	snapshot, err := r.address.OpenSnapshot(ctx, r.source)
	if err != nil {
		for _, l := range r.loads {
			l.err = err
		}
		return
	}
	defer snapshot.Close()
	r.at = snapshot.At
	r.hasSnapshot.Store(true)

	for _, l := range r.loads {
		if l.ctx.Err() != nil {
			continue
		}
		l.table, l.err = r.copy(snapshot, l)
		if l.err != nil {
			return
		}
	}
}

func (r *round) copy(snapshot *database.Snapshot, l *load) (*database.Table, error) {
	table, err := snapshot.Lock(l.ctx, l.oid)
	if err != nil {
		return nil, err
	}
	l.hasBegun.Store(true)

	point := pgmirror.Point{Load: r.number, Position: pgmirror.Position{LSN: snapshot.At}}
	var rows *feed.Copy
	err = snapshot.Copy(l.ctx, table, func(locked context.Context) io.Writer {
		rows = feed.NewCopy(point, table.Layout, func(cut *feed.Cut) error {
			if cut.Last {
				return r.send(l.ctx, l, cut)
			}
			return r.send(locked, l, cut)
		})
		return rows
	})
	if err != nil {
		return nil, err
	}
	if err := rows.End(); err != nil {
		return nil, err
	}
	return table, nil
}

func (r *round) send(ctx context.Context, l *load, cut *feed.Cut) error {
	if err := l.track.AwaitRoom(ctx, loadPatience); err != nil {
		return err
	}
	if err := r.sender.Send(ctx, delivery.Outgoing{Track: l.track, Cut: cut}); err != nil {
		return err
	}
	l.rows.Add(cut.Events)
	l.metric.Add(float64(cut.Events))
	return nil
}
