package pipeline

import (
	"bytes"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/staging"
)

// stagedCopy is how the rows of a batch of a copy are written.
type stagedCopy struct {
	layout staging.Layout
	// spec has the layout's terms. It becomes the table's only with the copy's last commit.
	spec partition.Spec
	// obsolete are the keys of staged files and lists that nothing needs once the batch has committed.
	obsolete []string
}

// planCopy gives a batch of a copy the partitions that the copy began with.
func (p *planner) planCopy(b *batch) error {
	s := b.segments
	columns := b.rows.Schema
	s.layout = staging.Layout{Schema: &schema.Stored{Root: columns}, LastColumnID: b.rows.LastID}
	if s.beginsCopy() {
		first, err := commit.SpecFor(p.opened, p.settings.PartitionBy, columns, p.specs)
		if err != nil {
			return err
		}
		for _, field := range first.Fields {
			term := partition.Term{Transform: field.Transform, Column: columns.FindID(field.SourceID).Name()}
			s.layout.PartitionBy = append(s.layout.PartitionBy, term)
		}
	} else {
		s.layout.PartitionBy = p.staged.PartitionBy
	}
	p.staged = &s.layout

	var err error
	s.spec, err = partition.Bind(s.layout.PartitionBy, columns, p.specs)
	return err
}

// planMirrorShape returns the columns and the partitions that a mirror of PostgreSQL has after a batch.
func (p *planner) planMirrorShape(b *batch) (commit.Shape, error) {
	s := b.segments
	if s == nil {
		return p.unchangedShape(b)
	}
	b.fieldNames = s.fieldNames
	if s.kind == segment.Copy {
		if err := p.planCopy(b); err != nil {
			return commit.Shape{}, err
		}
	}
	if s.stages() {
		return p.unchangedShape(b)
	}

	shape, err := p.shapeWith(b, b.rows.Schema, max(b.rows.LastID, p.lastColumnID))
	shape.DropsColumns = s.reshapes()
	if s.endsCopy() && shape.Spec.ID != s.spec.ID {
		shape.SpecChosen = true // by the settings of the time when the copy began
	}
	if s.endsCopy() {
		shape.Spec = s.spec
	}
	return shape, err
}

// unchangedShape is that of a batch which readers see nothing of. Only a new table needs columns from it.
func (p *planner) unchangedShape(b *batch) (commit.Shape, error) {
	if len(p.columns.Children) == 0 {
		return p.shapeWith(b, b.rows.Schema, b.rows.LastID)
	}
	return p.shapeWith(b, p.columns, p.lastColumnID)
}

// planPostgres makes a batch's change move the mirror's state. An ordinary table's first rows end what it had of a mirror.
func (p *planner) planPostgres(b *batch) {
	s := b.segments
	if s == nil {
		if p.settings.Postgres == "" && p.state.Postgres.IsMirror() && b.rows.Events > 0 {
			b.change.Postgres = &commit.PostgresMove{From: p.state.Postgres}
			p.state.Postgres = b.change.Postgres.To
		}
		return
	}
	b.change.Postgres = &commit.PostgresMove{From: s.from, To: s.to, Found: s.found}
	p.state.Postgres = s.to
	p.state = p.state.WithFieldsOf(&b.change.Shape)
	switch {
	case s.stages():
		b.change.Postgres.StagedRows = b.change.Rows
		b.change.Rows = 0 // the last commit counts them all
	case s.endsCopy():
		p.state.Key = keyIDs(b.rows.Schema, s.to.Shape)
		p.staged = nil
	case s.kind == segment.Alter:
		b.change.Rows = 0
		for defaults := range b.rows.Rows.All() {
			s.defaults = bytes.Clone(defaults)
		}
		b.rows.Rows.Release()
	}
}
