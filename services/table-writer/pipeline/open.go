package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// openedTable is what the stages of a run start from.
type openedTable struct {
	planner *planner
	decoder *decode.Decoder
	// postgres is nil unless the table mirrors one of PostgreSQL's.
	postgres *postgresMirror
	// inputs is empty for a replay.
	inputs []*input
}

// open loads the table, settles what an earlier run left undone, and finds where to read on. The decoder keeps the
// context reading, for the questions that it asks later.
func (r *run) open(ctx, reading context.Context) (*openedTable, error) {
	p := r.pipeline
	done := p.shared.Reader.Expect()
	defer done()

	inputs, head, state, err := r.settle(ctx)
	if err != nil {
		return nil, err
	}
	p.noteOpened(state)
	r.forgetUnusedIDs()

	opened := &openedTable{planner: newPlanner(r.settings, p.table.Shard, head, state)}
	opened.planner.split = p.setbacks.split
	if r.settings.Postgres != "" {
		opened.decoder, opened.postgres, err = r.openMirror(ctx, head)
	} else {
		opened.decoder, err = r.openDecoder(ctx, reading, opened.planner)
	}
	if err != nil {
		return nil, fault.At(StageDecode, err)
	}
	if r.replay != nil {
		return opened, nil
	}

	// A mirror that was dropped is filled again, though the table's checkpoints outlive a drop.
	if r.settings.Bucket != "" && !head.Exists() {
		isOfBucket := func(c commit.Checkpoint) bool { return c.Stream == r.settings.SourceStream }
		state.Checkpoints = slices.DeleteFunc(slices.Clone(state.Checkpoints), isOfBucket)
	}
	opened.inputs, err = r.findStarts(ctx, inputs, state)
	return opened, fault.At(StageSource, err)
}

// settle finds the shard's inputs, loads the table, and does what an earlier run left undone.
func (r *run) settle(ctx context.Context) ([]checkpoint.Input, *catalog.Table, commit.State, error) {
	p := r.pipeline
	inputs, err := r.findInputs(ctx)
	if err != nil {
		return nil, nil, commit.State{}, fault.At(StageSource, err)
	}
	p.Progress.SetInputs(inputs, r.settings)

	head, err := p.table.Committer.Load(ctx)
	if err != nil {
		return nil, nil, commit.State{}, fault.At(StageOpen, err)
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, nil, commit.State{}, fault.At(StageOpen, err)
	}
	if head.Exists() {
		p.table.Listener.TableExists()
	}

	// Where a subject begins is stored before anything else can fail the table.
	if err := r.decideBeginnings(ctx, inputs, state); err != nil {
		return nil, nil, commit.State{}, fault.At(StageSource, err)
	}
	if err := completeLastCommit(ctx, p.shared.Catalog, p.table.Outbox, head); err != nil {
		return nil, nil, commit.State{}, err
	}
	if err := p.table.Courier.Resume(ctx, state, r.settings.Shards); err != nil {
		return nil, nil, commit.State{}, fault.At(StageAnnounce, err)
	}
	return inputs, head, state, nil
}

// openDecoder returns a decoder that asks its later questions under the context reading.
func (r *run) openDecoder(ctx, reading context.Context, table *planner) (*decode.Decoder, error) {
	p := r.pipeline
	options, err := p.shared.decodeOptions(ctx, p.table.Name, r.settings)
	if err != nil {
		return nil, err
	}
	if registry := p.shared.Registry; registry != nil {
		options.Reading.Registry = func(id int) (*schemaregistry.Schema, error) {
			r.large.end() // the answer may take long, and other tables must not wait for it
			return registry.Schema(reading, id)
		}
	}
	options.Routing = r.routing(reading, table.state)
	widener := &widener{committer: p.table.Committer, inFlight: r.inFlight, setbacks: &p.setbacks}
	options.Rows.CanWiden = func(fieldID int) (bool, error) {
		r.large.end() // the answer may wait for a commit, and other tables must not
		return widener.canWiden(reading, fieldID)
	}
	options.Rows.CanRetype = func(check rowbuild.RetypeCheck) (string, error) {
		r.large.end()
		return widener.canRetype(reading, check)
	}
	return newDecoder(p.table.Name, options, table)
}

// findInputs returns the streams and subjects that the shard has at this moment.
func (r *run) findInputs(ctx context.Context) ([]checkpoint.Input, error) {
	p := r.pipeline
	return checkpoint.Inputs(ctx, p.shared.Bus, p.table.Name, r.settings.Source(), p.table.Shard)
}

// decideBeginnings stores where each subject of a user's stream begins, unless that is stored already.
func (r *run) decideBeginnings(ctx context.Context, inputs []checkpoint.Input, state commit.State) error {
	p := r.pipeline
	for _, in := range inputs {
		if in.Stream == events.IngestStream || r.settings.Bucket != "" {
			continue
		}
		source := r.settings.Source().On(in.Stream)
		watched, err := p.shared.Routes.Of(in.Stream).Watched(ctx, source)
		if err != nil {
			return err
		}
		if err := p.shared.Decider.Table(ctx, p.table.Name, source, in, state, watched); err != nil {
			return err
		}
	}
	return nil
}

// completeLastCommit does what a crash just after the table's last commit may have left undone: it repairs the version
// hint, and announces the commit.
func completeLastCommit(ctx context.Context, tables catalog.Catalog, outbox commit.Outbox, head *catalog.Table) error {
	if !head.Exists() || commit.Foreign(head) {
		return nil
	}
	if own, ok := tables.(file.Catalog); ok {
		if err := own.RepairHint(ctx, head); err != nil {
			return fault.At(StageOpen, err)
		}
	}
	err := outbox.Publish(ctx, head)
	// Only further commits make room on a full bus, and each of them announces those before it.
	if errors.Is(err, bus.ErrFull) {
		return nil
	}
	return fault.At(StageAnnounce, err)
}

// findStarts finds where each input goes on, and shows that in the pipeline's progress.
func (r *run) findStarts(ctx context.Context, inputs []checkpoint.Input, state commit.State) ([]*input, error) {
	p := r.pipeline
	if err := p.scans.saveLeft(ctx); err != nil {
		return nil, err
	}

	var started []*input
	positions := map[string]Position{}
	anyWaiting := false
	for _, in := range inputs {
		start, err := r.findStart(ctx, in, state)
		if err != nil {
			return nil, err
		}
		oldest, err := start.Oldest(ctx, p.shared.Bus)
		if err != nil {
			return nil, err
		}
		anyWaiting = anyWaiting || oldest.Sequence != 0
		positions[in.Stream] = Position{Sequence: start.Unread(), Identity: start.StreamIdentity()}
		opened := newInput(start)
		opened.folder = checkpoint.NewFolder(p.shared.Bus, start, r.settings.Shards, p.newestState)
		started = append(started, opened)
	}
	p.Progress.StartAt(positions)

	if anyWaiting {
		return started, nil
	}
	return started, p.table.Listener.NothingWaits(ctx)
}

// newestState is the state in the newest version of the table that the pipeline has seen.
func (p *Pipeline) newestState() (commit.State, error) {
	return commit.StateOf(p.table.Committer.Head())
}

// findStart returns an error if a user's stream has dropped messages that the table had not read.
func (r *run) findStart(ctx context.Context, in checkpoint.Input, state commit.State) (*checkpoint.Start, error) {
	shared := r.pipeline.shared
	name := r.pipeline.table.Name
	locator := checkpoint.Locator{Bus: shared.Bus, Files: shared.Store, Table: name, Source: r.settings.Source()}
	start, err := locator.Resume(ctx, in, state)
	if err != nil {
		return nil, err
	}
	if start.Warning != "" {
		shared.Log.Warn(start.Warning, "table", name)
	}
	if err := start.Gap(name, start.Info, start.After, start.Since); err != nil {
		return nil, err
	}
	if !start.Graced() {
		return start, nil
	}
	// A start that rests on a grace must be stored before the grace ends.
	through := checkpoint.Point{Sequence: start.After, Time: checkpoint.End(start.Info).Time}
	return start, start.SaveScan(ctx, shared.Store, name, 0, through)
}
