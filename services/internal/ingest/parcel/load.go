package parcel

import (
	"slices"

	"github.com/lakemill/lakemill/events"
)

// Load is the events that one batch routes to other tables. Its zero value is empty.
type Load struct {
	// Shares are in the order of their first events.
	Shares  []*Share
	byTable map[events.Table]*Share
	// Events counts those of all shares.
	Events int64
	bytes  int64

	// touched are the shares that have had an event since the last Keep, which left keptEvents and keptBytes.
	touched               []*Share
	keptEvents, keptBytes int64
	// spare is the buffer of a section that has been packed, or nil. To grow a new one costs as much as to parse its events.
	spare []byte
}

// mostSharesWithSpare bounds the memory that Size does not count: a section in a spare buffer holds all of that from the start.
const mostSharesWithSpare = 16

// Share is the events of a Load that are for one table.
type Share struct {
	Table events.Table
	// packed are the sections that take no more events, compressed. open are those after them.
	packed [][]byte
	open   []*Section
	// kept is the end of the share at the last Keep, and is set while the share is among Load.touched.
	kept *shareEnd
}

// shareEnd is the end of the first of a share's open sections.
type shareEnd struct {
	size int
	sectionEnd
}

// Add appends an event to a table's share, as Section.Add does. It returns by how much that made the load grow.
func (l *Load) Add(table events.Table, origin *Origin, appendEvent func([]byte) []byte) (bytes int64) {
	share := l.shareOf(table)
	section := share.open[len(share.open)-1]
	if share.kept == nil {
		share.kept = &shareEnd{len(section.data), section.end}
		l.touched = append(l.touched, share)
	}
	if section.isFull() {
		section = &Section{data: l.spare}
		l.spare = nil
		share.open = append(share.open, section)
	}

	before := len(section.data)
	section.Add(origin, appendEvent)
	bytes = int64(len(section.data) - before)
	l.Events++
	l.bytes += bytes
	return bytes
}

func (l *Load) shareOf(table events.Table) *Share {
	share := l.byTable[table]
	if share == nil {
		share = &Share{Table: table, open: []*Section{{}}}
		if l.byTable == nil {
			l.byTable = map[events.Table]*Share{}
		}
		l.byTable[table] = share
		l.Shares = append(l.Shares, share)
	}
	return share
}

// Size is about the memory that the load holds.
func (l *Load) Size() int64 { return l.bytes }

// Keep makes the events so far final, and compresses the sections that are full.
func (l *Load) Keep() {
	for _, share := range l.touched {
		share.kept = nil
		for len(share.open) > 1 {
			if buffer := share.open[0].data; len(l.Shares) <= mostSharesWithSpare && cap(buffer) <= 2*sectionBytes {
				l.spare = buffer[:0]
			}
			l.bytes -= share.packFirst()
		}
	}
	l.touched = l.touched[:0]
	l.keptEvents = l.Events
	l.keptBytes = l.bytes
}

// Discard takes back the events since the last Keep.
func (l *Load) Discard() {
	for _, share := range l.touched {
		section := share.open[0]
		section.data = section.data[:share.kept.size]
		section.end = share.kept.sectionEnd
		section.writeLength()
		share.open = []*Section{section}
		share.kept = nil
		if len(share.packed) == 0 && section.end.events == 0 {
			delete(l.byTable, share.Table)
			l.Shares = slices.DeleteFunc(l.Shares, func(other *Share) bool { return other == share })
		}
	}
	l.touched = l.touched[:0]
	l.Events = l.keptEvents
	l.bytes = l.keptBytes
}

// packFirst compresses the first open section, and returns the bytes that this saves.
func (s *Share) packFirst() (saved int64) {
	raw := s.open[0].data
	packed := pack(raw)
	s.packed = append(s.packed, packed)
	s.open = slices.Delete(s.open, 0, 1)
	return int64(len(raw) - len(packed))
}

// Files cuts the share into the contents of parcels. The share must be kept, and takes no more events afterwards.
func (s *Share) Files() (files []File) {
	for len(s.open) > 0 {
		s.packFirst()
	}
	return filesOf(s.packed)
}
