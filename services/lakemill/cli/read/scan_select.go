package read

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

// selection is what --columns and --where make of a schema.
type selection struct {
	// where is nil if every row is wanted.
	where *predicate.Predicate
	// shown has the columns to print. read has those in the same order, and also the ones that where needs. Files are read
	// by field id, so the others are not decoded.
	shown, read *schema.Field
}

func (s *scanner) pick(root *schema.Field) (picked selection, err error) {
	var needed []schema.Path
	if s.where != "" {
		picked.where, err = predicate.Parse(s.where, root)
		if err != nil {
			return picked, command.Usagef("--where: %v", err)
		}
		needed = picked.where.Columns()
	}
	if len(s.columns) == 0 {
		picked.shown = root
		picked.read = root
		return picked, nil
	}

	var shown []schema.Path
	for _, name := range s.columns {
		path := root.Find(strings.TrimSpace(name))
		if path == nil {
			return picked, command.Usagef("there is no column %q; `lakemill describe` lists them", name)
		}
		shown = append(shown, path)
	}
	picked.shown = selectInOrder(root, shown)
	picked.read = selectInOrder(root, slices.Concat(shown, needed))
	return picked, nil
}

// selectInOrder gives a schema that has only some columns, with those at the top in the order of their paths.
func selectInOrder(root *schema.Field, paths []schema.Path) *schema.Field {
	selected := root.Select(paths...)
	place := func(f *schema.Field) int {
		return slices.IndexFunc(paths, func(p schema.Path) bool { return p[0].ID == f.ID })
	}
	slices.SortFunc(selected.Children, func(a, b *schema.Field) int { return place(a) - place(b) })
	return selected
}

// files leaves out the data files in which no row can match.
func (s selection) files(table *catalog.Table, all []catalog.File) []catalog.File {
	if s.where == nil {
		return all
	}
	return slices.DeleteFunc(all, func(f catalog.File) bool { return f.IsData() && !s.where.MayMatch(table.Metadata, f) })
}

// filter returns a function that takes rows of read, and calls each with those that match, as rows of shown.
func (s selection) filter(each func([]byte) error) func([]byte) error {
	if s.where == nil {
		return each
	}
	matcher := s.where.Matcher(s.read)
	projection := row.Project(s.read, s.shown)
	var shown []byte
	return func(r []byte) error {
		matches, err := matcher.Matches(r)
		if err != nil || !matches {
			return err
		}
		shown = projection.Append(shown[:0], r)
		return each(shown)
	}
}
