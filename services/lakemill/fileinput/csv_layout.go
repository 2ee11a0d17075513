package fileinput

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// layoutRows is how many rows decide the delimiter and the header.
const layoutRows = 200

// sample parses up to most rows from the look-ahead, without taking them, and leaves out empty ones.
func (s *source) sample(delimiter byte, most int) (rows []*csvRow) {
	_, more := s.at(lookAhead)
	ahead := source{buf: s.rest()[:min(lookAhead, len(s.rest()))], err: io.EOF, line: s.line}
	if more {
		ahead.err = io.ErrUnexpectedEOF // which keeps out the row that the look-ahead cuts
	}
	for r := new(csvRow); len(rows) < most && ahead.readRow(r, delimiter); {
		if !r.isEmpty() {
			rows = append(rows, r)
			r = new(csvRow)
		}
	}
	return rows
}

// usualCells is the commonest number of cells in a row, and how many rows have it.
func usualCells(rows []*csvRow) (cells, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		n := len(r.ends)
		counts[n]++
		if n > 0 && (counts[n] > count || counts[n] == count && cells == 1) {
			cells = n
			count = counts[n]
		}
	}
	return cells, count
}

// excelHint is the first line by which a file tells Excel its delimiter.
var excelHint = regexp.MustCompile(`\A"?sep=([[:punct:]\t])"?[\r\n]`)

// findDelimiter goes by the flag, then by a hint, and then by which delimiter cuts the most rows evenly.
func findDelimiter(text *source, options Options) (byte, error) {
	given := options.delimiter()
	text.load(len(`"sep=;"`))
	if hint := excelHint.FindSubmatch(text.rest()); hint != nil {
		given = cmp.Or(given, hint[1][0])
		text.takeLine(nil)
	}
	if given != 0 {
		return given, nil
	}

	var best []byte
	var bestScore int
	for _, delimiter := range []byte("\t,;|") {
		rows := text.sample(delimiter, layoutRows)
		cells, count := usualCells(rows)
		if cells < 2 && len(rows) > 0 && len(rows[0].ends) > 1 {
			// This may be a header over rows that are mostly broken.
			cells = len(rows[0].ends)
			count = 1
		}
		if cells > 1 && count > bestScore {
			best = nil
			bestScore = count
		}
		if cells > 1 && count == bestScore {
			best = append(best, delimiter)
		}
	}

	switch named := options.namedFormat(); {
	case len(best) == 0 && named == "" && options.Format == "" && !options.describesCSV():
		return 0, ambiguous("it is not JSON, and has no commas, semicolons or tabs between cells; " +
			"pass --format csv for a single column, --delimiter, or --format json")
	case len(best) == 0 && (named == "tsv" || options.Decimal != ""):
		return '\t', nil
	case len(best) == 0:
		return ',', nil
	case len(best) > 1 && best[0] != '\t':
		return 0, ambiguous("both %q and %q cut its rows evenly; pass --delimiter", best[0], best[1])
	}
	return best[0], nil
}

// findHeader returns the index of the header in rows. What lies above it is a title.
func findHeader(rows []*csvRow) (int, error) {
	const tallestTitle = 20
	cells, _ := usualCells(rows)
	width := 0
	for _, r := range rows {
		if len(r.ends) == cells {
			width = max(width, r.width())
		}
	}
	// first is the first row that could be a header, and full the first that is as wide as the data.
	first := max(0, slices.IndexFunc(rows, func(r *csvRow) bool { return r.width() >= min(2, width) }))
	full := slices.IndexFunc(rows, func(r *csvRow) bool { return r.width() >= width })
	header := first
	if full > first && full < min(tallestTitle, len(rows)-1) && !hasValues(rows[full]) {
		// A title with a comma in it and a header that lacks a name look alike.
		apart := rows[full].line > rows[full-1].line+1
		header = full
		if !apart && !slices.ContainsFunc(rows[full+1:], hasValues) {
			return 0, ambiguous("line %d or line %d may be the header; pass --header-line", rows[first].line, rows[full].line)
		}
	}
	switch {
	case header > tallestTitle || header > 0 && header == len(rows)-1:
		return 0, ambiguous("line %d or line %d may be the header; pass --header-line", rows[0].line, rows[header].line)
	case header+1 < len(rows) && hasValues(rows[header]) && sameShape(rows[header], rows[header+1]) &&
		!namesYears(rows[header], rows[header+1:]):
		return 0, ambiguous("line %d looks like data and not like column names; "+
			"pass --no-header, or --header-line with the line that has the names", rows[header].line)
	}
	return header, nil
}

func isValue(cell []byte) bool { return kindOf(cell, '.') > textual || kindOf(cell, ',') > textual }

// hasValues reports whether a row has a number, a time or a truth value.
func hasValues(r *csvRow) bool {
	for i := range r.ends {
		if isValue(r.trimmed(i)) {
			return true
		}
	}
	return false
}

var year = regexp.MustCompile(`\A(19|20)\d\d\z`)

// namesYears reports whether a row is a header such as "district,2021,2022": it has a name, its only values are years, and
// no cell below one of those is a year.
func namesYears(header *csvRow, rows []*csvRow) bool {
	hasName := false
	for i := range header.ends {
		cell := header.trimmed(i)
		if !isValue(cell) {
			hasName = hasName || len(cell) > 0
			continue
		}
		if !year.Match(cell) || slices.ContainsFunc(rows, func(r *csvRow) bool { return year.Match(r.trimmed(i)) }) {
			return false
		}
	}
	return hasName
}

// sameShape reports whether two rows have their numbers, times and truth values in the same cells.
func sameShape(a, b *csvRow) bool {
	for i := range a.ends {
		if x, y := a.trimmed(i), b.trimmed(i); len(y) > 0 && isValue(x) != isValue(y) {
			return false
		}
	}
	return true
}

// columnNames makes up a name where the header has none, or has one twice.
func columnNames(header *csvRow, options Options) []string {
	names := make([]string, len(header.ends))
	uses := map[string]int{}
	for i := range names {
		if !options.NoHeader {
			names[i] = string(bytes.TrimSpace(bytes.TrimPrefix(header.cell(i), []byte(byteOrderMark))))
			uses[names[i]] = 1
		}
	}

	given := map[string]bool{}
	for i, name := range names {
		base := name
		if name == "" {
			base = fmt.Sprintf("column_%d", i+1)
		}
		names[i] = base
		for given[names[i]] || names[i] != name && uses[names[i]] > 0 {
			uses[base]++
			names[i] = fmt.Sprintf("%s_%d", base, uses[base])
		}
		given[names[i]] = true
		if name != "" && names[i] != name {
			options.notice("the header has %q twice, so column %d is named %q", name, i+1, names[i])
		}
	}
	return names
}
