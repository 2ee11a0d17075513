package protobuf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// The fast path takes no message that needs more than these, so that it need not ask what is left of the message's memory.
const (
	mostFastBytes  = 256 << 10
	mostFastValues = 16 << 10
	mostFastWork   = 64 << 10
	// mostFastEntries bounds a map, each of whose keys is compared with all before it.
	mostFastEntries = 64
)

// errGiveUp leaves a message to the tape. So does any other error of the fast path.
var errGiveUp = errors.New("the message does not fit the columns as they are")

// fastPath makes a row straight from the bytes of a message that fits the columns as they are.
type fastPath struct {
	scanner
	// out has the rows, as rowbuild.Builder.AddRows takes them. The one in hand may not reach past mostOut.
	out     []byte
	mostOut int
	// mapKeys are those of the map in hand.
	mapKeys [][]byte
	// unordered is set once inOrder has failed for the body in hand. It is not tried again, or each level would double the work.
	unordered bool
}

// fastPaths shares the buffers between tables, so that a quiet table holds none.
var fastPaths = sync.Pool{New: func() any {
	return &fastPath{scanner: scanner{mostWork: mostFastWork, mostValues: mostFastValues}}
}}

// newFastPath returns one with no rows, which needs release.
func newFastPath() *fastPath {
	p := fastPaths.Get().(*fastPath)
	p.out = p.out[:0]
	return p
}

func (p *fastPath) release() {
	p.end()
	clear(p.mapKeys[:cap(p.mapKeys)])
	fastPaths.Put(p)
}

// row adds the row of a body to out, and returns it. It returns nil if the body must take the tape.
func (p *fastPath) row(root *plan, body []byte, shortcut *format.Shortcut) []byte {
	const lengthBytes = 4
	if len(body) > mostFastBytes {
		return nil
	}
	start := len(p.out)
	p.unordered = false
	p.mostOut = start + mostFastBytes
	p.out = append(p.out, 0, 0, 0, 0)
	err := p.message(root, p.begin(body), added{shortcut.Rows.Root(), shortcut.Added})
	made := p.out[start+lengthBytes:]
	if err != nil || len(p.unknown) > 0 || !shortcut.Rows.HasKeys(made) {
		p.out = p.out[:start]
		return nil
	}
	binary.LittleEndian.PutUint32(p.out[start:], uint32(len(made)))
	return p.out[start:]
}

// added is what is left of format.Shortcut.Added, whose fields are columns of root.
type added struct {
	root   *rowbuild.Column
	fields []byte
}

// addBefore writes the added fields whose columns come before the one with this index.
func (p *fastPath) addBefore(index int, more *added) {
	for len(more.fields) > 0 {
		own, at := row.Tag(more.fields, 0)
		if own >= index {
			return
		}
		end := row.Skip(more.root.Children[own], more.fields, at)
		p.out = append(p.out, more.fields[:end]...)
		more.fields = more.fields[end:]
	}
}

// message writes a struct.
func (p *fastPath) message(plan *plan, v value, more added) error {
	if plan.onePass && !p.unordered && v.next == 0 && len(more.fields) == 0 {
		start := len(p.out)
		if err := p.inOrder(plan, v); !errors.Is(err, errNotInOrder) {
			return err
		}
		p.out = p.out[:start]
		p.unordered = true
	}
	return p.sorted(plan, v, more)
}

// sorted writes a struct of a message whose fields come in any order.
func (p *fastPath) sorted(plan *plan, v value, more added) error {
	m, mark, err := p.open(plan.t, v)
	if err != nil {
		return err
	}
	for _, slot := range plan.unplanned {
		if m[slot].first != 0 {
			return errGiveUp
		}
	}
	if plan.mark != nil && p.last(m, plan.mark.slot).word != 0 {
		return errGiveUp
	}

	for i := range plan.steps {
		s := &plan.steps[i]
		f := s.field
		if f.hasPresence && m[f.slot].first == 0 {
			continue
		}
		if len(more.fields) > 0 {
			p.addBefore(s.index, &more)
		}
		p.out = row.AppendTag(p.out, s.index)
		switch {
		case !f.repeated:
			err = p.value(&s.writer, p.single(m, f))
		case f.isMap:
			err = p.entries(s, m)
		default:
			err = p.list(s, m)
		}
		if err != nil {
			return err
		}
	}
	p.out = append(p.out, more.fields...)
	p.out = append(p.out, row.End)
	p.close(m, mark)
	return nil
}

func (p *fastPath) list(s *step, m frame) error {
	err := p.each(m, s.field, func(element value) error { return p.element(s, element) })
	p.out = append(p.out, row.End)
	return err
}

func (p *fastPath) element(s *step, v value) error {
	if len(p.out) > p.mostOut {
		return errGiveUp
	}
	p.out = append(p.out, row.Present)
	return p.value(&s.writer, v)
}

// entries writes a map of single values by text.
func (p *fastPath) entries(s *step, m frame) error {
	t := s.field.message
	p.mapKeys = p.mapKeys[:0]
	err := p.each(m, s.field, func(v value) error {
		entry, mark, err := p.open(t, v)
		if err != nil {
			return err
		}
		key := p.content(p.last(entry, t.byNumber(1).slot))
		repeats := slices.ContainsFunc(p.mapKeys, func(earlier []byte) bool { return bytes.Equal(earlier, key) })
		if repeats || len(p.mapKeys) == mostFastEntries || !utf8.Valid(key) {
			return errGiveUp
		}
		p.mapKeys = append(p.mapKeys, key)
		p.out = append(p.out, row.Present)
		p.out = row.AppendBytes(p.out, key)
		err = p.value(&s.writer, p.single(entry, s.of))
		p.close(entry, mark)
		return err
	})
	p.out = append(p.out, row.End)
	return err
}

func (p *fastPath) value(w *writer, v value) error {
	switch w.op {
	case opWhole:
		n := w.of.signed(v.word)
		if !w.column.TakesAsItIs(n) {
			return errGiveUp
		}
		p.out = row.AppendWord(p.out, uint64(n))
	case opText:
		text := p.content(v)
		if !utf8.Valid(text) {
			return errGiveUp
		}
		p.out = row.AppendBytes(p.out, text)
	case opBytes:
		p.out = row.AppendBytes(p.out, p.content(v))
	case opEnum:
		p.out = row.AppendBytes(p.out, []byte(w.of.enumName(v.word)))
	case opBool:
		p.out = row.AppendWord(p.out, min(v.word, 1))
	case opUnsigned:
		var unscaled [16]byte
		binary.BigEndian.PutUint64(unscaled[8:], v.word)
		p.out = row.AppendBytes(p.out, unscaled[:])
	case opFloat:
		p.float(float64(math.Float32frombits(uint32(v.word))))
	case opDouble:
		p.float(math.Float64frombits(v.word))
	case opStruct:
		return p.message(w.inner, v, added{})
	default:
		return p.wellKnown(w, v)
	}
	return nil
}

func (p *fastPath) float(value float64) {
	if math.IsNaN(value) {
		value = math.NaN() // of the many NaNs, rows hold one
	}
	p.out = row.AppendWord(p.out, math.Float64bits(value))
}

// wellKnown writes a wrapper or a timestamp.
func (p *fastPath) wellKnown(w *writer, v value) error {
	m, mark, err := p.open(w.of.message, v)
	if err != nil {
		return err
	}
	if w.op == opWrapper {
		err = p.value(w.wrapped, p.last(m, 0))
	} else if at, valid := p.instant(m); valid {
		p.out = row.AppendWord(p.out, uint64(at.UnixMicro()))
	} else {
		err = errGiveUp
	}
	p.close(m, mark)
	return err
}
