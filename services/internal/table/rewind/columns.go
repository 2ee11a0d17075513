package rewind

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// restoredColumns returns the target's columns with their own field ids. A later column stays, as an optional one, if a
// partition spec, a sort order or a branch needs it: engines refuse a table in which one of those names no column.
func (p *Plan) restoredColumns(then *schema.Field) (*schema.Field, error) {
	restored := then.Clone()
	return restored, p.keepNeeded(restored, p.Head.Columns())
}

// keepNeeded adds the needed fields of today's struct to the restored one.
func (p *Plan) keepNeeded(restored, now *schema.Field) error {
	for _, field := range now.Children {
		at := slices.IndexFunc(restored.Children, func(f *schema.Field) bool { return f.ID == field.ID })
		if at >= 0 {
			if err := p.keepNeeded(restored.Children[at], field); err != nil {
				return err
			}
			continue
		}
		need := commit.CanReplace(p.Head.Metadata, field)
		if need == nil {
			continue
		}
		hasNamesake := slices.ContainsFunc(restored.Children, func(f *schema.Field) bool { return strings.EqualFold(f.Name, field.Name) })
		if hasNamesake {
			return p.Refusal("choose a snapshot from after that change", "%s has changed its type since then, and %v", field.Name, need)
		}
		kept := field.Clone()
		kept.Required = false
		restored.Children = append(restored.Children, kept)
	}
	return nil
}

// enginesColumns returns the names of the columns that an engine has added, dropped or changed since the target, whose
// columns were then. Such a change makes no snapshot.
func (p *Plan) enginesColumns(then *schema.Field) (names []string, err error) {
	now := p.Head.Columns()
	declared := commit.Declared(p.Head.Metadata)
	for path := range now.All() {
		field := path.Last()
		earlier := then.FindID(field.ID)
		if earlier == nil {
			if declared(field.ID) && p.Columns.FindID(field.ID) == nil {
				names = append(names, path.Name())
			}
			continue
		}
		was := earlier.Last()
		_, renamedByEvents := p.State.Numbers[field.ID]
		if was.Type != field.Type || was.Required != field.Required || was.Name != field.Name && !renamedByEvents {
			names = append(names, path.Name())
		}
	}

	// A target that is undone itself has columns that a rewind took away, and no engine.
	if p.State.Undone.Has(p.Target.Sequence) {
		return names, nil
	}
	former, err := commit.FormerIDs(p.Head.Metadata)
	for path := range then.All() {
		isReplaced := func(f commit.FormerID) bool {
			return slices.ContainsFunc(path, func(part *schema.Field) bool { return part.ID == f.ID })
		}
		if now.FindID(path.Last().ID) == nil && !slices.ContainsFunc(former, isReplaced) {
			names = append(names, path.Name())
		}
	}
	return slices.Compact(names), err
}
