package schema

// FieldNumber says which field of a Protobuf message fills a column.
type FieldNumber struct {
	// Message is the full name of the type that has the field.
	Message string `json:"message"`
	Number  int    `json:"number"`
	// Name is what the column was last named after, and Version is that of the newest schema which has had the field.
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"`
}
