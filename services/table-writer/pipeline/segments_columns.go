package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/internal/table/staging"
)

// postgresMirror is what the decode stage of a mirror of PostgreSQL keeps from one message to the next.
type postgresMirror struct {
	// head is the table as the run found it, and options are those of its decoders.
	head    *catalog.Table
	options decode.Options

	joiner segment.Joiner
	// awaitsPart is set if the last part did not end a segment.
	awaitsPart bool
	// reader goes with the stage's decoder. It is nil until the run takes a segment.
	reader *segmentReader
}

// openMirror returns a decoder that is only for rejects. The first segment brings one with the table's columns.
func (r *run) openMirror(ctx context.Context, head *catalog.Table) (*decode.Decoder, *postgresMirror, error) {
	options, err := r.pipeline.shared.decodeOptions(ctx, head.Name, r.settings.WithKey(nil))
	if err != nil {
		return nil, nil, err
	}
	decoder, err := decode.New(schema.Empty(), head.LastColumnID, options)
	return decoder, &postgresMirror{head: head, options: options}, err
}

// segmentReader reads the segments of one kind and shape.
type segmentReader struct {
	kind    segment.Kind
	shape   pgmirror.Shape
	shaping decode.Shaping
	lines   *decode.Lines
	// settings are those of segments.settings.
	settings *settings.Table
	// found is what each of the reader's batches starts its differences with.
	found pgmirror.Differences
}

// reads reports whether a segment continues those that the reader has read. It is false for nil.
func (r *segmentReader) reads(h *segment.Head) bool {
	if r == nil || r.kind != h.Kind || !r.shape.Equal(h.Shape) {
		return false
	}
	return h.Kind == segment.Changes || h.Kind == segment.Copy && h.Index > 0
}

// rowOfDefaults returns the line of a row that has what an alter adds to the earlier ones, or nil if that is nothing.
func (r *segmentReader) rowOfDefaults(h *segment.Head) (line []byte) {
	hasValue := false
	for _, column := range h.Shape.Columns {
		text, hasDefault := h.Defaults[column.Number]
		_, existed := h.Before.Column(column.Number)
		if hasDefault && !existed && r.shaping.Wanted(column) != nil {
			line = segment.AppendValue(line, []byte(text))
			hasValue = true
		} else {
			line = append(line, segment.Null...)
		}
		line = append(line, '\t')
	}
	if !hasValue {
		return nil
	}
	line[len(line)-1] = '\n'
	return line
}

// openReader gives the stage the decoder for a segment. The open batch must have nothing of the decoder before.
func (d *decodeStage) openReader(ctx context.Context, h *segment.Head) error {
	mirror := d.postgres
	p := d.planner
	shaping := decode.NewShaping(mirror.options.Transforms, p.state.FieldNames, p.state.Postgres.Shape, h.Shape)
	reader := &segmentReader{kind: h.Kind, shape: h.Shape, shaping: shaping, settings: p.settings.WithKey(nil)}
	columns, lastID, err := d.columnsFor(ctx, h, shaping)
	if err != nil {
		return err
	}
	if hashed := shaping.HashedKey(h.Shape); len(hashed) > 0 {
		reader.found.KeyHashing = fmt.Sprintf("columns %v, generation %d", hashed, p.settings.HashGeneration)
	}
	reader.found.ColumnReturned = h.Kind != segment.Copy && returnsColumn(p, h.Shape, shaping)

	options := mirror.options
	shape := h.Shape
	switch h.Kind {
	case segment.Changes:
		reader.settings = p.settings.WithKey(shape.KeyNames())
	case segment.Alter:
		// The row of an alter's defaults has no key, and is none that a setting could refuse.
		shape.Key = nil
		shaping = shaping.OnlyMasks()
		options.Rows.OnMismatch = "rescue"
	}
	decoder, lines, err := decode.NewLines(columns, lastID, options, shaping, shape)
	if err != nil {
		return err
	}
	reservePartitionNames(decoder, p)
	reader.lines = lines
	d.decoder = decoder
	mirror.reader = reader
	return nil
}

// returnsColumn reports whether a shape needs a column that PostgreSQL has had before, and that the table is without. A
// transform has dropped that one so far, or an engine has dropped or renamed it.
func returnsColumn(p *planner, shape pgmirror.Shape, shaping decode.Shaping) bool {
	return slices.ContainsFunc(shape.Columns, func(column pgmirror.Column) bool {
		was, existed := p.state.Postgres.Shape.Column(column.Number)
		return existed && pgmirror.Child(p.columns, was.Name) == nil && shaping.Wanted(column) != nil
	})
}

// columnsFor returns the schema of a segment's rows with its highest field id, or the reason why the table cannot follow.
func (d *decodeStage) columnsFor(ctx context.Context, h *segment.Head, shaping decode.Shaping) (*schema.Field, int, error) {
	p := d.planner
	planned := p.opened.Clone()
	planned.Specs = p.specs
	columns := pgmirror.Columns{
		Root: p.columns, LastID: p.lastColumnID, Shape: p.state.Postgres.Shape,
		Wanted: shaping.Wanted, IsComputed: shaping.IsComputed,
		MustStay: func(field *schema.Field) bool { return commit.CanReplace(planned, field) != nil },
	}
	follow := columns.Reloaded
	switch {
	case h.Kind == segment.Changes:
		follow = columns.Extended
	case h.Kind == segment.Alter:
		follow = columns.Altered
	case h.Index > 0:
		if p.staged == nil {
			list, err := staging.Read(ctx, d.postgres.head, p.state.StagedList)
			if err != nil {
				return nil, 0, err
			}
			p.staged = &list.Layout
		}
		columns.Root = p.staged.Schema.Root
		columns.LastID = p.staged.LastColumnID
		follow = columns.Extended
	}
	root, lastID := follow(h.Shape)

	check := mirrorCheck{name: string(d.inbox.table), planner: p, head: h, shaping: shaping, columns: root}
	for _, each := range []func() error{check.noOtherRows, check.keepsKey, check.keepsNamedColumns, check.sparesPartitionNames} {
		if err := each(); err != nil {
			return nil, 0, err
		}
	}
	return root, lastID, nil
}

// mirrorCheck has the reasons for which a mirror cannot take a segment until the user acts. The segment waits meanwhile.
type mirrorCheck struct {
	name    string
	planner *planner
	head    *segment.Head
	shaping decode.Shaping
	// columns are those that the table would have with the segment.
	columns *schema.Field
}

func (c mirrorCheck) dropHint() string {
	return "run `lakemill drop " + c.name + "`, and it is loaded anew from PostgreSQL"
}

func (c mirrorCheck) noOtherRows() error {
	p := c.planner
	if p.state.Postgres.IsMirror() || !p.opened.MayHaveRows() {
		return nil
	}
	return fault.Permanentf("give the mirror another name with --postgres-namespace; or, if those rows may go, "+c.dropHint(),
		"%s has rows that are not from PostgreSQL, so it cannot mirror %s", c.name, p.settings.Postgres)
}

func (c mirrorCheck) keepsKey() error {
	shape := c.head.Shape
	for _, number := range shape.Key {
		if column, _ := shape.Column(number); c.shaping.Wanted(column) == nil {
			return fault.Permanentf("take it out of the table's lakemill.transform.drop and lakemill.transform.set; it may be hashed",
				"%s is a part of the key of %s, and a transform drops or computes it", column.Name, c.name)
		}
	}
	if c.head.Kind != segment.Copy && !slices.Equal(keyIDs(c.columns, shape), c.planner.state.Key) {
		return fault.Permanentf("have the engine undo that, or "+c.dropHint(),
			"an engine has renamed or dropped a column of the key of %s, which is %s", c.name, strings.Join(shape.KeyNames(), ", "))
	}
	return nil
}

// keyIDs returns the field ids of a shape's key. The columns must have each of its fields.
func keyIDs(columns *schema.Field, shape pgmirror.Shape) (ids []int) {
	for _, name := range shape.KeyNames() {
		ids = append(ids, pgmirror.Child(columns, name).ID)
	}
	return ids
}

// keepsNamedColumns refuses to lose a name that a setting goes by. That setting would stop working, or reject every row.
func (c mirrorCheck) keepsNamedColumns() error {
	before := c.planner.state.Postgres.Shape
	for _, was := range before.Columns {
		setting := settingThatNames(c.planner.settings, was.Name)
		if setting == "" || c.head.Shape.HasName(was.Name) {
			continue
		}
		change := advice.Set(events.Table(c.name), setting+"=VALUE")
		if now, stays := c.head.Shape.Column(was.Number); stays && before.Relation == c.head.Shape.Relation {
			return fault.Permanentf("in place of VALUE, put that setting with the new name, and the table goes on: "+change,
				"PostgreSQL has renamed the column %s to %s, and %s names it", was.Name, now.Name, setting)
		}
		return fault.Permanentf("in place of VALUE, put that setting without the column, and the table goes on: "+change,
			"PostgreSQL has dropped the column %s, and %s names it", was.Name, setting)
	}
	return nil
}

// settingThatNames returns the key of a setting that needs a column, or "". A mask follows its column, and so is none.
func settingThatNames(s *settings.Table, column string) string {
	isColumn := transform.Path(column).Holds
	for _, term := range s.PartitionBy {
		if isColumn(term.Column) {
			return "lakemill.partition-by"
		}
	}
	if slices.ContainsFunc(s.Maintenance.SortColumns, isColumn) {
		return "hoodie.clustering.plan.strategy.sort.columns"
	}
	names := func(transforms transform.Settings) bool { return slices.ContainsFunc(transforms.Fields(), isColumn) }
	if names(transform.Settings{Filter: s.Transforms.Filter}) {
		return "lakemill.transform.filter"
	}
	for _, each := range s.Transforms.Require {
		if names(transform.Settings{Require: []transform.Named{each}}) {
			return "lakemill.transform.require." + each.Name
		}
	}
	for _, each := range s.Transforms.Set {
		if names(transform.Settings{Set: []transform.Named{each}}) {
			return "lakemill.transform.set." + each.Name
		}
	}
	return ""
}

// sparesPartitionNames refuses a column with the name of another's partition field, since engines could not load the table.
func (c mirrorCheck) sparesPartitionNames() error {
	for _, spec := range c.planner.specs {
		for _, field := range spec.Fields {
			column := pgmirror.Child(c.columns, field.Name)
			if column != nil && column.ID != field.SourceID && c.planner.columns.FindID(column.ID) == nil {
				return fault.Permanentf(c.dropHint(),
					"%s has been partitioned by a field called %s, and Iceberg lets no column of another type or origin have that name",
					c.name, field.Name)
			}
		}
	}
	return nil
}
