package source

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// messageOverhead is about what a message takes in memory beside its subject, headers and body.
const messageOverhead = 200

// Message is one message of a stream.
type Message struct {
	*nats.Msg
	Sequence uint64
	// Nanos is when the stream stored the message.
	Nanos int64
	// LastHole is the last sequence before this message that the server passed over for the subscription.
	// A range that begins after it was received in full, so it cannot hide a message.
	LastHole uint64
}

// Point identifies the message.
func (m Message) Point() checkpoint.Point {
	return checkpoint.Point{Sequence: m.Sequence, Time: time.Unix(0, m.Nanos)}
}

// Before is the point that stands for all that the stream stored before the message.
func (m Message) Before() checkpoint.Point {
	return checkpoint.Point{Sequence: m.Sequence - 1, Time: time.Unix(0, m.Nanos-1)}
}

// cost is about what the message takes in memory.
func (m Message) cost() int64 { return int64(m.Size()) + messageOverhead }

// delivery is what the server says about a message in its reply subject.
type delivery struct {
	sequence uint64
	// consumerSequence counts the messages that the consumer has given, from 1.
	consumerSequence uint64
	nanos            int64
	// pending is how many more messages the consumer has.
	pending uint64
}

// parseDelivery reads a message's reply subject, without the allocations of nats.Msg.Metadata. The subject is one of
//
//	$JS.ACK.<stream>.<consumer>.<deliveries>.<sequence>.<consumer sequence>.<time>.<pending>
//	$JS.ACK.<domain>.<account>.<stream>.<consumer>.<the same five>[.<more>]
func parseDelivery(reply string) (delivery, bool) {
	const shortForm, longForm = 9, 11
	tokens := strings.Count(reply, ".") + 1
	if tokens != shortForm && tokens < longForm {
		return delivery{}, false
	}
	for range tokens - longForm {
		reply = reply[:strings.LastIndexByte(reply, '.')]
	}
	reply, pending := cutLastNumber(reply)
	reply, nanos := cutLastNumber(reply)
	reply, consumerSequence := cutLastNumber(reply)
	_, sequence := cutLastNumber(reply)
	return delivery{sequence: sequence, consumerSequence: consumerSequence, nanos: int64(nanos), pending: pending}, true
}

// cutLastNumber takes the last token, which is a decimal number, off a subject.
func cutLastNumber(subject string) (rest string, number uint64) {
	dot := strings.LastIndexByte(subject, '.')
	for at := dot + 1; at < len(subject); at++ {
		number = number*10 + uint64(subject[at]-'0')
	}
	return subject[:dot], number
}
