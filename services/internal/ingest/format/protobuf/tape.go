package protobuf

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// tapeWriter puts a message on a tape. Where a method takes a place, that is the message's place among the columns, or
// nil inside a value that is kept as JSON.
type tapeWriter struct {
	scanner
	tape tape.Tape
	// mostBytes bounds the size of the tape.
	mostBytes int
	keys      rowbuild.Keys
	// path leads to the value in hand, for the names of unknown fields.
	path []pathPart
	// strays are the unknown fields that are not on the tape yet.
	strays []stray
}

// pathPart is a key, or else the index in a list or a map.
type pathPart struct {
	key   string
	index int
}

// stray is all occurrences of an unknown field, as they were sent.
type stray struct {
	name string
	sent []byte
}

// event appends a whole body, as an object whatever its type.
func (w *tapeWriter) event(l *layout, body []byte) error {
	w.path = w.path[:0]
	w.strays = nil
	m, _, err := w.open(l.root, w.begin(body))
	if err != nil {
		return err
	}
	w.takeUnknown()
	return w.object(l.root, m, l.places, 0)
}

// object appends a message's fields. The strays from firstStray on are those found in it so far.
func (w *tapeWriter) object(t *messageType, m frame, place *rowbuild.NumberedMessage, firstStray int) error {
	object := w.tape.Open(tape.Object)
	for _, f := range t.fields {
		if f.hasPresence && m[f.slot].first == 0 {
			continue
		}
		key := f.name
		var inner *rowbuild.NumberedMessage
		if place != nil {
			key = w.keys.Of(&place.Fields[f.slot])
			inner = place.Fields[f.slot].Message
		}
		w.tape.AppendString(key)
		w.path = append(w.path, pathPart{key: key})
		if err := w.field(m, f, inner); err != nil {
			return err
		}
		w.path = w.path[:len(w.path)-1]
	}
	w.appendStrays(firstStray)
	w.tape.Close(object)
	return w.checkSize()
}

func (w *tapeWriter) checkSize() error {
	if w.tape.Size() > w.mostBytes || w.work > w.mostWork {
		return errTooMuch
	}
	return nil
}

func (w *tapeWriter) field(m frame, f *field, place *rowbuild.NumberedMessage) error {
	switch {
	case f.isMap:
		return w.entries(m, f)
	case f.repeated:
		return w.list(m, f, place)
	}
	return w.value(f, w.scanner.single(m, f), place)
}

func (w *tapeWriter) list(m frame, f *field, place *rowbuild.NumberedMessage) error {
	list := w.tape.Open(tape.Array)
	own := len(w.path)
	w.path = append(w.path, pathPart{})
	err := w.each(m, f, func(element value) error {
		if err := w.value(f, element, place); err != nil {
			return err
		}
		w.path[own].index++
		return w.checkSize()
	})
	w.path = w.path[:own]
	w.tape.Close(list)
	return err
}

// entries appends a map as an object. Of several entries with one key, the last holds.
func (w *tapeWriter) entries(m frame, f *field) error {
	const workPerKey = 64
	var keys []string
	last := map[string]int{}
	err := w.each(m, f, func(v value) error {
		entry, mark, err := w.open(f.message, v)
		if err != nil {
			return err
		}
		key := w.mapKey(f.message.byNumber(1), entry)
		w.close(entry, mark)
		w.unknown = w.unknown[:0] // the second pass finds them again
		w.work += workPerKey
		last[key] = len(keys)
		keys = append(keys, key)
		return nil
	})
	if err != nil {
		return err
	}

	object := w.tape.Open(tape.Object)
	// An unknown field's name has the place of its entry and not the key, which would outlast a mask on the map.
	own := len(w.path)
	w.path = append(w.path, pathPart{})
	index := -1
	err = w.each(m, f, func(v value) error {
		index++
		if last[keys[index]] != index {
			return nil
		}
		err := w.entry(f.message, keys[index], v)
		w.path[own].index++
		return err
	})
	w.path = w.path[:own]
	w.tape.Close(object)
	return err
}

func (w *tapeWriter) entry(t *messageType, key string, v value) error {
	entry, mark, err := w.open(t, v)
	if err != nil {
		return err
	}
	w.tape.AppendString(key)
	w.takeUnknown()
	valueField := t.byNumber(2)
	if err := w.value(valueField, w.scanner.single(entry, valueField), nil); err != nil {
		return err
	}
	w.close(entry, mark)
	return w.checkSize()
}

func (w *tapeWriter) mapKey(f *field, entry frame) string {
	key := w.last(entry, f.slot)
	switch {
	case f.kind == protoreflect.StringKind:
		return string(w.content(key))
	case f.kind == protoreflect.BoolKind:
		return strconv.FormatBool(key.word != 0)
	case f.column == unsignedColumn:
		return strconv.FormatUint(key.word, 10)
	}
	return strconv.FormatInt(f.signed(key.word), 10)
}

func (w *tapeWriter) value(f *field, v value, place *rowbuild.NumberedMessage) error {
	switch f.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return w.message(f.message, v, place)
	case protoreflect.StringKind:
		w.tape.AppendText(w.content(v))
	case protoreflect.BytesKind:
		w.tape.AppendBytes(w.content(v))
	case protoreflect.BoolKind:
		w.tape.AppendBool(v.word != 0)
	case protoreflect.EnumKind:
		w.tape.AppendString(f.enumName(v.word))
	case protoreflect.FloatKind:
		w.tape.AppendFloat(math.Float32frombits(uint32(v.word)))
	case protoreflect.DoubleKind:
		w.tape.AppendDouble(math.Float64frombits(v.word))
	default:
		if n := f.signed(v.word); n >= 0 || f.column != unsignedColumn {
			w.tape.AppendLong(n)
		} else {
			w.tape.AppendDecimal(binary.BigEndian.AppendUint64([]byte{0}, v.word), 0)
		}
	}
	return nil
}

func (w *tapeWriter) message(t *messageType, v value, place *rowbuild.NumberedMessage) error {
	m, mark, err := w.open(t, v)
	if err != nil {
		return err
	}
	firstStray := len(w.strays)
	w.takeUnknown()
	switch {
	case t.form == formWrapper:
		err = w.field(m, t.fields[0], nil)
	case t.form == formJSON:
		err = w.anyJSON(t, m)
	case t.form == formObject || !w.single(t.form, m):
		// A time that is not valid stays an object, and is rescued.
		err = w.object(t, m, place, firstStray)
	}
	w.close(m, mark)
	return err
}

// anyJSON appends a Struct, a ListValue or a Value.
func (w *tapeWriter) anyJSON(t *messageType, m frame) error {
	for _, f := range t.fields {
		// The one enum is a Value's null.
		if f.repeated || m[f.slot].first != 0 && f.enum == nil {
			return w.field(m, f, nil)
		}
	}
	w.tape.AppendNull()
	return nil
}

// takeUnknown makes strays of the unknown fields of the message that was just opened.
func (w *tapeWriter) takeUnknown() {
	const workPerStray = 64
	if len(w.unknown) == 0 {
		return
	}
	prefix := w.pathText()
	slices.SortStableFunc(w.unknown, func(a, b unknownField) int { return cmp.Compare(a.number, b.number) })
	for i, u := range w.unknown {
		if i == 0 || u.number != w.unknown[i-1].number {
			w.work += workPerStray + len(prefix)
			if w.work > w.mostWork {
				break // checkSize will fail
			}
			w.strays = append(w.strays, stray{name: prefix + "#" + strconv.Itoa(int(u.number))})
		}
		newest := &w.strays[len(w.strays)-1]
		newest.sent = append(newest.sent, w.body[u.start:u.end]...)
	}
	w.unknown = w.unknown[:0]
}

// pathText is the path with a dot after it, as in "items[2].", or "" at the top.
func (w *tapeWriter) pathText() string {
	var text strings.Builder
	for _, part := range w.path {
		if part.key == "" {
			text.WriteString("[" + strconv.Itoa(part.index) + "]")
		} else {
			text.WriteString("." + part.key)
		}
	}
	return (text.String() + ".")[1:]
}

// appendStrays gives the open object the strays from first on. They stay inside their message, so that they go with
// it where a transform drops or hashes it.
func (w *tapeWriter) appendStrays(first int) {
	if len(w.strays) == first {
		return
	}
	w.tape.AppendString(rowbuild.UnknownKey)
	object := w.tape.Open(tape.Object)
	for _, s := range w.strays[first:] {
		w.tape.AppendString(s.name)
		w.tape.AppendBytes(s.sent)
	}
	w.tape.Close(object)
	w.strays = w.strays[:first]
}
