package datafile

import "bytes"

// levels has the definition and repetition levels of a struct or a leaf, for the page being filled. It has one place
// for each value or null.
//
// Where the struct around it has a place without it, its levels are the same as that struct's. Those places are kept
// as gaps until the page ends, so a sparse row costs only what it holds.
type levels struct {
	// defined and repeats have the places that are in no gap. repeats is used only if repeated is set.
	defined, repeats []byte
	repeated         bool
	gaps             []gap
	// places counts all places, and passed those of the outer struct that are accounted for.
	places, passed int
}

// gap is a run of the outer struct's places.
type gap struct {
	// at is the index of levels.defined before which the run belongs.
	at         uint32
	start, end uint32
}

// pageLevels are levels with no gaps. repeats is empty outside lists and maps.
type pageLevels struct{ defined, repeats []byte }

// cut splits the levels of a column in a list after at most so many places, of which it must have more. It cuts
// between two rows, unless the first row is longer.
func (p pageLevels) cut(most int) (first, rest pageLevels) {
	at := bytes.LastIndexByte(p.repeats[:most+1], 0)
	if at <= 0 {
		at = most
	}
	return pageLevels{p.defined[:at], p.repeats[:at]}, pageLevels{p.defined[at:], p.repeats[at:]}
}

// enter comes before the places that belong to the outer struct's place with this number.
func (l *levels) enter(number int) {
	if l.passed < number {
		l.addGap(number)
	}
	l.passed = number + 1
}

func (l *levels) addGap(end int) {
	l.gaps = append(l.gaps, gap{at: uint32(len(l.defined)), start: uint32(l.passed), end: uint32(end)})
	l.places += end - l.passed
}

func (l *levels) add(defined, repeat byte) {
	l.defined = append(l.defined, defined)
	if l.repeated {
		l.repeats = append(l.repeats, repeat)
	}
	l.places++
}

// take returns the page's levels, and begins the next page. It fills the gaps from outer, with scratch as the buffer.
// The result is valid until the next call of add, or the next use of scratch.
func (l *levels) take(outer pageLevels, scratch *pageLevels) pageLevels {
	l.enter(len(outer.defined))
	page := pageLevels{l.defined, l.repeats}
	if len(l.gaps) > 0 {
		scratch.defined = l.fillGaps(scratch.defined[:0], l.defined, outer.defined)
		page.defined = scratch.defined
		if l.repeated {
			scratch.repeats = l.fillGaps(scratch.repeats[:0], l.repeats, outer.repeats)
			page.repeats = scratch.repeats
		}
	}
	*l = levels{defined: l.defined[:0], repeats: l.repeats[:0], repeated: l.repeated, gaps: l.gaps[:0]}
	return page
}

// fillGaps appends one kind of level. An empty outer stands for zeros.
func (l *levels) fillGaps(dst, own, outer []byte) []byte {
	var done uint32
	for _, g := range l.gaps {
		dst = append(dst, own[done:g.at]...)
		done = g.at
		if len(outer) == 0 {
			dst = append(dst, make([]byte, g.end-g.start)...)
		} else {
			dst = append(dst, outer[g.start:g.end]...)
		}
	}
	return append(dst, own[done:]...)
}
