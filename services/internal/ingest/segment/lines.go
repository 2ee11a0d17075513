package segment

import (
	"bytes"
	"strconv"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// A row is a line of COPY's text format, with a value for each column of the shape. Values are parted by tabs, and are
// printed with DateStyle=ISO, TimeZone=UTC, IntervalStyle=iso_8601, bytea_output=hex and extra_float_digits=3.
//
// The lines of a Copy are rows. Each line of Changes starts with one of the bytes below, and then has what that names.
const (
	// At gives the position that the next change follows: its LSN and its count, in decimal and parted by a tab. Each change
	// adds one to that count. A segment's first line is one of these.
	At = '@'
	// Insert and Update have the new row.
	Insert = 'I'
	Update = 'U'
	// OldKey comes just before an Update that may have changed the key, and is no change of its own. Only the key's values
	// of its row count, and so it is with Delete.
	OldKey = 'K'
	Delete = 'D'
	// Truncate has nothing more.
	Truncate = 'T'
)

// These are whole values. COPY doubles each backslash of a text, so it never prints the last two.
const (
	Null = `\N`
	// Unchanged stands for a large value that an Update has left as it was.
	Unchanged = `\U`
	// TooLarge is followed by the size of a value that was left out, in bytes and in decimal.
	TooLarge = `\X`
)

// AppendAt appends a line of the kind At.
func AppendAt(lines []byte, position pgmirror.Position) []byte {
	lines = append(lines, At)
	lines = strconv.AppendUint(lines, uint64(position.LSN), 10)
	lines = append(lines, '\t')
	lines = strconv.AppendUint(lines, position.Changes, 10)
	return append(lines, '\n')
}

// ParseAt reads a line of the kind At, without its end.
func ParseAt(line []byte) (position pgmirror.Position, ok bool) {
	lsnText, countText, _ := bytes.Cut(line[1:], []byte("\t"))
	lsn, lsnErr := strconv.ParseUint(string(lsnText), 10, 64)
	count, countErr := strconv.ParseUint(string(countText), 10, 64)
	return pgmirror.Position{LSN: pgmirror.LSN(lsn), Changes: count}, lsnErr == nil && countErr == nil
}

// escapes has the letter that follows the backslash, for each byte that a value cannot hold as it is.
var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// AppendValue appends the text of a value. COPY itself also writes \b, \f and \v.
func AppendValue(line, text []byte) []byte {
	plainFrom := 0
	for i, c := range text {
		if letter := escapes[c]; letter != 0 {
			line = append(line, text[plainFrom:i]...)
			line = append(line, '\\', letter)
			plainFrom = i + 1
		}
	}
	return append(line, text[plainFrom:]...)
}

// AppendTooLarge appends what stands for a value of so many bytes, for which its row has no room.
func AppendTooLarge(line []byte, size int) []byte {
	line = append(line, TooLarge...)
	return strconv.AppendInt(line, int64(size), 10)
}
