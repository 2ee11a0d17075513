package parcel

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
)

// Header marks a message of the ingest stream as a notice. Its value is the source table, the parcel's name and the number
// of the section before, with spaces between them. The body is empty.
const Header = "Lakemill-Parcel"

// Notice tells a table of one section of a parcel.
//
// Anyone who may publish to the table can send one. That does no harm: a notice has an effect only if it names a parcel
// that exists, that is for this table, and whose section is the next.
type Notice struct {
	Source events.Table
	Parcel Name
	// After is the number of the section before this one.
	After uint64
}

// Subject is where a table gets its notices. Of several shards, shard 0 reads it.
func Subject(table events.Table) string { return events.KindIngest.Subject(table) + ".routed" }

// Notices are those of a parcel, for a table that has the sections up to a number.
func Notices(source events.Table, name Name, received uint64) (notices []Notice) {
	for after := max(name.After, received); after < name.Last; {
		notice := Notice{Source: source, Parcel: name, After: after}
		notices = append(notices, notice)
		after = notice.Through()
	}
	return notices
}

// Through is the number up to which a table has the chain once it has taken the notice.
func (n Notice) Through() uint64 {
	if n.Parcel.Substitute {
		return n.Parcel.Last
	}
	return n.After + 1
}

// Index is the section's place in the parcel's file.
func (n Notice) Index() uint64 {
	if n.Parcel.Substitute {
		return 0
	}
	return n.After - n.Parcel.After
}

// Message is the notice as it is published.
func (n Notice) Message() *nats.Msg {
	value := fmt.Sprintf("%s %s %d", n.Source, n.Parcel, n.After)
	return &nats.Msg{Subject: Subject(n.Parcel.Table), Header: nats.Header{Header: {value}}}
}

// IsNotice reports whether a message of a stream claims to be a notice.
func IsNotice(stream string, m *nats.Msg) bool {
	return len(m.Data) == 0 && stream == events.IngestStream && m.Header.Get(Header) != ""
}

// ErrWrongNotice is the reason to reject a message that claims to be a notice, and is none for its table.
var ErrWrongNotice = errors.New("the header " + Header + " is lakemill's own, and names no routed events that wait for this table")

// ParseNotice reads a notice that a table has got.
func ParseNotice(table events.Table, m *nats.Msg) (Notice, error) {
	fields := strings.Fields(m.Header.Get(Header))
	if len(fields) != 3 {
		return Notice{}, ErrWrongNotice
	}
	source, sourceErr := events.ParseTable(fields[0])
	name, isName := ParseKey(fields[1])
	after, afterErr := strconv.ParseUint(fields[2], 10, 64)
	if sourceErr != nil || !isName || afterErr != nil || name.Table != table || after < name.After || after >= name.Last {
		return Notice{}, ErrWrongNotice
	}
	return Notice{Source: source, Parcel: name, After: after}, nil
}
