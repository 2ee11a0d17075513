package format

// VerbatimReader is a Reader that gets each body as its stream has it. Nothing is unpacked, no other format is known by
// its first bytes, and the header Lakemill-Types is not read.
type VerbatimReader interface {
	Reader
	// Verbatim only marks the type.
	Verbatim()
}
