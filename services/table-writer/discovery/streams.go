package discovery

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// subjectsInterval is the least time between two listings of a stream whose number of subjects has not changed.
const subjectsInterval = time.Second

// listing is a stream as it was when its subjects were last listed.
type listing struct {
	state jetstream.StreamState
	// next is when new messages become a reason to list again.
	next time.Time
}

// renew calls list if the stream's number of subjects has changed. While messages come it also does so now and then,
// since one subject can appear as another is purged.
func (l *listing) renew(state jetstream.StreamState, list func() error) error {
	sameCount := state.NumSubjects == l.state.NumSubjects
	noNewMessage := state.LastTime.Equal(l.state.LastTime)
	if sameCount && (noNewMessage || time.Now().Before(l.next)) {
		return nil
	}
	began := time.Now()
	if err := list(); err != nil {
		return err
	}
	l.state = state
	l.next = time.Now().Add(max(subjectsInterval, restFactor*time.Since(began)))
	return nil
}

func (f *Finder) onIngest(ctx context.Context) error {
	stream := f.Bus.Stream(events.IngestStream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return f.Bus.EnsureStreams(ctx)
	}
	if err != nil {
		return err
	}
	return f.ingest.renew(info.State, func() error { return f.listIngest(ctx, stream) })
}

// listIngest starts the table of each subject, and returns the first error.
func (f *Finder) listIngest(ctx context.Context, stream bus.Stream) (firstErr error) {
	listed, err := stream.Subjects(ctx, events.KindIngest.All())
	if err != nil {
		return err
	}
	for subject, count := range listed.State.Subjects {
		_, name := events.ParseSubject(subject)
		if name == "" {
			continue
		}
		err := f.start(ctx, name)
		if firstErr == nil {
			firstErr = err
		}
		if f.ingestCounts != nil && count != f.ingestCounts[subject] {
			f.Tables.Wake(name)
		}
	}
	f.ingestCounts = map[string]uint64{}
	maps.Copy(f.ingestCounts, listed.State.Subjects)
	return firstErr
}

// routedSources has the job's routes, by their stream.
func (f *Finder) routedSources() []checkpoint.Source {
	if f.job == nil || len(f.job.Common.Routes) == 0 {
		return nil
	}
	return f.job.Common.Source().PerStream()
}

// byRoutes looks at every stream, even if one is missing.
func (f *Finder) byRoutes(ctx context.Context) error {
	var errs []error
	for _, source := range f.routedSources() {
		errs = append(errs, f.byRoutesOf(ctx, source))
	}
	return errors.Join(errs...)
}

func (f *Finder) byRoutesOf(ctx context.Context, source checkpoint.Source) error {
	info, err := f.Bus.Stream(source.Stream).Info(ctx)
	if err != nil {
		return fault.New(fault.Retryable, err, "check lakemill.source.stream, and the keys of the routes")
	}
	if f.routed[source.Stream] == nil {
		f.routed[source.Stream] = &listing{}
	}
	listed := f.routed[source.Stream]
	// A stream that keeps few messages is listed before it can drop any that came since the last time.
	unlisted := info.State.LastSeq - listed.state.LastSeq
	if info.State.FirstSeq > 1 && unlisted > info.State.Msgs/4 {
		listed.next = time.Time{}
	}
	if err := listed.renew(info.State, func() error { return f.listRouted(ctx, source, info) }); err != nil {
		return err
	}
	return f.Routes.Of(source.Stream).Save(ctx, checkpoint.ScanInterval(info))
}

// listRouted starts the tables that the routes lead to. Only if that works for all of them does it tell the route watch.
func (f *Finder) listRouted(ctx context.Context, source checkpoint.Source, info *jetstream.StreamInfo) error {
	routed, _, err := checkpoint.Routed(ctx, f.Bus, source, "")
	if err != nil {
		return err
	}
	var errs []error
	for name, filters := range routed {
		if !f.Tables.Reads(name, []checkpoint.Input{{Stream: info.Config.Name, Filters: filters}}) {
			errs = append(errs, f.start(ctx, name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	// A table with a stream of its own takes nothing from the routes.
	for _, name := range f.job.Named {
		own, err := f.Settings.Table(ctx, name)
		if err != nil || len(own.Routes) == 0 {
			delete(routed, name)
		}
	}
	return f.Routes.Of(source.Stream).Listed(ctx, source, info, routed)
}
