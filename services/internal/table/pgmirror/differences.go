package pgmirror

// Differences are the reasons why a mirror may not have PostgreSQL's rows, though it has taken every change. A new copy ends them.
type Differences struct {
	// Rejected counts the rows and changes that the table could not take. One that fails a requirement is meant to be left out.
	Rejected int64 `json:"rejected,omitempty"`
	// Unavailable counts the values that an update left out as unchanged, and that no earlier row had.
	Unavailable int64 `json:"unavailable,omitempty"`
	// ColumnReturned is set once the table has got back a column that it was without, and that its earlier rows lack.
	ColumnReturned bool `json:"columnReturned,omitempty"`
	// Edited is set once an engine has changed the rows, which an outside catalog allows.
	Edited bool `json:"edited,omitempty"`

	// KeyHashing says how the key was hashed when the copy began. Rekeyed is set once a segment's was hashed in another way,
	// so that its changes have missed their rows.
	KeyHashing string `json:"keyHashing,omitempty"`
	Rekeyed    bool   `json:"rekeyed,omitempty"`
}

// With adds what one batch has found. Its KeyHashing is that of its own segments.
func (d Differences) With(found Differences) Differences {
	d.Rejected += found.Rejected
	d.Unavailable += found.Unavailable
	d.ColumnReturned = d.ColumnReturned || found.ColumnReturned
	d.Rekeyed = d.Rekeyed || found.KeyHashing != d.KeyHashing
	return d
}
