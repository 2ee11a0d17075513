package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A routed event counts in its table's lag only once a notice of it is on the bus. If the notice cannot be sent, no lag
// shows that the event waits. This file then shows it on the source table.

// noticeDueAfter leaves a writer the time to send a notice, and to send a lost one again.
const noticeDueAfter = 15 * time.Second

// markUnsent takes a source table that has routed events, once all tables of the report are read.
func (g *gatherer) markUnsent(ctx context.Context, source *Table) {
	newest, err := g.dueParcels(ctx, source)
	g.warn(err)
	var untold []string
	for _, name := range newest {
		if g.isUntold(ctx, name) {
			untold = append(untold, string(name.Table))
		}
	}
	if len(untold) == 0 {
		return
	}

	const mostNamed = 3
	slices.Sort(untold)
	untold = slices.Compact(untold)
	source.State = Retrying
	source.Error = fmt.Sprintf("its events for %s wait in the warehouse, since no notice of them is on the bus",
		strings.Join(untold[:min(len(untold), mostNamed)], ", "))
	source.Hint = "they land by themselves once a table-writer runs and the ingest stream has room"
}

// dueParcels returns, by the id of its chain, the newest committed parcel whose notices should have been sent.
func (g *gatherer) dueParcels(ctx context.Context, source *Table) (map[string]parcel.Name, error) {
	ends := map[string]uint64{}
	for _, chain := range source.sent {
		ends[chain.ID] = chain.Last
	}
	objects, err := g.catalog.Files().List(ctx, commit.ParcelFolder(source.Table))
	newest := map[string]parcel.Name{}
	for _, object := range objects {
		name, isParcel := parcel.ParseKey(object.Key)
		isDue := g.busIsFull || time.Since(object.Modified) > noticeDueAfter
		if isParcel && isDue && name.Last <= ends[name.Chain] && name.Last > newest[name.Chain].Last {
			newest[name.Chain] = name
		}
	}
	return newest, err
}

// isUntold reports whether a parcel's table lacks it, and has no message waiting.
func (g *gatherer) isUntold(ctx context.Context, name parcel.Name) bool {
	if !g.isIdle(name.Table) {
		return false
	}
	// A table that cannot be read has a notice of its own in the report.
	d, err := digest.Read(ctx, g.catalog, name.Table)
	return err == nil && d.State.Received[name.Chain] < name.Last
}

// isIdle is also true for a table that the report does not have.
func (g *gatherer) isIdle(name events.Table) bool {
	return !slices.ContainsFunc(g.Tables, func(t Table) bool { return t.Table == name && (t.Lag == nil || *t.Lag > 0) })
}
