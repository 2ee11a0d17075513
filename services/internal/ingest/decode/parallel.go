package decode

import "github.com/lakemill/lakemill/services/internal/ingest/format"

// Parallel is the result of DecodeParallel. A nil one holds nothing.
type Parallel struct{ rows *format.Rows }

// Predecoded is one message's share of a Parallel.
type Predecoded struct {
	rows  *format.Rows
	index int
}

// DecodeParallel does on several cores what it can of the work for the bodies, and changes nothing. Each
// message must still go through Decode, in order. The result, which may be nil, needs Release.
func (d *Decoder) DecodeParallel(bodies [][]byte, cores int) *Parallel {
	reader, ok := d.reader.(format.ParallelReader)
	if !ok || cores < 2 || len(bodies) < 2 {
		return nil
	}
	// The next messages are likely to be like the last. If they are not, Decode passes over what was made of them.
	shortcut, bare := d.bareShortcut()
	if !bare {
		return nil
	}
	return &Parallel{reader.ReadParallel(bodies, cores, shortcut)}
}

// bareShortcut reports whether the rows of the message in hand follow from its body alone, as DecodeParallel assumes.
func (d *Decoder) bareShortcut() (format.Shortcut, bool) {
	shortcut, ok := d.sink.Shortcut()
	// Types that a body declares are known to its reader, and only those of a header stand in the way.
	shortcut.HasTypes = shortcut.HasTypes && !d.sink.typesFromBody
	return shortcut, ok && len(shortcut.Added) == 0 && !shortcut.HasTypes
}

// takePredecoded adds the rows that were made of the message in hand, if they are what reading it would give.
func (d *Decoder) takePredecoded(p Predecoded) bool {
	if p.rows == nil || p.rows.ByMessage[p.index] == nil || p.rows.Version != d.sink.rows.Version() {
		return false
	}
	if _, bare := d.bareShortcut(); !bare {
		return false
	}
	d.sink.rows.AddRows(p.rows.ByMessage[p.index])
	return true
}

// At is the Message.Predecoded of the body with this index.
func (p *Parallel) At(index int) Predecoded {
	if p == nil {
		return Predecoded{}
	}
	return Predecoded{p.rows, index}
}

// Release gives back the memory. What At returned is then of no more use.
func (p *Parallel) Release() {
	if p != nil {
		p.rows.Release()
	}
}
