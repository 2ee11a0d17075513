package checkpoint

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// inherit puts first the filters that the table read before it had beginnings. One with a checkpoint begins with the
// stream, so that only the checkpoint counts, whatever lakemill.source.start says by now.
func (d *Decider) inherit(ctx context.Context, record *beginnings, table events.Table, s Source, state commit.State) error {
	if record.Inherited {
		return nil
	}
	inherited := beginnings{Inherited: true}
	for _, stored := range state.Checkpoints {
		from := beginning{Filter: stored.Filter}
		if stored.Stream == s.Stream && !slices.Contains(inherited.Filters, from) {
			inherited.Filters = append(inherited.Filters, from)
		}
	}
	scan, err := readScan(ctx, d.Store, table, s.Stream)
	if err != nil {
		return err
	}
	onlyScanned := slices.DeleteFunc(slices.Clone(scan.Filters), inherited.covers)
	if len(onlyScanned) > 0 {
		after, err := d.startOfScan(ctx, table, s, scan)
		if err != nil {
			return err
		}
		for _, filter := range onlyScanned {
			inherited.Filters = append(inherited.Filters, beginning{Filter: filter, After: after})
		}
	}
	inherited.Filters = append(inherited.Filters, record.Filters...)
	*record = inherited
	return nil
}

// startOfScan is the last message that lakemill.source.start left out for a filter that has a scan and no checkpoint.
// It is never past the scan, so a start that was changed since skips nothing.
func (d *Decider) startOfScan(ctx context.Context, table events.Table, s Source, record scan) (StreamIdentity, error) {
	stream := d.Bus.Stream(s.Stream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return StreamIdentity{}, nil
	} else if err != nil {
		return StreamIdentity{}, err
	}
	scanned, err := record.locate(ctx, stream, info)
	if err != nil {
		return StreamIdentity{}, err
	}
	if len(s.Routes) > 0 {
		table = ofRoutes
	}
	since := s.FromTime
	if since.IsZero() {
		err := store.ReadRecord(ctx, d.Store, sinceKey(table, s.Stream), &since)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return StreamIdentity{}, err
		}
	}
	if since.IsZero() && s.FromNew {
		return identityAt(ctx, stream, info, scanned)
	}
	early, err := stream.Before(ctx, info.State, since.Add(-time.Nanosecond))
	if err != nil {
		return StreamIdentity{}, err
	}
	return identityAt(ctx, stream, info, min(early, scanned))
}
