// Package segment is how postgres-source hands a table's rows and changes to table-writer.
//
// A segment is a Head and some lines. The head says where in the table's history the segment belongs, and the writer
// takes it only if it continues the table's pgmirror.State. It drops any other. postgres-source starts from that state,
// sees when a segment has not landed, and then reads on from the state again. So nothing rests on the bus, or on two
// replicas knowing of each other.
//
// A segment lands in one commit, also if it takes several messages.
package segment

import (
	"encoding/json"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// Kind says what a segment holds.
type Kind string

// The kinds.
const (
	// Copy has rows of a copy of the table. The copy's last segment makes its rows the table's, in place of all others.
	Copy Kind = "copy"
	// Changes has inserts, updates, deletes and truncates.
	Changes Kind = "changes"
	// Alter has no lines. It adds, renames, drops or widens columns, or only renews the marks. It changes no key but by name.
	Alter Kind = "alter"
)

// The limits of a segment. postgres-source keeps to them, and the writer has room for any segment that does.
const (
	// MostEvents and MostBytes bound its rows or changes, and their lines. One last line may pass MostBytes.
	MostEvents = 100_000
	MostBytes  = 8 << 20
	// LongestRow bounds the text of one row. Past it the longest values are left out: see AppendTooLarge.
	LongestRow = 32 << 20
)

// Segment is a Head with its lines.
type Segment struct {
	Head
	// Lines are described in lines.go.
	Lines []byte
}

// Head is all of a segment but its lines.
type Head struct {
	Kind Kind `json:"kind"`
	// Load is the number of the copy that the segment is a part of, or follows. A later copy has a higher one.
	Load int64 `json:"load"`
	// Shape is that of the lines. For an Alter it is the new one.
	Shape pgmirror.Shape `json:"shape"`
	// Events counts the rows or the changes.
	Events int64 `json:"events,omitempty"`
	// From is the position that the segment follows, and To that after it. A Copy has only To: the position of its snapshot.
	From pgmirror.Position `json:"from,omitzero"`
	To   pgmirror.Position `json:"to"`

	// Index numbers the segments of a Copy from 0, and Last is set on its last.
	Index int64 `json:"index,omitempty"`
	Last  bool  `json:"last,omitempty"`

	// Before is the shape that an Alter starts from.
	Before pgmirror.Shape `json:"before,omitzero"`
	// Defaults has, by number, the text of the value that an added column has in the earlier rows, unless that is null.
	Defaults map[int]string `json:"defaults,omitempty"`

	// Marks come with an Alter, and with the last segment of a Copy.
	Marks json.RawMessage `json:"marks,omitempty"`
}

// Check returns an error if no table could take the segment.
func (h *Head) Check() error {
	if err := h.Shape.Check(); err != nil || h.Kind != Alter {
		return err
	}
	return h.Before.CheckAlter(h.Shape)
}

// Continues reports whether a table in some state takes the segment. Of Changes it takes those after the state's position.
func (h *Head) Continues(state pgmirror.State) bool {
	if h.Kind == Copy {
		if h.Index == 0 {
			return h.Load > state.LastLoad()
		}
		return state.Staged != nil && state.Staged.Load == h.Load && state.Staged.Segments == h.Index
	}

	leavesNoHole := state.Staged == nil && state.Load == h.Load && !state.Position.Before(h.From)
	if h.Kind == Alter {
		// An Alter is no change, so one between two changes has the position of the first.
		return leavesNoHole && !h.To.Before(state.Position) && h.Before.Equal(state.Shape)
	}
	return leavesNoHole && state.Position.Before(h.To) && h.Shape.Equal(state.Shape)
}

// After returns the state of a table that has taken the segment.
func (h *Head) After(state pgmirror.State) pgmirror.State {
	switch {
	case h.Kind == Changes:
		state.Position = h.To
	case h.Kind == Alter || h.Last:
		state = pgmirror.State{Load: h.Load, Position: h.To, Shape: h.Shape, Marks: h.Marks}
	default:
		staged := pgmirror.Staged{Load: h.Load, Segments: h.Index + 1, Rows: h.Events}
		if h.Index > 0 {
			staged.Rows += state.Staged.Rows
		}
		state.Staged = &staged
	}
	return state
}

// HasLanded reports whether a table in some state has what the segment brings, or needs it no more.
func (h *Head) HasLanded(state pgmirror.State) bool {
	switch {
	case state.Load > h.Load:
		return true
	case h.Kind == Copy:
		isStaged := state.Staged != nil && state.Staged.Load == h.Load && state.Staged.Segments > h.Index
		return state.Load == h.Load || isStaged
	case state.Load < h.Load:
		return false
	case h.Kind == Alter && state.Position == h.To:
		return h.Shape.Equal(state.Shape)
	}
	return !state.Position.Before(h.To)
}
