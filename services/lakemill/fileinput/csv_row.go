package fileinput

import "bytes"

// csvRow is one CSV record, cut into cells. encoding/csv would lose a broken record's text, turn CRLF
// within a cell into LF, and let an open quote take the following rows with it.
type csvRow struct {
	// text holds the cells without their quoting, and ends says where each stops.
	text   []byte
	ends   []int
	quoted []bool
	// raw is the record as it was written.
	raw  []byte
	line int
	// problem is set if the record cannot be cut into cells.
	problem string
}

func (r *csvRow) cell(i int) []byte {
	switch {
	case i >= len(r.ends):
		return nil
	case i == 0:
		return r.text[:r.ends[0]]
	}
	return r.text[r.ends[i-1]:r.ends[i]]
}

func (r *csvRow) trimmed(i int) []byte { return bytes.TrimSpace(r.cell(i)) }

// width counts the cells up to the last that holds something.
func (r *csvRow) width() int {
	n := len(r.ends)
	for n > 0 && len(r.trimmed(n-1)) == 0 {
		n--
	}
	return n
}

// isSpaced reports whether a space follows each delimiter that bare text follows.
func (r *csvRow) isSpaced() bool {
	for i := 1; i < len(r.ends); i++ {
		if cell := r.cell(i); len(cell) > 0 && !r.quoted[i] && cell[0] != ' ' {
			return false
		}
	}
	return true
}

func (r *csvRow) isEmpty() bool { return r.problem == "" && r.width() == 0 }

// readRow reads the next record into r, and reports false at the end of the text.
func (s *source) readRow(r *csvRow, delimiter byte) bool {
	if _, ok := s.at(0); !ok {
		return false
	}
	r.line = s.line
	end, problem := s.scanRow(r, delimiter, true)
	if problem != "" && problem != tooLarge && delimiter == '\t' {
		// Much TSV is written without quoting, so a quote may be just a character.
		s.wasted += int64(end)
		end, problem = s.scanRow(r, delimiter, false)
	}
	if s.failure(end) != nil {
		return false
	}

	r.problem = problem
	if problem != "" {
		s.wasted += int64(end)
		r.text = r.text[:0]
		r.ends = r.ends[:0]
		r.raw = s.takeLine(r.raw[:0])
		if len(r.raw) > maxEvent {
			r.problem = tooLarge
		} else if problem == tooLarge {
			r.problem = "a quote is not closed within the limit of 64 MiB for one event"
		}
		return true
	}
	r.raw = append(r.raw[:0], s.take(end)...)
	r.raw = s.takeLine(r.raw)
	return true
}

// scanRow returns the offset of the record's line end, or of its problem.
func (s *source) scanRow(r *csvRow, delimiter byte, quoting bool) (at int, problem string) {
	const mostCells = 1 << 20
	r.text = r.text[:0]
	r.ends = r.ends[:0]
	r.quoted = r.quoted[:0]
	for ; len(r.ends) < mostCells; at++ {
		first := s.skipPadding(at, delimiter)
		opening, _ := s.at(first)
		quoted := opening == '"' && quoting
		r.quoted = append(r.quoted, quoted)
		if quoted {
			at, problem = s.scanQuoted(r, first+1)
			if problem != "" {
				return at, problem
			}
			at = s.skipPadding(at, delimiter)
			if c, ok := s.at(at); ok && c != delimiter && !isLineEnd(c) {
				return at, "a quote is not closed, or text follows it"
			}
		}

		c, ok := s.at(at)
		for ; ok && c != delimiter && !isLineEnd(c) && at <= maxEvent; c, ok = s.at(at) {
			r.text = append(r.text, c)
			at++
		}
		r.ends = append(r.ends, len(r.text))
		if at > maxEvent {
			return at, tooLarge
		}
		if c != delimiter {
			return at, ""
		}
	}
	return at, "more than a million cells"
}

func (s *source) skipPadding(at int, delimiter byte) int {
	for c, _ := s.at(at); c == ' ' && c != delimiter && at <= maxEvent; c, _ = s.at(at) {
		at++
	}
	return at
}

// scanQuoted adds the content of a quoted cell to r, and returns the offset after its closing quote.
func (s *source) scanQuoted(r *csvRow, at int) (end int, problem string) {
	for ; at <= maxEvent; at++ {
		c, ok := s.at(at)
		if !ok || isLineEnd(c) && !s.maySpanLines() {
			return at, "a quote is not closed"
		}
		if c == '"' {
			at++
			if next, _ := s.at(at); next != '"' {
				return at, ""
			}
		}
		r.text = append(r.text, c)
	}
	return at, tooLarge
}
