package tablewriter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	// A stream's state is cheap to ask for. Its list of subjects is asked for only when their number
	// changes, and now and then, since one can come as another is purged.
	lookInterval     = 100 * time.Millisecond
	subjectsInterval = time.Second
	// warehouseInterval is for tables with no messages, which need only announcing and upkeep.
	warehouseInterval = time.Minute
)

// scout finds tables: in the warehouse, in the settings, on the ingest stream and by the routes.
type scout struct {
	*writer
	job             *config.Job
	ingest, routed  listing
	nextInWarehouse time.Time
	// refusals report the tables past the limit that belong to this replica.
	refusals   map[events.Table]*health.Reporter
	nextReview time.Time
}

// listing is a stream as it was when its subjects were last listed.
type listing struct {
	state jetstream.StreamState
	next  time.Time
}

func (l *listing) renew(state jetstream.StreamState, list func() error) error {
	// A long list is asked for less often.
	if state.NumSubjects == l.state.NumSubjects && (state.LastTime.Equal(l.state.LastTime) || time.Now().Before(l.next)) {
		return nil
	}
	began := time.Now()
	if err := list(); err != nil {
		return err
	}
	l.state, l.next = state, time.Now().Add(max(subjectsInterval, 20*time.Since(began)))
	return nil
}

func (w *writer) discover(ctx context.Context) error {
	s := &scout{writer: w, refusals: map[events.Table]*health.Reporter{}}
	defer s.leave(ctx)
	var warnedAt time.Time
	for ok := true; ok; ok = notify.Sleep(ctx, lookInterval) {
		var err error
		for _, look := range []func(context.Context) error{s.inWarehouse, s.inSettings, s.onIngest, s.byRoutes, s.reviewRefusals} {
			err = errors.Join(err, look(ctx))
		}
		if err != nil && ctx.Err() == nil && time.Since(warnedAt) > time.Minute {
			w.Log.Warn("cannot look for new tables", "error", fault.Describe(err))
			warnedAt = time.Now()
		}
	}
	return nil
}

// leave stores how far the routes were watched, and ends the reports of refused tables.
func (s *scout) leave(ctx context.Context) {
	for _, reporter := range s.refusals {
		reporter.Forget()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.routes.Save(ctx, 0) // an older record can only make a gap look larger
}

func (s *scout) inWarehouse(ctx context.Context) error {
	if time.Now().Before(s.nextInWarehouse) {
		return nil
	}
	names, err := s.Catalog.Tables(ctx)
	for _, name := range names {
		s.tables.Get(name)
	}
	s.nextInWarehouse = time.Now().Add(warehouseInterval)
	if err != nil {
		s.nextInWarehouse = time.Now().Add(5 * time.Second)
	}
	return err
}

func (s *scout) inSettings(ctx context.Context) error {
	job := s.config.Job()
	if job == s.job {
		return nil
	}
	for _, name := range job.Named {
		own, err := s.config.Table(ctx, name)
		if err != nil {
			return err
		}
		if own.SourceStream != "" && len(own.Routes) == 0 {
			s.tables.Get(name)
		}
	}
	// The routes, or the number of shards, may have changed.
	s.job, s.ingest, s.routed = job, listing{}, listing{}
	return nil
}

func (s *scout) onIngest(ctx context.Context) error {
	stream := s.Bus.Stream(events.IngestStream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s.Bus.EnsureStreams(ctx)
	} else if err != nil {
		return err
	}
	return s.ingest.renew(info.State, func() error {
		listed, err := stream.Subjects(ctx, events.KindIngest.All())
		if err != nil {
			return err
		}
		for subject := range listed.State.Subjects {
			if _, name := events.ParseSubject(subject); name != "" {
				err = cmp.Or(err, s.start(ctx, name))
			}
		}
		return err
	})
}

func (s *scout) byRoutes(ctx context.Context) error {
	if s.job == nil || len(s.job.Common.Routes) == 0 {
		return nil
	}
	info, err := s.Bus.Stream(s.job.Common.SourceStream).Info(ctx)
	if err != nil {
		return fault.New(fault.Retryable, err, "check lakemill.source.stream")
	}
	// A stream that keeps few messages is listed before it can drop any that came since the last time.
	if unlisted := info.State.LastSeq - s.routed.state.LastSeq; info.State.FirstSeq > 1 && unlisted > info.State.Msgs/4 {
		s.routed.next = time.Time{}
	}
	if err := s.routed.renew(info.State, func() error { return s.listRouted(ctx, info) }); err != nil {
		return err
	}
	return s.routes.Save(ctx, checkpoint.ScanInterval(info))
}

func (s *scout) listRouted(ctx context.Context, info *jetstream.StreamInfo) error {
	routed, _, err := checkpoint.Routed(ctx, s.Bus, s.job.Common.Source(), "")
	if err != nil {
		return err
	}
	for name, filters := range routed {
		if t, known := s.tables.Known(name); !known || !t.reads([]checkpoint.Input{{Stream: info.Config.Name, Filters: filters}}) {
			err = errors.Join(err, s.start(ctx, name))
		}
	}
	// A table with a stream of its own takes nothing from the routes.
	for _, name := range s.job.Named {
		if own, err := s.config.Table(ctx, name); err != nil || len(own.Routes) == 0 {
			delete(routed, name)
		}
	}
	if err != nil {
		return err
	}
	return s.routes.Listed(ctx, s.job.Common.Source(), info, routed)
}
