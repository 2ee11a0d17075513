package fileinput

import (
	"math"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// rowPrinter prints a row of datafile.ReadAsStored as a JSON object. It stops once the text is past maxEvent.
type rowPrinter struct {
	// row is what is left to print.
	row []byte
	out []byte
}

func (p *rowPrinter) print(root *field, r []byte) []byte {
	p.row = r
	p.out = p.out[:0]
	p.printOne(root)
	return p.out
}

func (p *rowPrinter) isFull() bool { return len(p.out) > maxEvent }

// printOne prints one value of a field.
func (p *rowPrinter) printOne(f *field) {
	switch {
	case f.Leaf():
		p.out = f.write(p.out, p.takeValue(f.Type().Kind()))
		return
	case f.wrapper:
		p.printChild(f, 0)
	case f.pairs:
		start := len(p.out)
		p.printChild(f, 0)
		if !p.isFull() && p.out[start] != '"' {
			p.out = jsonfmt.String(p.out[:start], string(p.out[start:]))
		}
		p.out = append(p.out, ':')
		p.printChild(f, 1)
	default:
		p.out = append(p.out, '{')
		for i, child := range f.children {
			if i > 0 {
				p.out = append(p.out, ',')
			}
			p.out = append(p.out, child.key...)
			p.printChild(f, i)
		}
		p.out = append(p.out, '}')
	}
	if !p.isFull() {
		p.row = p.row[1:] // the struct's end
	}
}

// printChild prints the field of a group with this index, which the row may lack.
func (p *rowPrinter) printChild(group *field, index int) {
	if p.isFull() {
		return
	}
	f := group.children[index]
	next, at := row.Tag(p.row, 0)
	present := next == index
	if present {
		p.row = p.row[at:]
	}
	switch {
	case f.Repeated():
		p.printRepeated(f, present)
	case present:
		p.printOne(f)
	default:
		p.out = append(p.out, "null"...)
	}
}

func (p *rowPrinter) printRepeated(f *field, present bool) {
	brackets := "[]"
	if f.pairs {
		brackets = "{}"
	}
	p.out = append(p.out, brackets[0])
	for first := true; present && !p.isFull(); first = false {
		marker := p.row[0]
		p.row = p.row[1:]
		if marker == row.End {
			break
		}
		if !first {
			p.out = append(p.out, ',')
		}
		p.printOne(f)
	}
	p.out = append(p.out, brackets[1])
}

func (p *rowPrinter) takeValue(kind parquet.Kind) parquet.Value {
	if kind == parquet.ByteArray || kind == parquet.FixedLenByteArray || kind == parquet.Int96 {
		value, next := row.Bytes(p.row, 0)
		p.row = p.row[next:]
		return kind.Value(value)
	}
	word, next := row.Word(p.row, 0)
	p.row = p.row[next:]
	switch kind {
	case parquet.Boolean:
		return parquet.BooleanValue(word != 0)
	case parquet.Int32:
		return parquet.Int32Value(int32(word))
	case parquet.Float:
		return parquet.FloatValue(float32(math.Float64frombits(word)))
	case parquet.Double:
		return parquet.DoubleValue(math.Float64frombits(word))
	}
	return parquet.Int64Value(int64(word))
}
