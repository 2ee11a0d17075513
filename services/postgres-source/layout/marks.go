package layout

import (
	"bytes"
	"encoding/json"
)

// Marks is the layout as a mirror's state holds it.
func (t Table) Marks() json.RawMessage {
	marks, _ := json.Marshal(t) // it has only numbers and text
	return marks
}

// FromMarks undoes Marks.
func FromMarks(marks json.RawMessage) (Table, error) {
	var t Table
	err := json.Unmarshal(marks, &t)
	return t, err
}

// Equal reports whether two layouts have the same marks.
func (t Table) Equal(other Table) bool { return bytes.Equal(t.Marks(), other.Marks()) }
