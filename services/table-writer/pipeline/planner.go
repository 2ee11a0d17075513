package pipeline

import (
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/staging"
)

// planner gives each sealed batch its change. It plans on the table as it will be once the earlier batches have
// committed, so that decoding need not wait for them. The commit checks that the table really is so by then.
type planner struct {
	settings *settings.Table
	shard    int
	// opened is the table as the run found it.
	opened *catalog.Metadata

	// These are the table after the last planned batch.
	state        commit.State
	columns      *schema.Field
	lastColumnID int
	specs        []partition.Spec

	// staged is how a mirror's staged copy is written. It is nil until the run needs it.
	staged *staging.Layout
	// split keeps the batches of a stretch of a stream small enough for one commit each, or is nil.
	split *splitError
}

func newPlanner(s *settings.Table, shard int, head *catalog.Table, state commit.State) *planner {
	return &planner{
		settings:     s,
		shard:        shard,
		opened:       head.Metadata,
		state:        state,
		columns:      head.Columns(),
		lastColumnID: head.LastColumnID,
		specs:        slices.Clone(head.Specs),
	}
}

// plan sets the change of a batch that has its rows. It reports whether the batch brings a new partition spec.
func (p *planner) plan(b *batch) (newSpec bool, err error) {
	var shape commit.Shape
	if p.settings.Postgres != "" {
		shape, err = p.planMirrorShape(b)
	} else {
		shape, err = p.shapeWith(b, b.rows.Schema, b.rows.LastID)
	}
	if err != nil {
		return false, err
	}
	spec := shape.Spec
	b.change = commit.Change{
		Kind:   commit.Batch,
		Shape:  shape,
		Counts: commit.Counts{Rows: b.rows.Events, Rejected: int64(len(b.rejects)), Rescued: b.rows.Rescued},
	}
	b.change.Drift = b.rows.Drift
	b.change.Filtered = b.filtered
	b.change.Duplicates = b.repeated
	if b.routed != nil {
		b.change.Routed = b.routed.Events
	}
	b.change.Received = b.received
	b.change.Checkpoints = p.state.Checkpoints
	b.change.LastRewind = p.state.LastRewind()
	b.change.Shard = p.shard
	b.change.Misfit = commonestMisfit(b.rows.Misfits)
	switch {
	case b.retire != nil:
		b.change.Retire = b.retire
		p.state.Retired = b.retire.Through
	case b.repairs != nil:
		b.change.Moves = b.repairs.start.Stays(p.state, b.repairs.position)
	case b.input != nil:
		p.planSource(b)
	}
	p.planPostgres(b)

	p.state = p.state.Moved(b.change.Moves).Routed(b.change.Routing)
	p.columns = shape.Columns
	p.lastColumnID = shape.LastColumnID
	if slices.ContainsFunc(p.specs, func(known partition.Spec) bool { return known.ID == spec.ID }) {
		return false, nil
	}
	p.specs = append(p.specs, spec)
	return true, nil
}

// shapeWith returns the shape of a batch that leaves the table with some columns.
func (p *planner) shapeWith(b *batch, columns *schema.Field, lastColumnID int) (commit.Shape, error) {
	spec, err := commit.SpecFor(p.opened, p.settings.PartitionBy, columns, p.specs)
	return commit.Shape{
		Columns:            columns,
		LastColumnID:       lastColumnID,
		Before:             p.columns,
		LastColumnIDBefore: p.lastColumnID,
		Numbers:            b.rows.Numbers,
		FieldNames:         b.fieldNames,
		Spec:               spec,
		SpecChosen:         len(p.settings.PartitionBy) > 0,
	}, err
}

// planSource makes a batch's change move the checkpoint over its messages, and say which those are.
func (p *planner) planSource(b *batch) {
	start := b.input.start
	b.change.Moves = b.fold.Apply(start.Moves(p.state, b.last))
	for i := range b.change.Moves {
		b.change.Moves[i].First = b.first
	}
	b.change.Source = &events.Source{
		Stream:        start.Stream,
		FirstSequence: b.first,
		LastSequence:  b.last.Sequence,
		Messages:      &b.tally.taken,
	}
	if start.Stream != events.IngestStream || p.settings.Shards > 1 {
		b.change.Filters = start.Filters
	}
}

// commonestMisfit is the column that most values did not fit, or "".
func commonestMisfit(misfits map[string]int64) (column string) {
	for name, count := range misfits {
		if count > misfits[column] {
			column = name
		}
	}
	return column
}
