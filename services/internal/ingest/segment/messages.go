package segment

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/lakemill/lakemill/events"
)

// A segment is its head as a line of JSON and then its lines, compressed as one S2 block. That is cut into parts that fit
// the bus, and each part is a message.

// Header has the id of a message's segment, the number of its part from 1, and the count of parts, parted by spaces.
const Header = "Lakemill-Segment"

// largest bounds a segment before it is compressed. Its last change can be two rows, and escapes can double those.
const largest = 2*MostBytes + 4*LongestRow

// Subject is where a table's segments are published.
func Subject(table events.Table) string { return events.KindIngest.Subject(table) + ".postgres" }

// Messages returns the parts of a segment, of which none has a body of more than longestBody bytes.
func (s *Segment) Messages(table events.Table, longestBody int) ([]*nats.Msg, error) {
	head, err := json.Marshal(&s.Head)
	if err != nil {
		return nil, err
	}
	block := s2.Encode(nil, slices.Concat(head, []byte("\n"), s.Lines))
	bodies := slices.Collect(slices.Chunk(block, longestBody))

	id := nuid.Next()
	messages := make([]*nats.Msg, len(bodies))
	for i, body := range bodies {
		header := nats.Header{Header: {fmt.Sprint(id, " ", i+1, " ", len(bodies))}}
		messages[i] = &nats.Msg{Subject: Subject(table), Header: header, Data: body}
	}
	return messages, nil
}

// IsPart reports whether a message of a stream claims to be a part of one of a table's segments.
func IsPart(table events.Table, stream, subject string, header nats.Header) bool {
	return stream == events.IngestStream && header.Get(Header) != "" && subject == Subject(table)
}

// ErrMalformed is the reason to reject a message that claims to be a part of a segment, and is none.
var ErrMalformed = errors.New("the header " + Header + " is lakemill's own, and the message is not as postgres-source writes it")

// Joiner puts a table's segments together from its messages, in their order. It holds the parts of one segment at a time.
// Its zero value is ready for use.
type Joiner struct {
	id    string
	parts int
	block []byte
}

// Add returns the segment that a message completes, or nil. It passes over a part whose earlier ones it lacks:
// postgres-source sends that segment again.
func (j *Joiner) Add(header nats.Header, body []byte) (*Segment, error) {
	var id string
	var part, count int
	if _, err := fmt.Sscan(header.Get(Header), &id, &part, &count); err != nil || part < 1 || part > count {
		return nil, ErrMalformed
	}
	if count == 1 {
		return decompress(body)
	}
	if part == 1 {
		*j = Joiner{id: id}
	}
	if id != j.id || part != j.parts+1 {
		return nil, nil
	}

	j.parts++
	j.block = append(j.block, body...)
	block := j.block
	switch {
	case len(block) > s2.MaxEncodedLen(largest):
		*j = Joiner{}
		return nil, ErrMalformed
	case part < count:
		return nil, nil
	}
	*j = Joiner{}
	return decompress(block)
}

func decompress(block []byte) (*Segment, error) {
	size, err := s2.DecodedLen(block)
	if err != nil || size > largest {
		return nil, ErrMalformed
	}
	text, err := s2.Decode(nil, block)
	if err != nil {
		return nil, ErrMalformed
	}
	head, lines, _ := bytes.Cut(text, []byte("\n"))
	s := &Segment{Lines: lines}
	if json.Unmarshal(head, &s.Head) != nil || s.Load <= 0 || !slices.Contains([]Kind{Copy, Changes, Alter}, s.Kind) {
		return nil, ErrMalformed
	}
	return s, nil
}
