package decode

import (
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// A table with masks stores a rejected Protobuf event as JSON, which has only names. So the reject's form also has the
// fields' numbers, and with those a replay finds the columns that a newer schema has renamed.

// withFields adds the numbers of a rejected row's fields to its form, if they have any.
func (s *sink) withFields(formText string, row tape.Value) string {
	fields := s.form.Fields
	if _, isProtobuf := s.types.Pins[rowbuild.UnknownKey]; isProtobuf && s.typesFromBody {
		fields = s.rows.FieldsOf(row)
	}
	if len(fields) == 0 {
		return formText
	}
	f, err := parseForm(formText)
	if err != nil || f.Bundled {
		return formText
	}
	f.Fields = fields
	return f.String()
}

// takeNumbered takes a stored row whose form has Fields.
func (s *sink) takeNumbered(row tape.Value) error {
	if renames := s.rows.RenamesOf(s.form.Fields); len(renames) > 0 {
		row = renames.AppendRenamed(row)
		s.form = s.form.renamed(renames)
	}
	if err := s.takeEvent(&incoming{bundle: bundle{event: row}}); err != nil {
		return err
	}
	s.rows.NumberColumnsOf(s.form.Fields)
	return nil
}

// renamed returns the form of a row whose keys were renamed.
func (f form) renamed(renames rowbuild.Renames) *form {
	f.Fields = withRenamedKeys(f.Fields, renames)
	f.Types = withRenamedKeys(f.Types, renames)
	if f.History != nil {
		history := *f.History
		history.Hashed = renamedPaths(history.Hashed, "", renames)
		history.Dropped = renamedPaths(history.Dropped, "", renames)
		history.Lost = renamedPaths(history.Lost, "event.", renames)
		f.History = &history
	}
	return &f
}

func withRenamedKeys[T any](byPath map[string]T, renames rowbuild.Renames) map[string]T {
	renamed := make(map[string]T, len(byPath))
	// A path that stays gives way to one that is renamed to it.
	for _, moves := range []bool{false, true} {
		for path, value := range byPath {
			if now := renames.Path(path); (now != path) == moves {
				renamed[now] = value
			}
		}
	}
	return renamed
}

// renamedPaths renames the paths that lead into the row after a prefix.
func renamedPaths(paths []transform.Path, prefix string, renames rowbuild.Renames) (renamed []transform.Path) {
	for _, path := range paths {
		if inRow, ok := strings.CutPrefix(string(path), prefix); ok {
			path = transform.Path(prefix + renames.Path(inRow))
		}
		renamed = append(renamed, path)
	}
	return renamed
}
