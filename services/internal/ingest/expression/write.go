package expression

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// writer appends values to a tape. After an error the caller truncates the tape.
type writer struct {
	scope *Scope
	tape  *tape.Tape
	at    *place
}

var tooDeep = fmt.Sprintf("is nested deeper than the limit of %d levels", tape.MaxDepth)

// write appends a value that lies inside so many arrays and objects.
func (w writer) write(v value, depth int) error {
	if v.source.Tape == w.tape {
		return w.copy(v.source, depth)
	}
	if !w.scope.spend(2 + len(v.text)/bytesMade) {
		return tooCostly.failure()
	}
	if !w.tape.Reserve(1) {
		return tape.ErrFull
	}
	switch v.kind {
	case nullKind:
		w.tape.AppendNull()
	case boolKind:
		w.tape.AppendBool(v.isTrue())
	case intKind, uintKind, doubleKind:
		return w.writeNumber(v)
	case stringKind:
		w.tape.AppendText(v.text)
	case bytesKind:
		w.tape.AppendBytes(v.text)
	case timestampKind:
		w.tape.AppendTimestampTz(v.instant())
	case durationKind:
		w.tape.AppendString(strconv.FormatFloat(time.Duration(v.bits).Seconds(), 'f', -1, 64) + "s")
	case optionalKind:
		inner, _ := v.inner()
		return w.write(inner, depth)
	case listKind, mapKind:
		if depth >= tape.MaxDepth {
			return w.at.fail(tooDeep).failure()
		}
		if v.kind == listKind {
			return w.writeList(v, depth)
		}
		return w.writeMap(v, depth)
	default:
		return w.at.unexpected(v, "a value that a column can hold")
	}
	return nil
}

// copy appends the tokens of a value that is on the same tape.
func (w writer) copy(source tape.Value, depth int) error {
	size := source.Size()
	work := 1 + size/keysScanned
	// The copies in a computed list or map can be many, and each takes its full size in the row.
	if depth > 1 {
		work += size + contentSize(source)/bytesMade
	}
	if !w.scope.spend(work) {
		return tooCostly.failure()
	}
	if depth+size > tape.MaxDepth && depth+levels(source) > tape.MaxDepth {
		return w.at.fail(tooDeep).failure()
	}
	if !w.tape.Reserve(size) {
		return tape.ErrFull
	}
	w.tape.AppendCopy(source)
	return nil
}

// contentSize is the bytes of a value's keys and scalars.
func contentSize(v tape.Value) int {
	size := 0
	for _, token := range v.Tape.Tokens[v.At:][:v.Size()] {
		if token.Kind != tape.Array && token.Kind != tape.Object {
			size += int(token.End - token.Start)
		}
	}
	return size
}

// levels is how deep a value's arrays and objects are nested.
func levels(v tape.Value) int {
	if v.Kind() != tape.Array && v.Kind() != tape.Object {
		return 0
	}
	deepest := 0
	tokens := v.Tape.Tokens
	for at := v.At + 1; at < tokens[v.At].Next; at = tokens[at].Next {
		deepest = max(deepest, levels(v.Tape.Value(at)))
	}
	return 1 + deepest
}

func (w writer) writeNumber(v value) error {
	switch {
	case v.kind == doubleKind:
		return w.writeDouble(v)
	case v.kind == uintKind && v.bits > math.MaxInt64:
		w.tape.AppendDecimal(binary.BigEndian.AppendUint64([]byte{0}, v.bits), 0)
	default:
		w.tape.AppendLong(v.int())
	}
	return nil
}

// writeDouble appends a double. One that was read from another tape, as json.parse has, may have digits that a double
// would lose, and is then appended as a decimal.
func (w writer) writeDouble(v value) error {
	digits := digitsOf(v.source)
	if digits == nil || scalar.IsShortest(digits, 64) {
		w.tape.AppendDouble(v.double())
		return nil
	}
	const mostDigits = 38
	_, fraction, _ := bytes.Cut(digits, []byte("."))
	scale := len(fraction)
	if len(digits) > mostDigits+len("-0.") || bytes.ContainsAny(digits, "eE") {
		return w.at.fail("has a number that neither a double nor a decimal holds").failure()
	}
	unscaled, _ := new(big.Int).SetString(strings.Replace(string(digits), ".", "", 1), 10)
	// The sum is the number's two's complement in a width that holds any of these digits.
	const width = 20
	if unscaled.Sign() < 0 {
		unscaled.Add(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*width))
	}
	w.tape.AppendDecimal(unscaled.FillBytes(make([]byte, width)), scale)
	return nil
}

func (w writer) writeList(list value, depth int) error {
	array := w.tape.Open(tape.Array)
	for _, element := range w.scope.elements(list) {
		if err := w.write(element, depth+1); err != nil {
			return err
		}
	}
	return w.close(array)
}

func (w writer) writeMap(container value, depth int) error {
	object := w.tape.Open(tape.Object)
	for _, entry := range w.scope.entries(container) {
		if err := w.write(w.scope.keyText(entry.key), depth+1); err != nil {
			return err
		}
		if err := w.write(entry.value, depth+1); err != nil {
			return err
		}
	}
	return w.close(object)
}

// close ends an array or an object, unless the cost limit may have cut it short.
func (w writer) close(container tape.Value) error {
	if !w.scope.spend(1) {
		return tooCostly.failure()
	}
	w.tape.Close(container)
	return nil
}

// keyText is a map's key as an object has it: as text, also if it was read from a UUID.
func (s *Scope) keyText(key value) value {
	switch key.kind {
	case stringKind:
		return stringValue(key.text)
	case intKind:
		return s.text(strconv.FormatInt(key.int(), 10))
	case uintKind:
		return s.text(strconv.FormatUint(key.bits, 10))
	case boolKind:
		return s.text(strconv.FormatBool(key.isTrue()))
	}
	return key
}
