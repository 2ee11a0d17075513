package format

import "github.com/lakemill/lakemill/services/internal/ingest/rowbuild"

// Shortcut lets a format write finished rows, for a message whose events no envelope or transform would change.
// No format needs it. One that uses it must make exactly the rows that Sink.Event would have, and must leave to
// Sink.Event every event that would change a column or have a value rescued, and each whose row Rows.HasKeys refuses.
type Shortcut struct {
	// Rows has the columns to read, and takes the rows.
	Rows *rowbuild.Builder
	// Added are the fields that every row of the message gets, encoded as in a row and in the order of their
	// columns. They are valid until the next call of the sink.
	Added []byte
	// Mark, unless it is empty, is a key of the event itself that the envelope reads and that is no column. With
	// false or null it is left out of the row. With any other value the event must go through Sink.Event.
	Mark string
	// HasTypes is set if the message declares column types.
	HasTypes bool
}

// ParallelReader is a Reader that can work on several cores.
type ParallelReader interface {
	Reader
	// ReadParallel makes what rows it can of the bodies, and changes no column.
	ReadParallel(bodies [][]byte, cores int, shortcut Shortcut) *Rows
}

// Rows were made of some messages before their turn.
type Rows struct {
	// ByMessage has each message's rows as rowbuild.Builder.AddRows takes them, or nil if the message needs Read.
	ByMessage [][]byte
	// Version is that of the columns. The rows are right for as long as it is the row builder's.
	Version uint64
	// Release lets others use the memory of ByMessage.
	Release func()
}
