// Package pgmirror is what a table that mirrors one of PostgreSQL's knows of it. That is a part of the table's state, so
// it commits together with the rows.
package pgmirror

import "encoding/json"

// State says which rows of PostgreSQL a table has. Its zero value is that of a table that is no mirror.
type State struct {
	// Load is the number of the copy that the table's rows began with. It is 0 until the first has ended.
	Load int64 `json:"load,omitempty"`
	// Position is how far the changes since that copy have come.
	Position Position `json:"position,omitzero"`
	Shape    Shape    `json:"shape,omitzero"`
	// Marks are postgres-source's notes on the table, by which it tells the changes that are in no log. Nobody else reads them.
	Marks json.RawMessage `json:"marks,omitempty"`
	// Staged is set while a newer copy is on its way in. Readers see nothing of that until it has ended.
	Staged *Staged `json:"staged,omitempty"`
}

// Staged is a copy of which the table has some segments.
type Staged struct {
	Load int64 `json:"load"`
	// Segments counts those that the table has, and Rows the rows in them.
	Segments int64 `json:"segments"`
	Rows     int64 `json:"rows"`
}

// IsMirror reports whether the table has taken anything from PostgreSQL.
func (s State) IsMirror() bool { return s.LastLoad() > 0 }

// LastLoad is the number of the newest copy that the table has begun to take.
func (s State) LastLoad() int64 {
	if s.Staged != nil {
		return s.Staged.Load
	}
	return s.Load
}

// Point is a moment of a mirror: a position in the changes that follow one copy.
type Point struct {
	Load     int64    `json:"load"`
	Position Position `json:"position"`
}

// Reaches reports whether the rows that readers see are those of a point, or later ones.
func (s State) Reaches(p Point) bool {
	return s.Load > p.Load || s.Load == p.Load && !s.Position.Before(p.Position)
}

// SameAs reports whether two states stand at the same point of the same copy and changes. It leaves out the marks.
func (s State) SameAs(other State) bool {
	sameStaged := s.Staged == other.Staged || s.Staged != nil && other.Staged != nil && *s.Staged == *other.Staged
	return sameStaged && s.Load == other.Load && s.Position == other.Position && s.Shape.Equal(other.Shape)
}
