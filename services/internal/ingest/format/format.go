// Package format is the seam for the encodings of messages. A format splits a message's body into events, and
// hands each on as typed values on a tape. It knows nothing of what an event does, or of the table's columns.
//
// To add a format, make a folder here with a Reader, and give it a line in ingest/decode/registry.go.
// The folder avro is an example.
package format

import (
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// MaxBody bounds a message once it is decompressed. A format whose events can be far larger than their bytes must
// hold them to it too.
const MaxBody = 64 << 20

// ErrNoRoom is what Read returns for a message that needs more memory than Sink.Spare. The message then leaves no trace.
var ErrNoRoom = rowbuild.ErrNoRoom

// MaxTokens is the most tokens that a reader may put on a tape, which is copied as it grows.
func MaxTokens(sink Sink) int { return int(max(sink.Spare()/(3*tape.TokenBytes), 1)) }

// Reader reads one table's messages in one format, one after the other. It may keep buffers and caches, but its
// results must not depend on earlier messages, since it is replaced by a new Reader at any time between two.
type Reader interface {
	// Read gives the sink the events of a message, in order.
	//
	// What is wrong with the message is no error: it goes to Sink.Reject. Read returns an error of the sink as it
	// is. Any error but ErrNoRoom fails the table, and leaves the message on its stream.
	Read(m *message.Message, sink Sink) error
}

// Sink takes what a Reader finds in a message.
type Sink interface {
	// Declare gives the column types that the body itself declares. They take the place of the header
	// Lakemill-Types. A format that has any must call it before the message's first event.
	Declare(types *Types)

	// Event takes an object as an event, or an array as an event for each element. The sink may append to the
	// value's tape, and leaves it as it was.
	//
	// If the event is rejected, the reject holds original, which must be a body that the Reader takes for this
	// event alone. If original is nil, the reject holds the event as JSON, and a replay reads it as that.
	Event(event tape.Value, original []byte) error

	// Reject takes a part of the body that cannot be read, or all of it.
	Reject(reason string, part []byte)

	// Empty says that the body holds nothing at all. The table's envelope decides whether that is a reject.
	Empty()

	// Spare is the memory that the message may still take. A reader must keep its own buffers within it, and
	// return ErrNoRoom soon after it has turned negative.
	Spare() int64

	// Spend takes from Spare: for a large buffer its bytes, and for work that gave no event a byte for each 10 ns.
	Spend(bytes int64)

	// Shortcut is for a format with a fast path. It reports false if the events must go through Event.
	Shortcut() (Shortcut, bool)
}
