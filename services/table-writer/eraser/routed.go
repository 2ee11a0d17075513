package eraser

import (
	"context"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/purging"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A routed table's events were published to its source table, and have come through parcels in the warehouse.

// source is a table that has routed events to the one in hand. It may have been dropped since.
type source struct {
	head  *catalog.Table
	state commit.State
}

// findSources loads every table, unless the one in hand has never had a routed event.
func (r *run) findSources(ctx context.Context) (sources []source, err error) {
	if len(r.state.Received) == 0 {
		return nil, nil
	}
	names, err := file.OnceDropped(ctx, r.Store)
	if err != nil {
		return nil, err
	}
	existing, err := r.Catalog.Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range existing {
		names[name] = true
	}

	for _, name := range slices.Sorted(maps.Keys(names)) {
		head, err := r.Catalog.Load(ctx, name, nil)
		var state commit.State
		if err == nil {
			state, err = commit.StateOf(head)
		}
		if err != nil {
			r.report.unreached("%s cannot be loaded, and may have routed events to this table: mend it, and erase again", name)
			continue
		}
		if slices.ContainsFunc(state.Sent, func(chain commit.Chain) bool { return chain.Table == r.name }) {
			sources = append(sources, source{head, state})
		}
	}
	return sources, ctx.Err()
}

// searchSource finds the source's committed messages. It reads them in the source's format, and shapes each event as
// the table in hand would. So it also finds matching events that went to other tables.
func (r *run) searchSource(ctx context.Context, from source) (*committed, error) {
	name := from.head.Name
	s, err := r.Settings.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	options, err := r.ReadingOptions(ctx, name, s)
	if err != nil {
		return nil, err
	}
	unnest := options.Transforms.Unnest
	options.Transforms = r.options.Transforms
	options.Transforms.Unnest = unnest
	options.Rows = r.options.Rows
	options.Bucket = ""
	reader, err := newReader(r.target, options, r.room())
	if err != nil {
		return nil, err
	}

	messages, err := findCommitted(ctx, r.Bus, from.head, from.state, s.Shards)
	if err != nil {
		return nil, err
	}
	r.noteStreams(name, s)
	if count := commit.AllRejected(from.head.Metadata); count > 0 {
		r.report.unreached("rejects of %s (%d), which routes events to this table: replay them, or erase them there", name, count)
	}
	return messages, messages.search(ctx, r.Bus, reader)
}

// removeOfSource removes a source's messages, unless a rewind needs them again. A source's tasks run beside this one.
func (r *run) removeOfSource(ctx context.Context, messages *committed) error {
	round := purging.NewRound(r.Store)
	holds, err := round.Holds(ctx)
	if err != nil {
		return err
	}
	head, err := r.Catalog.Load(ctx, messages.table, nil)
	if err != nil {
		return err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return err
	}

	removed := false
	if !holds.On(head, state) && state.LastRewind() == messages.state.LastRewind() {
		claim := purging.Claim{StreamCreated: messages.info.Created, Tables: map[events.Table]uint64{messages.table: messages.Through + 1}}
		err = round.Purge(ctx, claim, func() error {
			removed = true
			return messages.remove(ctx, r.Bus, r.report)
		})
	}
	if !removed {
		r.report.unreached("the messages of %s, since a rewind came in between: erase again", messages.table)
	}
	return err
}

// deleteParcels deletes the source's parcels that the table in hand has taken, and counts those that wait for it.
func (r *run) deleteParcels(ctx context.Context, from events.Table) (waiting int, err error) {
	objects, err := r.Store.List(ctx, commit.ParcelFolder(from))
	if err != nil {
		return 0, err
	}
	for _, object := range objects {
		name, ok := parcel.ParseKey(object.Key)
		if !ok || name.Table != r.name {
			continue
		}
		if name.Last > r.state.Received[name.Chain] {
			waiting++
		} else if err := r.Store.Delete(ctx, object.Key); err != nil {
			return 0, err
		}
	}
	return waiting, nil
}
