package fileinput

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// typingRows is the most rows of the look-ahead that decide the columns' types.
const typingRows = 10_000

// sheet is what the start of a CSV file says about the rest.
type sheet struct {
	header  csvRow
	columns []*column
	// required counts the cells that a row must have: those up to the last name in the header.
	required int
	types    map[string]string
	// spaced says that the file puts a space after every delimiter.
	spaced bool
	// notText is that of the source.
	notText func() string
	out     []byte
}

func readCSV(text *source, options Options, each func(Event) error) error {
	for text.line < options.HeaderLine {
		if _, ok := text.at(0); !ok {
			return fmt.Errorf("the file ends before line %d; correct --header-line", options.HeaderLine)
		}
		text.takeLine(nil)
	}
	delimiter, err := findDelimiter(text, options)
	if err != nil {
		return err
	}
	s := &sheet{types: map[string]string{}, notText: text.notText}
	found, err := s.readHeader(text, delimiter, options)
	if !found {
		return err
	}
	if err := s.typeColumns(text.sample(delimiter, typingRows), delimiter, options); err != nil {
		return err
	}

	rows := 0
	for r := new(csvRow); text.readRow(r, delimiter); {
		if r.isEmpty() {
			continue
		}
		rows++
		if s.repeatsHeader(r, options) {
			options.notice("line %d repeats the header, and is skipped", r.line)
		} else if err := each(s.event(r)); err != nil {
			return err
		}
	}
	if err := text.failure(len(text.rest())); err != nil || rows > 0 {
		return err
	}
	options.notice("it has a header and no rows; if line %d is data, pass --no-header", s.header.line)
	return nil
}

// readHeader takes the title and the header, and reports false if the file has neither.
func (s *sheet) readHeader(text *source, delimiter byte, options Options) (bool, error) {
	rows := text.sample(delimiter, layoutRows)
	if len(rows) == 0 {
		for r := new(csvRow); text.readRow(r, delimiter); {
			if !r.isEmpty() {
				return false, fmt.Errorf("no header ends within the first %d MiB; "+
					"check the file's format, or pass --header-line", lookAhead>>20)
			}
		}
		return false, text.failure(len(text.rest()))
	}

	s.header = *rows[0]
	if options.HeaderLine == 0 && !options.NoHeader {
		at, err := findHeader(rows)
		if err != nil {
			return false, err
		}
		s.header = *rows[at]
		if hasValues(rows[at]) && namesYears(rows[at], rows[at+1:]) {
			options.notice("took the years on line %d as column names; if that line is data, pass --no-header", s.header.line)
		}
		if at > 0 {
			options.notice("took line %d as the header and skipped the title above it; if that is wrong, pass --header-line", s.header.line)
		}
	}

	switch {
	case s.header.problem != "":
		return false, fmt.Errorf("the header on line %d is broken: %s; mend it, or pass --header-line", s.header.line, s.header.problem)
	case !utf8.Valid(s.header.raw) || bytes.IndexByte(s.header.raw, 0) >= 0:
		return false, fmt.Errorf("the header on line %d is not text; check the file's format, or pass --encoding", s.header.line)
	case options.NoHeader:
		s.required = len(s.header.ends)
	default:
		for text.line < s.header.line {
			text.takeLine(nil)
		}
		text.take(len(s.header.raw))
		s.required = s.header.width()
	}
	for i, name := range columnNames(&s.header, options) {
		optional := !options.NoHeader && len(s.header.trimmed(i)) == 0
		s.columns = append(s.columns, &column{name: name, key: jsonfmt.Key(name), optional: optional})
	}
	return true, nil
}

// typeColumns gives each column its kind, from a sample of the rows.
func (s *sheet) typeColumns(rows []*csvRow, delimiter byte, options Options) error {
	s.spaced = s.header.isSpaced() && bytes.Contains(s.header.raw, []byte{delimiter, ' '})
	for _, r := range slices.DeleteFunc(rows, func(r *csvRow) bool { return s.problem(r) != "" || s.repeatsHeader(r, options) }) {
		s.spaced = s.spaced && r.isSpaced()
		for i, c := range s.columns[:min(len(s.columns), len(r.ends))] {
			c.observe(r.trimmed(i), r.line)
		}
	}
	mark := fileMark(s.columns, delimiter)
	for _, c := range s.columns {
		if err := c.settle(mark, delimiter, options); err != nil {
			return err
		}
		if declared := c.declared(); declared != "" {
			s.types[c.name] = declared
		}
	}
	return nil
}

// repeatsHeader finds the seams of a file joined from several. In a single column, such a row may be data.
func (s *sheet) repeatsHeader(r *csvRow, options Options) bool {
	if options.NoHeader || s.required <= 1 || len(r.ends) != len(s.header.ends) || len(r.text) < len(s.header.text) {
		return false
	}
	raw := bytes.TrimPrefix(r.raw, []byte(byteOrderMark))
	return bytes.Equal(bytes.TrimSpace(raw), bytes.TrimSpace(s.header.raw))
}

// problem says why a row makes no event, or is "".
func (s *sheet) problem(r *csvRow) string {
	switch {
	case r.problem != "":
		return r.problem
	case len(r.ends) < s.required || r.width() > len(s.columns):
		return fmt.Sprintf("expected %d cells, found %d", len(s.columns), len(r.ends))
	case !utf8.Valid(r.raw):
		return s.notText()
	}
	return ""
}

func (s *sheet) event(r *csvRow) Event {
	event := Event{Line: r.line, Problem: s.problem(r)}
	if event.Problem == "" {
		event.JSON = s.object(r)
		if len(event.JSON) > maxEvent {
			event.Problem = tooLarge
		}
	}
	if event.Problem != "" {
		event = brokenLines(r.raw, r.line, event.Problem)
	}
	event.Types = s.types
	return event
}

func (s *sheet) object(r *csvRow) []byte {
	s.out = append(s.out[:0], '{')
	for i, c := range s.columns[:min(len(s.columns), len(r.ends))] {
		if c.optional && len(r.trimmed(i)) == 0 {
			continue
		}
		if len(s.out) > 1 {
			s.out = append(s.out, ',')
		}
		cell := r.cell(i)
		if s.spaced && i > 0 && !r.quoted[i] {
			cell = bytes.TrimPrefix(cell, []byte(" "))
		}
		s.out = append(s.out, c.key...)
		s.out = c.appendValue(s.out, cell)
	}
	s.out = append(s.out, '}')
	return s.out
}
