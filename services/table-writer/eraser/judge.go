package eraser

import (
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/erasure"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// verdict is what a judge says of one row.
type verdict struct {
	matches bool
	// undecided is set if a column of the condition has a value of another type, so that nobody can tell.
	undecided bool
	// key is nil unless the table is keyed, and the row has its key. It is valid until the next verdict.
	key []byte
}

// judge holds rows of one shape against the condition. Only one goroutine may use it.
//
// A value counts wherever the row has it: in its column, in _rescued, or under an id that its column had before.
type judge struct {
	*target
	// from is the schema of the rows that judge takes. It is the target's columns, unless there are conversions.
	from        *schema.Field
	conversions []conversion
	matcher     *predicate.Matcher
	// seesKey and seesCondition say whether the rows have all columns of the key, and of the condition.
	seesKey, seesCondition bool
	// splitter finds a row's scope. If the rows lack its columns, they all have fileScope.
	splitter  *partition.Splitter
	fileScope string
	// fitters are made when they are first needed, by the column's id.
	fitters map[int]*rowbuild.Fitter

	text, keyBuffer []byte
}

// conversion takes a value from a column as it was to the column as it is.
type conversion struct{ from, to schema.Path }

// judgeOfRows is for whole rows of the target's columns.
func (t *target) judgeOfRows() (*judge, error) {
	return t.newJudge(func(schema.Path) bool { return true })
}

// judgeOfKeys is for rows of the target's columns that stand for others, and have only the columns of a schema.
func (t *target) judgeOfKeys(columns *schema.Field) (*judge, error) {
	return t.newJudge(func(column schema.Path) bool { return column.Sortable() && columns.FindID(column.Last().ID) != nil })
}

// judgeOfTombstones is for the rows of a tombstone file, whose columns may have changed their types since.
func (t *target) judgeOfTombstones(file tombstones.Stored) (*judge, error) {
	j, err := t.newJudge(func(column schema.Path) bool {
		return file.IsLastRow || column.Sortable() && t.findWritten(file.Columns, column) != nil
	})
	if err != nil {
		return nil, err
	}
	j.from = file.Columns
	j.convertFrom(file.Columns, t.columns, nil)
	return j, nil
}

func (t *target) newJudge(has func(schema.Path) bool) (j *judge, err error) {
	lacks := func(column schema.Path) bool { return !has(column) }
	j = &judge{target: t, from: t.columns, matcher: t.condition.PartialMatcher(t.columns, has), fitters: map[int]*rowbuild.Fitter{}}
	j.seesCondition = !slices.ContainsFunc(t.read, lacks)
	j.seesKey = t.isKeyed() && !slices.ContainsFunc(t.key, lacks)
	if !slices.ContainsFunc(t.scope.Fields, func(field partition.Field) bool { return lacks(t.columns.FindID(field.SourceID)) }) {
		j.splitter, err = partition.NewSplitter(t.scope, t.columns)
	}
	return j, err
}

// judgeOfFile is for the rows of a data file or an equality delete file.
func (t *target) judgeOfFile(file erasure.Stored) (*judge, error) {
	if !file.IsData() {
		j, err := t.judgeOfKeys(file.Columns)
		if err == nil && int(file.SpecID()) == t.scope.ID {
			j.fileScope = t.scope.Key(file.Partition())
		}
		return j, err
	}

	j, err := t.judgeOfRows()
	if err == nil && t.hasFormerIDs(file.Columns) {
		j.convertFrom(file.Columns, t.columns, nil)
		var paths []schema.Path
		for _, c := range j.conversions {
			paths = append(paths, c.from)
		}
		j.from = optional(file.Columns.Select(paths...))
		for i, c := range j.conversions {
			j.conversions[i].from = j.from.FindID(c.from.Last().ID)
		}
	}
	return j, err
}

// convertFrom adds a conversion for each column below parent that a file's schema has under any id. above leads to parent.
func (j *judge) convertFrom(written, parent *schema.Field, above schema.Path) {
	for _, column := range parent.Children {
		to := slices.Concat(above, schema.Path{column})
		from := j.findWritten(written, to)
		switch {
		case from == nil:
		case from.Last().Kind == schema.Struct && column.Kind == schema.Struct:
			j.convertFrom(written, column, to)
		default:
			j.conversions = append(j.conversions, conversion{from, to})
		}
	}
}

// hasFormerIDs reports whether a file's schema has one of the target's columns under another id.
func (t *target) hasFormerIDs(written *schema.Field) bool {
	for column := range t.columns.All() {
		if from := t.findWritten(written, column); from != nil && from.Last().ID != column.Last().ID {
			return true
		}
	}
	return false
}

// findWritten returns where a file's schema has a column, or nil. A column gets a new id with a change of type, and when
// it comes again after a rewind or after an engine has dropped it. Only its name tells of the latter.
func (t *target) findWritten(written *schema.Field, column schema.Path) schema.Path {
	id := column.Last().ID
	if from := written.FindID(id); from != nil {
		return from
	}
	for _, f := range t.former {
		if from := written.FindID(f.ID); from != nil && f.Column.Last().ID == id {
			return from
		}
	}
	from := written.Find(column.Name())
	// A column that the table still has was renamed, and is another.
	if from == nil || from.Repeated() != column.Repeated() || t.table.Columns().FindID(from.Last().ID) != nil {
		return nil
	}
	return from
}

// judge takes a row of j.from.
func (j *judge) judge(r []byte) (v verdict, err error) {
	if j.from != j.columns {
		r, err = j.convert(r)
	}
	if err == nil {
		r, v.undecided, err = j.restore(r)
	}
	if err != nil {
		return verdict{}, err
	}
	v.matches, err = j.matcher.Matches(r)
	if err != nil {
		return verdict{}, fault.New(fault.Permanent, err, "")
	}
	v.key = j.keyOf(r)
	return v, nil
}

// convert makes a row of the target's columns from one of j.from. Like a change of type, it rescues what does not fit.
func (j *judge) convert(old []byte) ([]byte, error) {
	r := []byte{row.End}
	var misfits []conversion
	for _, c := range j.conversions {
		value := row.Value(j.from, old, c.from)
		if value == nil {
			continue
		}
		if c.from.Last().Type != c.to.Last().Type || !c.to.Last().Kind.IsPrimitive() {
			fitter, err := j.fitterOf(c.to)
			if err != nil {
				return nil, err
			}
			j.text, _ = row.AppendJSON(j.text[:0], c.from.Last(), value, 0)
			value = fitter.FitFormer(j.text)
		}
		if value == nil {
			misfits = append(misfits, c)
		}
		r, _ = row.Replace(nil, j.columns, r, 0, c.to, value)
	}
	if len(misfits) == 0 || j.rescued == nil {
		return r, nil
	}

	rescued := j.rescuedOf(r)
	for _, c := range misfits {
		j.text, _ = row.AppendJSON(j.text[:0], c.from.Last(), row.Value(j.from, old, c.from), 0)
		rescued = rowbuild.WithRescued(rescued, c.to, j.text)
	}
	r, _ = row.Replace(nil, j.columns, r, 0, j.rescued, row.AppendBytes(nil, rescued))
	return r, nil
}

// rescuedOf returns the JSON in the _rescued of a row of the target's columns, or nil.
func (j *judge) rescuedOf(r []byte) []byte {
	if j.rescued == nil {
		return nil
	}
	at := row.Seek(j.columns, r, j.rescued)
	if at < 0 {
		return nil
	}
	text, _ := row.Bytes(r, at)
	return text
}

// restore gives each column of the condition that is null the value that _rescued has for it. It reports whether one
// does not fit.
func (j *judge) restore(r []byte) (restored []byte, misfits bool, err error) {
	rescued := j.rescuedOf(r)
	for i := 0; rescued != nil && i < len(j.read); i++ {
		column := j.read[i]
		text := rowbuild.RescuedValue(rescued, column)
		if text == nil || row.Seek(j.columns, r, column) >= 0 {
			continue
		}
		fitter, err := j.fitterOf(column)
		if err != nil {
			return nil, false, err
		}
		value := fitter.Fit(text)
		misfits = misfits || value == nil
		r, _ = row.Replace(nil, j.columns, r, 0, column, value)
	}
	return r, misfits, nil
}

func (j *judge) fitterOf(column schema.Path) (_ *rowbuild.Fitter, err error) {
	id := column.Last().ID
	if j.fitters[id] == nil {
		j.fitters[id], err = rowbuild.NewFitter(j.columns, column, j.pins)
	}
	return j.fitters[id], err
}

// keyOf encodes a row's key: the sort value of its first column as a value of a row, and then what tells it from all others.
func (j *judge) keyOf(r []byte) []byte {
	isNull := func(column schema.Path) bool { return row.Seek(j.columns, r, column) < 0 }
	if !j.seesKey || j.splitter == nil && j.fileScope == "" || slices.ContainsFunc(j.key, isNull) {
		return nil
	}
	first := j.key[0]
	j.text = row.AppendSortValue(j.text[:0], first.Last().Kind, row.Value(j.columns, r, first))
	key := row.AppendBytes(j.keyBuffer[:0], j.text)
	key = row.AppendSortKey(key, j.columns, j.key[1:], r)
	switch {
	case len(j.scope.Fields) == 0:
	case j.splitter == nil:
		key = append(key, j.fileScope...)
	default:
		j.splitter.Key(r)
		key = append(key, j.scope.Key(j.splitter.Values())...)
	}
	j.keyBuffer = key
	return key
}
