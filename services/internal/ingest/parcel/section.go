package parcel

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// A section takes no further event once it has so many, or so many bytes. Its table then needs about as much memory for
// it, and as many partitions, as for a large message.
const (
	sectionEvents = 1000
	sectionBytes  = 1 << 20
)

// Origin is what the events of an entry have in common: their message, and what has been done to them.
type Origin struct {
	Stream   string
	Subject  string
	Sequence uint64
	Time     time.Time
	// Header is nil unless the events' transforms have yet to run.
	Header nats.Header
	// Form says how to read the events, as that of a reject does.
	Form string
	// Refusal, if set, is the reason for which their table must reject them.
	Refusal string
}

// Entry is some events of one message, as JSON Lines.
type Entry struct {
	Origin
	Body []byte
}

// A section is its entries, one after the other. Each has
//
//   - the texts of its origin. A text is 0 if it is as in the entry before, or else its length plus 1 and its bytes;
//   - the sequence, and the time in nanoseconds since 1970;
//   - the body's length in four bytes, little-endian, and the body.
//
// The other numbers are varints.
type originTexts [5]string

const lengthBytes = 4

// Section is one that is being filled. Its zero value is empty.
type Section struct {
	data []byte
	end  sectionEnd
}

// sectionEnd is the state of a Section beside its data.
type sectionEnd struct {
	events int
	// texts, sequence and nanos are of the last entry, and lengthAt is where its body's length stands, or 0.
	texts    originTexts
	sequence uint64
	nanos    int64
	lengthAt int
}

// Add appends one event. appendEvent must append its JSON to the slice that it is given.
func (s *Section) Add(origin *Origin, appendEvent func([]byte) []byte) {
	end := &s.end
	texts := originTexts{origin.Stream, origin.Subject, encodeHeader(origin.Header), origin.Form, origin.Refusal}
	nanos := origin.Time.UnixNano()
	continues := end.lengthAt > 0 && origin.Sequence == end.sequence && nanos == end.nanos && texts == end.texts
	if continues {
		s.data = append(s.data, '\n')
	} else {
		s.beginEntry(texts, origin.Sequence, nanos)
	}
	s.data = appendEvent(s.data)
	end.events++
	s.writeLength()
}

func (s *Section) beginEntry(texts originTexts, sequence uint64, nanos int64) {
	end := &s.end
	for i, text := range texts {
		if text == end.texts[i] {
			s.data = append(s.data, 0)
			continue
		}
		s.data = binary.AppendUvarint(s.data, uint64(len(text))+1)
		s.data = append(s.data, text...)
	}
	s.data = binary.AppendUvarint(s.data, sequence)
	s.data = binary.AppendUvarint(s.data, uint64(nanos))
	end.texts = texts
	end.sequence = sequence
	end.nanos = nanos
	end.lengthAt = len(s.data)
	s.data = append(s.data, make([]byte, lengthBytes)...)
}

func (s *Section) writeLength() {
	if at := s.end.lengthAt; at > 0 {
		binary.LittleEndian.PutUint32(s.data[at:], uint32(len(s.data)-at-lengthBytes))
	}
}

// encodeHeader keeps the bytes of each name and value, which need not be UTF-8.
func encodeHeader(header nats.Header) string {
	if len(header) == 0 {
		return ""
	}
	var pairs [][]byte
	for name, values := range header {
		for _, value := range values {
			pairs = append(pairs, []byte(name), []byte(value))
		}
	}
	text, _ := json.Marshal(pairs) // bytes always have a JSON form
	return string(text)
}

func decodeHeader(text string) (nats.Header, error) {
	if text == "" {
		return nil, nil //nolint:nilnil // most entries have no header
	}
	var pairs [][]byte
	if err := json.Unmarshal([]byte(text), &pairs); err != nil || len(pairs)%2 != 0 {
		return nil, errDamaged
	}
	header := nats.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Add(string(pairs[i]), string(pairs[i+1]))
	}
	return header, nil
}

func (s *Section) isFull() bool { return s.end.events >= sectionEvents || len(s.data) >= sectionBytes }

var errDamaged = errors.New("it is damaged")

// Entries calls each with the entries of a section in their order, and returns its first error. Each entry is valid only
// during that call, and its body is a part of the section.
func Entries(section []byte, each func(*Entry) error) error {
	in := cursor{rest: section}
	var entry Entry
	var texts originTexts
	for len(in.rest) > 0 {
		const header = 2
		headerBefore := texts[header]
		for i := range texts {
			if size := in.number(); size > 0 {
				texts[i] = string(in.bytes(size - 1))
			}
		}
		entry.Stream = texts[0]
		entry.Subject = texts[1]
		entry.Form = texts[3]
		entry.Refusal = texts[4]
		entry.Sequence = in.number()
		entry.Time = time.Unix(0, int64(in.number()))
		entry.Body = in.bytes(in.length())
		if texts[header] != headerBefore && in.err == nil {
			entry.Header, in.err = decodeHeader(texts[header])
		}
		if in.err != nil {
			return in.err
		}
		if err := each(&entry); err != nil {
			return err
		}
	}
	return nil
}

// cursor reads from bytes. After an error it gives zeros.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) number() uint64 {
	n, size := binary.Uvarint(c.rest)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.rest = c.rest[size:]
	return n
}

func (c *cursor) length() uint64 {
	field := c.bytes(lengthBytes)
	if c.err != nil {
		return 0
	}
	return uint64(binary.LittleEndian.Uint32(field))
}

func (c *cursor) bytes(size uint64) []byte {
	if size > uint64(len(c.rest)) {
		c.fail()
		return nil
	}
	taken := c.rest[:size:size]
	c.rest = c.rest[size:]
	return taken
}

func (c *cursor) fail() {
	c.rest = nil
	c.err = errDamaged
}
