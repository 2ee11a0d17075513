package rowbuild

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// This file gives a column the type that a database now declares for it. Where Iceberg allows that change, the column
// keeps its id. For any other it gets a new one, and its values are converted: those of the open batch at once, and
// those of the table before the batch commits.

// mostRetypes is how often one builder converts a column. Two databases that feed one table may disagree on a type, and
// each event could otherwise rewrite the table. Past it a column can still become text, which holds any value.
const mostRetypes = 8

// Retyped is a column with committed values that a batch has given another type.
type Retyped struct {
	// Index is the column's place in the root.
	Index int
	// Opaque is set if the old values mean nothing in the new type, even where they would fit it. They are all rescued.
	Opaque bool
}

// RetypeCheck is the question whether a committed column can change its type.
type RetypeCheck struct {
	// Columns has only that column.
	Columns *schema.Field
	// Fits is set if no value may be rescued, as in a key. It reports whether a row of Columns can be converted.
	Fits func(r []byte) bool
}

// MisfitKey is the answer to a RetypeCheck for which Fits did not hold.
const MisfitKey = "is in the key or the ordering, and has values that the new type does not hold"

// followTypes looks at each column whose declared type is not the last that it had. So a type that a user has given a
// column stays until the database's changes.
func (b *Builder) followTypes(types map[string]schema.Pin) error {
	keys := declaredKeys(types)
	b.followed = types
	b.declaresColumns = len(keys) > 0
	last := b.source
	b.source.Columns = maps.Clone(last.Columns)
	b.source.Unfollowed = map[string]string{}
	for _, key := range keys {
		c := b.root.find(key)
		if c == nil {
			continue
		}
		declared, _ := findDeclared(types, key)
		was, known := last.Columns[key]
		isNews := was != declared.String() || last.Unfollowed[key] != ""
		if !isNews || b.typeIsChosen(c, known) {
			continue
		}
		obstacle, err := b.followType(c, declared, known && was == "")
		if err != nil {
			return err
		}
		if obstacle != "" {
			b.source.Unfollowed[key] = explainUnfollowed(c, declared.String(), obstacle)
		}
		if known {
			b.source.Columns[key] = declared.String()
		}
	}
	b.noteUnfollowedStructs(types)
	b.keepColumnChanges()
	return nil
}

func explainUnfollowed(c *Column, declared, obstacle string) string {
	return fmt.Sprintf("the column %.100q stays %s though the database has made it %s, since it %s; "+
		"a value that does not fit is rescued, or in a key rejected; to have the new type, fill a new table",
		c.Name, c.TypeName(), declared, obstacle)
}

// noteUnfollowedStructs finds the columns of single values that have become structs, such as a geometry. Only the fields
// of a struct have declared types.
func (b *Builder) noteUnfollowedStructs(types map[string]schema.Pin) {
	for name := range types {
		key, _, _ := strings.Cut(name, ".")
		if _, isSingle := types[key]; isSingle {
			continue
		}
		if c := b.root.find(key); c != nil && c.Kind.IsPrimitive() && !b.typeIsChosen(c, true) {
			b.source.Unfollowed[key] = explainUnfollowed(c, "a struct", "cannot become one")
		}
	}
}

// typeIsChosen reports whether a user has chosen a column's type. known says that its declared type is on record.
func (b *Builder) typeIsChosen(c *Column, known bool) bool {
	_, pinned := b.options.Pins[strings.ToLower(c.path)]
	fromEngine := c.ID != 0 && b.options.FromEngine != nil && b.options.FromEngine(c.ID)
	return pinned || fromEngine || c.pin.JSON || !known && slices.Contains(b.options.RetypedByUser, c.ID)
}

// followType returns what keeps a column from its declared type, or "". The text is worded to follow "it".
// wasUndeclared says that the column's values so far came with no schema.
func (b *Builder) followType(c *Column, declared declaredColumn, wasUndeclared bool) (obstacle string, err error) {
	if declared.JSON || declared.Epoch {
		return "", nil
	}
	leaf := c
	if c.Kind == schema.List && declared.list || c.Kind == schema.Map && declared.Map {
		leaf = c.Element()
	}
	sameForm := leaf != c || !declared.list && !declared.Map
	if sameForm && leaf.Kind.IsPrimitive() {
		if holds(leaf.Type, declared.Type) {
			if declared.Type.Scale < leaf.Scale {
				b.warn("type "+c.key, fmt.Sprintf("the database has made the column %.100q %s, and may have rounded its values; "+
					"it stays %s, with the earlier values as they were; for the rounded ones, %s",
					c.Name, declared, c.TypeName(), snapshotAgain))
			}
			return "", nil
		}
		if promotes(leaf.Type, declared.Type) {
			b.setType(leaf, declared.Type)
			return "", nil
		}
	}

	// With no schema, a decimal came as base64. Some of that looks like a number.
	wasEncoded := wasUndeclared && leaf.Kind == schema.String && declared.Type.Kind == schema.Decimal
	changesBytes := leaf.Kind == schema.Binary || declared.Type.Kind == schema.Binary && !wasUndeclared
	retyped := Retyped{Index: c.index, Opaque: wasEncoded || changesBytes}
	to := declared.field(c.Field)
	obstacle, err = b.checkRetype(c, to, retyped.Opaque)
	if obstacle != "" || err != nil {
		return obstacle, err
	}
	if !sameForm || !convertsAsDatabase(leaf.Type, declared.Type) {
		b.warn("type "+c.key, fmt.Sprintf("the column %.100q changed from %s to %s; lakemill converted its earlier values, and "+
			"rescued those that did not fit; for the database's own, %s", c.Name, c.TypeName(), declared, snapshotAgain))
	}
	b.replaceType(c, to, retyped)
	return "", nil
}

// holds reports whether each value of one type is a value of a column's.
func holds(column, declared schema.Type) bool {
	if column.Kind == schema.Decimal && declared.Kind == schema.Decimal {
		return column.Scale >= declared.Scale && column.Precision-column.Scale >= declared.Precision-declared.Scale
	}
	return column == declared || promotes(declared, column)
}

// promotes reports whether Iceberg lets a column change its type and keep its id.
func promotes(from, to schema.Type) bool {
	return from.Kind == schema.Int && to.Kind == schema.Long ||
		from.Kind == schema.Float && to.Kind == schema.Double ||
		from.Kind == schema.Decimal && to.Kind == schema.Decimal && from.Scale == to.Scale && from.Precision < to.Precision
}

// convertsAsDatabase reports whether a database would convert each value to the same result.
func convertsAsDatabase(from, to schema.Type) bool {
	switch from.Kind {
	case schema.Int, schema.Long:
		return to.Kind == schema.String || to.Kind == schema.Decimal
	case schema.Decimal:
		return to.Kind == schema.String || to.Kind == schema.Decimal && to.Scale >= from.Scale
	}
	return from.Kind == schema.Date && to.Kind == schema.Timestamp
}

// setType changes a type for one that rows hold in the same way.
func (s *columns) setType(c *Column, t schema.Type) {
	was := c.Type
	changed := s.changed
	s.undo = append(s.undo, func() {
		c.Type = was
		s.changed = changed
	})
	c.Type = t
	s.changed = true
}

// field returns a field of the declared type, with no ids, to take the place of another.
func (d declaredColumn) field(old *schema.Field) *schema.Field {
	f := &schema.Field{Name: old.Name, Doc: old.Doc, Type: d.Type}
	switch {
	case d.list:
		f.Type = schema.Type{Kind: schema.List}
		f.Children = []*schema.Field{{Name: "element", Type: d.Type}}
	case d.Map:
		f.Type = schema.Type{Kind: schema.Map}
		f.Children = []*schema.Field{{Name: "key", Required: true, Type: schema.Type{Kind: schema.String}}, {Name: "value", Type: d.Type}}
	}
	return f
}

// checkRetype returns what keeps a column's values from being converted, or "".
func (b *Builder) checkRetype(c *Column, to *schema.Field, opaque bool) (obstacle string, err error) {
	if c.retypes >= mostRetypes && to.Kind != schema.String {
		return "has changed its type too often", nil
	}
	isIn := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return LeadsTo(c.path, name) })
	}
	if isIn(b.options.Key) && (isFloat(to) || !to.Kind.IsPrimitive()) {
		return "is in the key, which cannot be of that type", nil
	}
	mustFit := isIn(b.options.Key) || isIn(b.options.Ordering)
	if mustFit {
		fits := fitsAs(b.root.Field, c.index, to, opaque)
		for r := range b.batch.Rows.All() {
			if !fits(r) {
				return MisfitKey, nil
			}
		}
	}

	sealed := b.batch.Schema.Children
	if c.index >= len(sealed) {
		return "", nil
	}
	if b.options.CanRetype == nil {
		return "has committed values", nil
	}
	check := RetypeCheck{Columns: schema.Empty()}
	check.Columns.Children = sealed[c.index : c.index+1]
	if mustFit {
		check.Fits = fitsAs(check.Columns, 0, to, opaque)
	}
	return b.options.CanRetype(check)
}

// fitsAs returns a test of whether a row's value for the column with an index can be converted.
func fitsAs(root *schema.Field, index int, to *schema.Field, opaque bool) func(r []byte) bool {
	after := root.Clone()
	after.Children[index] = to
	retyper := newConverter(root, after, Retyped{Index: index, Opaque: opaque})
	return func(r []byte) bool {
		at := row.Seek(root, r, retyper.old)
		return at < 0 || retyper.convertValue(r, at) != nil
	}
}

// replaceType gives a column another field, and converts the rows of the open batch.
func (b *Builder) replaceType(c *Column, to *schema.Field, retyped Retyped) {
	b.rescuedColumn()
	before := b.root.Clone()
	b.replaceField(c, to)

	retyper := newConverter(before, b.root.Field, retyped)
	converted := new(row.Buffer)
	for r := range b.batch.Rows.All() {
		converted.Append(retyper.Convert(r))
	}
	if b.pending.unconverted == nil {
		b.pending.unconverted = b.batch.Rows
		b.pending.widenedUnconverted = len(b.pending.widened)
	}
	b.batch.Rows = converted
	b.batch.Rescued += retyper.Rescued
	b.spent += int64(converted.Size() / rowBytesPerWork)
	b.lists = listCells{}
	b.keyPaths = nil

	earlier := b.batch.Retyped
	b.undo = append(b.undo, func() { b.batch.Retyped = earlier })
	isListed := slices.ContainsFunc(earlier, func(r Retyped) bool { return r.Index == c.index })
	if c.index < len(b.batch.Schema.Children) && !isListed {
		b.batch.Retyped = append(slices.Clone(earlier), retyped)
	}
}

// replaceField gives a column of the root the type and the children of another field, and takes away its id.
func (s *columns) replaceField(c *Column, to *schema.Field) {
	oldColumn := *c
	oldField := *c.Field
	oldNames := maps.Clone(s.fullNames)
	oldLeaves := s.root.leavesBelow
	old := *s
	s.undo = append(s.undo, func() {
		*c = oldColumn
		*c.Field = oldField
		s.fullNames = oldNames
		s.root.leavesBelow = oldLeaves
		s.leaves = old.leaves
		s.nameBytes = old.nameBytes
		s.widestList = old.widestList
		s.changed = old.changed
	})

	leaves := c.leavesBelow
	if c.Kind.IsPrimitive() {
		leaves = 1
	}
	s.countLeaf(c, -leaves)
	c.visitBelow(func(inner *Column) {
		delete(s.fullNames, inner.fullName)
		s.nameBytes -= len(inner.fullName)
	})

	*c.Field = *to.Clone()
	c.children = nil
	c.byKey = nil
	c.byFoldedKey = nil
	c.first = nil
	c.leavesBelow = 0
	c.required = 0
	c.retypes++
	if c.Kind.IsPrimitive() {
		s.countLeaf(c, 1)
	}
	for _, child := range c.Children {
		s.link(c, child, child.Name).final = true
	}
	s.changed = true
}

// newConverter returns the converter between two schemas that differ in the type of one column. Convert needs them to
// have _rescued.
func newConverter(from, to *schema.Field, retyped Retyped) *Retyper {
	index := retyped.Index
	r := &Retyper{From: from, To: to, old: schema.Path{from.Children[index]}, new: schema.Path{to.Children[index]}}
	r.rescuedFrom = from.Find(schema.RescuedColumn)
	r.rescuedTo = to.Find(schema.RescuedColumn)

	only := schema.Empty()
	only.Children = []*schema.Field{to.Children[index]}
	r.builder, _ = New(only, 0, Options{}) // only a pin can fail it
	r.builder.root.visitBelow(func(c *Column) { c.final = true })
	r.target = r.builder.root.children[0]
	r.opaque = retyped.Opaque
	r.adapts = true
	return r
}

// Conversion turns a table's committed rows into those of a batch's schema.
type Conversion struct {
	// From is the schema to read the rows with.
	From  *schema.Field
	steps []*Retyper
}

// NewConversion is for a batch with Retyped. before is the schema that the batch grew from.
func NewConversion(before *schema.Field, batch *Batch) *Conversion {
	c := &Conversion{From: batch.Schema}
	for _, retyped := range batch.Retyped {
		to := c.From
		c.From = to.Clone()
		c.From.Children[retyped.Index] = before.Children[retyped.Index]
		c.steps = slices.Insert(c.steps, 0, newConverter(c.From, to, retyped))
	}
	return c
}

// Convert returns a row that is valid until the next call.
func (c *Conversion) Convert(r []byte) []byte {
	for _, step := range c.steps {
		r = step.Convert(r)
	}
	return r
}

// Rescued counts the values that did not fit.
func (c *Conversion) Rescued() (count int64) {
	for _, step := range c.steps {
		count += step.Rescued
	}
	return count
}

// isOtherTime reports whether an event declares a date or a timestamp for a column of another kind. An event from before
// the column changed its type does so, and its value is converted as the stored ones were.
func isOtherTime(declared, column schema.Kind) bool {
	return declared != column && (declared == schema.Date || declared == schema.Timestamp || declared == schema.TimestampTz)
}

// adapt rewrites the JSON of a value for a column of another kind, where a database converts without loss what the rules
// for input do not: times, and MySQL's booleans, which are 0 and 1.
func adapt(text []byte, kind schema.Kind) []byte {
	switch {
	case kind == schema.Boolean && string(text) == "0":
		return []byte("false")
	case kind == schema.Boolean && string(text) == "1":
		return []byte("true")
	case (kind == schema.Int || kind == schema.Long) && string(text) == "false":
		return []byte("0")
	case (kind == schema.Int || kind == schema.Long) && string(text) == "true":
		return []byte("1")
	}
	content, isString := bytes.CutPrefix(text, []byte(`"`))
	if !isString || kind < schema.Date || kind > schema.TimestampTz {
		return text
	}
	content, _ = bytes.CutSuffix(content, []byte(`"`))
	return slices.Concat([]byte(`"`), adaptTimeText(content, kind), []byte(`"`))
}

const midnight = "T00:00:00"

// adaptTimeText rewrites a date or a time for a column of another kind. A date is taken at midnight, and a time with no
// zone in UTC. It also drops the Z that time.precision.mode=isostring puts after values that have no zone.
func adaptTimeText(text []byte, kind schema.Kind) []byte {
	text, inUTC := bytes.CutSuffix(text, []byte("Z"))
	if kind == schema.Date {
		text = bytes.TrimSuffix(text, []byte(midnight))
	}
	adapted := slices.Clone(text)
	const dateLength = len("2006-01-02")
	if len(text) == dateLength && (kind == schema.Timestamp || kind == schema.TimestampTz) {
		adapted = append(adapted, midnight...)
	}
	hasOffset := !inUTC && len(text) > dateLength && bytes.ContainsAny(text[dateLength:], "+-")
	if kind == schema.TimestampTz && !hasOffset {
		adapted = append(adapted, 'Z')
	}
	return adapted
}
