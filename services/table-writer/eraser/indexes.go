package eraser

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// Any replica may have a table's key index from when it wrote that table. So an erasure leaves a stamp in the warehouse,
// and asks each replica to look at the stamps. One that is down or cut off does so when it starts, and from time to time.

const (
	// stampFolder has an object for each table that has had an erasure, with new content after each.
	stampFolder = "_lakemill/erased/"
	// lookSubject is followed by the id of the replica that is asked.
	lookSubject  = "lakemill.request.erased."
	lookInterval = 20 * time.Minute
	// lookTimeout allows for the compaction of a large index.
	lookTimeout = 2 * time.Minute
)

// Serve answers the requests of other replicas' erasures.
func (e *Eraser) Serve(endpoints *bus.Endpoints) error {
	endpoint := bus.Endpoint{Name: "erased", Subject: lookSubject + e.Group.ID()}
	return bus.Serve(endpoints, endpoint, func(ctx context.Context, _ string, _ struct{}) (struct{}, error) {
		return struct{}{}, e.look(ctx)
	})
}

// Watch looks at the stamps from time to time while this replica has any index, until the context ends.
func (e *Eraser) Watch(ctx context.Context) {
	for notify.Sleep(ctx, lookInterval) {
		if e.Indexes.MayHoldAny() {
			e.Look(ctx)
		}
	}
}

// Look destroys the indexes that erasures have outdated, and logs a failure.
func (e *Eraser) Look(ctx context.Context) {
	if err := e.look(ctx); err != nil && ctx.Err() == nil {
		e.Log.Warn("cannot remove erased keys from the key index", "error", fault.Describe(err))
	}
}

func (e *Eraser) look(ctx context.Context) error {
	stamps, err := e.Store.List(ctx, stampFolder)
	if err != nil {
		return err
	}
	erasures := index.Erasures{}
	for _, stamp := range stamps {
		erasures[strings.TrimPrefix(stamp.Key, stampFolder)] = stamp.Tag
	}
	return e.Indexes.Forget(ctx, erasures)
}

// destroyIndexes returns once each replica that answers has no index of the table.
func (r *run) destroyIndexes(ctx context.Context) error {
	stamp, err := store.EncodeRecord(rand.Text())
	if err != nil {
		return err
	}
	if err := r.Store.Put(ctx, stampFolder+string(r.name), store.Bytes(stamp)); err != nil {
		return err
	}
	if err := r.look(ctx); err != nil {
		return err
	}
	r.report.Replicas++

	for _, id := range r.Group.Members() {
		if id == r.Group.ID() {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, lookTimeout)
		_, err := bus.Ask[struct{}](asking, r.Bus, service.TableWriter, lookSubject+id, struct{}{})
		cancel()
		if err != nil {
			r.report.unreached("the key index of a table-writer that failed to destroy it (%v); it tries again within 20 minutes", err)
			continue
		}
		r.report.Replicas++
	}
	return ctx.Err()
}
