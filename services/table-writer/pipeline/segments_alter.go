package pipeline

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// alteration is what an ALTER TABLE does to the stored rows.
type alteration struct {
	// defaults is a row with the values that each of them gets, or nil.
	defaults []byte
}

// alter makes the change of an alter rewrite the files whose rows it changes: all of them for a default, and those with
// rescued values for a column that is renamed or dropped, since _rescued goes by names.
func (r *rewriter) alter(ctx context.Context, head *catalog.Table, b *batch) error {
	change := &b.change
	altered := newAlteredRows(b.segments, change.Columns)
	if altered.defaults == nil && (altered.rescued == nil || len(altered.renames) == 0) {
		return nil
	}
	if err := commit.CheckColumns(head, change); err != nil {
		return err
	}
	live, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	// A compaction that commits meanwhile would bring rows that were not altered.
	change.Alone = true
	inputs := slices.DeleteFunc(slices.Clone(live), func(file catalog.File) bool { return file.IsData() && !altered.mayChange(file) })
	change.Remove = removedWith(inputs, len(inputs) == len(live))
	if len(change.Remove) == 0 {
		return nil
	}

	change.Operation = commit.Overwrite
	if shape := b.segments.to.Shape; len(shape.Key) > 0 {
		change.Keyed = &commit.Keyed{Key: keyIDs(change.Columns, shape), Rows: commit.Rows(head.Current())}
	}
	job := rewrite.Job{
		Store: r.store, Table: head, Write: change.Write,
		Columns: change.Columns, From: change.Columns, Convert: altered.convert, Spec: change.Spec,
		Format: r.settings.LandingFormat, TargetSize: r.settings.Maintenance.TargetSize, Scratch: r.scratch,
	}
	change.Add, err = job.Run(ctx, inputs)
	return err
}

// removedWith returns the paths of the data files among a rewrite's inputs, and of the delete files that only they need.
func removedWith(inputs []catalog.File, isWholeTable bool) (paths []string) {
	deletesOf := deletion.ByTarget(inputs)
	for _, file := range inputs {
		if !isWholeTable && !file.IsData() {
			continue
		}
		paths = append(paths, file.FilePath())
		if !isWholeTable {
			for _, deletes := range deletesOf[file.FilePath()] {
				paths = append(paths, deletes.FilePath())
			}
		}
	}
	return paths
}

// alteredRows turns stored rows into those after an alter. Both have the new columns.
type alteredRows struct {
	columns  *schema.Field
	defaults []byte
	// rescued is the column _rescued, or nil.
	rescued schema.Path
	// renames has the new name of each column that loses its own, and "" for one that is dropped.
	renames map[string]string
	joined  []byte
}

func newAlteredRows(s *segments, columns *schema.Field) *alteredRows {
	a := &alteredRows{columns: columns, defaults: s.defaults, rescued: columns.Find(schema.RescuedColumn), renames: map[string]string{}}
	for _, was := range s.from.Shape.Columns {
		if now, _ := s.to.Shape.Column(was.Number); now.Name != was.Name {
			a.renames[was.Name] = now.Name
		}
	}
	return a
}

// mayChange is false if a data file's statistics show that it has no row to alter.
func (a *alteredRows) mayChange(file catalog.File) bool {
	if a.defaults != nil {
		return true
	}
	nulls, counted := file.NullValueCounts()[a.rescued.Last().ID]
	if !counted {
		return commit.WriteOf(file.FilePath()) == "" // lakemill counts every column that a file has
	}
	return nulls < file.Count()
}

// convert returns a row that is valid until the next call.
func (a *alteredRows) convert(stored []byte) []byte {
	altered := stored
	if a.defaults != nil {
		a.joined = row.Join(a.joined[:0], a.columns, stored, a.defaults)
		altered = a.joined
	}
	earlier := a.rescuedIn(stored)
	if earlier == nil {
		return altered
	}
	values := map[string]json.RawMessage{}
	for name, value := range earlier {
		if now, isRenamed := a.renames[name]; !isRenamed {
			values[name] = value
		} else if now != "" {
			values[now] = value
		}
	}
	maps.Copy(values, a.rescuedIn(a.defaults))
	altered, _ = row.Replace(nil, a.columns, altered, 0, a.rescued, rescuedValue(values))
	return altered
}

// rescuedIn returns the values in a row's _rescued, or nil. The row may be nil.
func (a *alteredRows) rescuedIn(r []byte) (values map[string]json.RawMessage) {
	if r == nil || a.rescued == nil {
		return nil
	}
	at := row.Seek(a.columns, r, a.rescued)
	if at < 0 {
		return nil
	}
	text, _ := row.Bytes(r, at)
	if json.Unmarshal(text, &values) != nil {
		return nil // an engine has written it, and it stays as it is
	}
	return values
}

// rescuedValue returns the _rescued of a row with some values, which is nil for none.
func rescuedValue(values map[string]json.RawMessage) []byte {
	if len(values) == 0 {
		return nil
	}
	text := []byte{'{'}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text = row.AppendQuoted(text, []byte(name))
		text = append(text, ':')
		text = append(text, values[name]...)
		text = append(text, ',')
	}
	text[len(text)-1] = '}'
	return row.AppendBytes(nil, text)
}
