package tablewriter

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/config"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/wake"
)

const (
	// The stream's state is cheap to ask for. Its list of subjects is asked for only when their
	// number changes, and now and then, since one can come as another is purged.
	lookInterval     = 100 * time.Millisecond
	subjectsInterval = time.Second
	// warehouseInterval is for tables with no messages, which need only announcing and upkeep.
	warehouseInterval = time.Minute
)

// discover finds tables: on the ingest stream, in the settings and in the warehouse.
func (w *writer) discover(ctx context.Context) error {
	var listed jetstream.StreamState
	var listedAt, warehouseAt, warnedAt time.Time
	var named *config.Job
	lookAtSettings := func() error {
		if job := w.config.Job(); job != named {
			for _, name := range job.Named {
				s, err := w.config.Table(ctx, name)
				if err != nil {
					return err
				}
				if s.SourceStream != "" {
					w.tables.Get(name)
				}
			}
			// The number of shards may have changed.
			named, listed = job, jetstream.StreamState{}
		}
		return nil
	}
	lookAtStream := func() error {
		stream := w.Bus.Stream(events.IngestStream)
		info, err := stream.Info(ctx)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return w.Bus.EnsureStreams(ctx)
		}
		if err != nil || info.State.NumSubjects == listed.NumSubjects && (info.State.LastTime.Equal(listed.LastTime) || time.Since(listedAt) < subjectsInterval) {
			return err
		}
		if info, err = stream.Subjects(ctx, events.KindIngest.All()); err != nil {
			return err
		}
		for subject := range info.State.Subjects {
			if _, name := events.ParseSubject(subject); name != "" {
				if err := w.start(ctx, name); err != nil {
					return err
				}
			}
		}
		listed, listedAt = info.State, time.Now()
		return nil
	}
	lookAtWarehouse := func() error {
		if time.Since(warehouseAt) < warehouseInterval {
			return nil
		}
		names, err := catalog.Tables(ctx, w.Store)
		for _, name := range names {
			w.tables.Get(name)
		}
		if warehouseAt = time.Now(); err != nil {
			warehouseAt = warehouseAt.Add(5*time.Second - warehouseInterval)
		}
		return err
	}
	for ok := true; ok; ok = wake.Sleep(ctx, lookInterval) {
		if err := errors.Join(lookAtStream(), lookAtSettings(), lookAtWarehouse()); err != nil && ctx.Err() == nil && time.Since(warnedAt) > time.Minute {
			w.Log.Warn("cannot look for new tables", "error", fault.Describe(err))
			warnedAt = time.Now()
		}
	}
	return nil
}
