package fileinput

import (
	"bytes"
	"cmp"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// column is a CSV column as the look-ahead showed it.
type column struct {
	name string
	key  []byte
	// optional columns have no name in the header, and appear only where they hold something.
	optional bool
	kind     kind
	// mark is the decimal mark, or zero if nothing has shown it.
	mark byte
	// point and comma are the column's kind under each mark.
	point, comma kind
	// first is the kind of the first value.
	first kind
	// marked is the first cell with a point or a comma, and word the first that is only text.
	marked, word         []byte
	markedLine, wordLine int
	// numbers and words count the cells that are numbers under either mark, and the others.
	numbers, words int
	hasNonFinite   bool
}

// observe takes in a cell of the look-ahead.
func (c *column) observe(cell []byte, line int) {
	if len(cell) == 0 {
		return
	}
	if nonFinite[string(cell)] != "" {
		c.hasNonFinite = true
		c.first = cmp.Or(c.first, textual)
		return
	}
	point := kindOf(cell, '.')
	comma := point
	if bytes.ContainsAny(cell, ".,") {
		comma = kindOf(cell, ',')
		if c.marked == nil {
			c.marked = cell
			c.markedLine = line
		}
	}
	c.point = c.point.with(point)
	c.comma = c.comma.with(comma)
	c.first = cmp.Or(c.first, max(point, comma))

	if point.isNumber() || comma.isNumber() {
		c.numbers++
		return
	}
	c.words++
	if c.word == nil {
		c.word = cell
		c.wordLine = line
	}
}

// shownMark is the only mark under which the column has fractions, or zero.
func (c *column) shownMark() byte {
	switch {
	case c.point == fractional && c.comma == textual:
		return '.'
	case c.comma == fractional && c.point == textual:
		return ','
	}
	return 0
}

// fileMark is the decimal mark on which all columns that show one agree, or zero.
func fileMark(columns []*column, delimiter byte) (mark byte) {
	for _, c := range columns {
		// Between commas, a quoted "1,2" is as likely a list as a number.
		if shown := c.shownMark(); shown != 0 && shown != delimiter {
			if mark != 0 && mark != shown {
				return 0
			}
			mark = shown
		}
	}
	return mark
}

// settle picks the column's decimal mark, and with it its kind.
func (c *column) settle(file, delimiter byte, options Options) error {
	given := decimalMarks[options.Decimal]
	shown := c.shownMark()
	c.mark = cmp.Or(given, shown, file)
	switch {
	case given != 0:
	case shown == delimiter:
		c.mark = '.'
		options.notice("%s stays text; if %q on line %d is a number, pass --decimal comma", c.name, c.marked, c.markedLine)
	case c.mark != 0:
	case c.marked != nil && c.point.isNumber() && c.comma.isNumber() && (delimiter == ';' || bytes.Contains(c.marked, []byte(","))):
		return ambiguous("line %d: %s in the column %s may have a decimal mark or a thousands separator; "+
			"pass --decimal point or --decimal comma", c.markedLine, c.marked, c.name)
	case delimiter == ',' || c.marked != nil:
		c.mark = '.'
	}

	c.kind = c.point
	if c.mark == ',' {
		c.kind = c.comma
	}
	if c.hasNonFinite && c.kind == empty {
		c.kind = textual
	} else if c.hasNonFinite {
		c.kind = c.kind.with(fractional)
	}
	// A total, a unit or "n/a" among numbers is worth a word. A code such as 01234 is not.
	if c.words > 0 && c.numbers > c.words && countDigits(c.word) < len(c.word) {
		options.notice("%s is text, because line %d has %.40q among its numbers", c.name, c.wordLine, c.word)
	}
	return nil
}

// declared is the column's type where its first value, as JSON, could suggest another.
func (c *column) declared() string {
	switch {
	case c.kind == textual && c.first != textual:
		return "string"
	case c.kind == fractional && c.first != fractional:
		return "double"
	case c.kind == huge:
		return "decimal(38,0)"
	}
	return ""
}

// appendValue appends a cell as JSON. What does not fit the column goes as text, which leaves it to the writer to rescue.
func (c *column) appendValue(out, cell []byte) []byte {
	trimmed := bytes.TrimSpace(cell)
	switch {
	case len(cell) == 0 || len(trimmed) == 0 && c.kind != textual:
		return append(out, "null"...)
	case c.kind == textual:
	case (c.kind == boolean || c.kind == empty) && isBoolean(trimmed):
		return append(out, bytes.ToLower(trimmed)...)
	case c.kind == fractional && nonFinite[string(trimmed)] != "":
		return jsonfmt.String(out, nonFinite[string(trimmed)])
	case c.kind.isNumber() || c.kind == empty:
		mark := c.mark
		if mark == 0 {
			mark = onlyMark(trimmed)
		}
		if number, k := appendNumber(out, trimmed, mark); mark != 0 && k.isNumber() {
			return number
		}
	case len(trimmed) < len(cell) && kindOf(trimmed, '.') == c.kind:
		cell = trimmed
	}
	return jsonfmt.String(out, cell)
}

// onlyMark is a mark under which a cell has its only reading as a number, or zero if it has two.
func onlyMark(cell []byte) byte {
	switch {
	case !bytes.ContainsAny(cell, ".,") || !kindOf(cell, ',').isNumber():
		return '.'
	case !kindOf(cell, '.').isNumber():
		return ','
	}
	return 0
}
