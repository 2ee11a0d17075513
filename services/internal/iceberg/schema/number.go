package schema

// FieldNumber says which field of a Protobuf message fills a column.
type FieldNumber struct {
	// Message is the full name of the type that has the field.
	Message string `json:"message"`
	Number  int    `json:"number"`
	// Holds is the sort of values that the field has. A field that keeps it may still grow from 32 bits to 64.
	Holds string `json:"holds,omitempty"`
	// Name is what the column was last named after, and Version is that of the newest schema which has had the field.
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"`
}

// IsSameField reports whether two schemas mean one field. A number that has both another name and another sort of values
// was given to a new field.
func (n FieldNumber) IsSameField(other FieldNumber) bool {
	return n.Message == other.Message && n.Number == other.Number && (n.Name == other.Name || n.Holds == other.Holds)
}
