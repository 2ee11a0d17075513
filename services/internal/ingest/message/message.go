// Package message is what formats, envelopes and transforms know of the message that an event came in.
package message

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Message is a message whose body has been decompressed. A stage must neither change it nor keep it.
type Message struct {
	Stream   string
	Subject  string
	Sequence uint64
	// Time is when the stream stored the message.
	Time   time.Time
	Header nats.Header
	Body   []byte
}

// FindHeader returns a header's key as the message has it, and its first value, or two empty strings. It ignores
// the letter case of the name, as HTTP does and NATS does not.
func FindHeader(all nats.Header, name string) (key, value string) {
	if len(all) == 0 {
		return "", "" // most messages have none, and starting a range over a map has a cost
	}
	for key, values := range all {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return key, values[0]
		}
	}
	return "", ""
}
