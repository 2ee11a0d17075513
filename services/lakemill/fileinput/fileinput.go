// Package fileinput reads the files that people publish, as a stream of JSON events. Memory is bounded
// by the largest event. What cannot be read is passed on as text, and what can be read in two ways
// is refused before the first event.
package fileinput

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/ingest/format/avro"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

const (
	maxEvent = avro.MaxRecord
	maxDepth = tape.MaxDepth
	// lookAhead is how much of a file decides its encoding, its layout and its types.
	lookAhead = 1 << 20

	tooLarge = "larger than the limit of 64 MiB for one event"
	tooDeep  = "nesting deeper than the limit of 1000 levels"
	notUTF8  = "not UTF-8 (for a file from Windows, pass --encoding windows-1252)"
	notUTF16 = "not UTF-16, as the rest of the file is"
	not1252  = "has a byte that Windows-1252 lacks, so the file may be in another encoding; convert it, as with iconv -f NAME -t UTF-8"
)

// ErrAmbiguous means that the file can be read in more than one way, and that a flag must settle it.
var ErrAmbiguous = errors.New("the file is ambiguous")

func ambiguous(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrAmbiguous, fmt.Sprintf(format, args...))
}

// Event is one event, valid only during its call.
type Event struct {
	JSON []byte
	// Line is where the event starts, or its number in an Avro or a Parquet file.
	Line int
	// Problem is set if JSON is only the text that could not be read.
	Problem string
	// CutOff is set if that text runs to the file's end with no line end, as it does while the file is being written.
	CutOff bool
	// Types are the file's declared column types, as schema.ParsePin reads them, by dotted path. A
	// list's element adds nothing to the path. Avro and Parquet add the marks of rowbuild's outline. JSON input has none.
	Types map[string]string
}

// Read calls each with every event of a file, and returns its first error unchanged.
func Read(file io.Reader, options Options, each func(Event) error) error {
	if err := options.Check(); err != nil {
		return err
	}
	in, err := unpack(bufio.NewReaderSize(file, lookAhead))
	if err != nil {
		return fmt.Errorf("cannot unpack it: %w", err)
	}

	format := options.Format
	if format == "" {
		format = binaryFormat(in)
	}
	if format == "avro" || format == "parquet" {
		return readTyped(format, file, in, options, each)
	}

	if err := refuseForeign(in); err != nil {
		return err
	}
	text := &source{line: 1}
	text.in, text.notText = toUTF8(in, options)
	if format == "" {
		format = textFormat(text, options)
	}
	if format == "csv" || format == "tsv" {
		return readCSV(text, options, each)
	}
	return readJSON(text, each)
}

// readTyped reads an Avro or a Parquet file. It tells of the parts of its schema that cannot reach the table.
func readTyped(format string, original, in io.Reader, options Options, each func(Event) error) (err error) {
	hasRows := false
	noting := func(event Event) error {
		if !hasRows {
			noticeUntyped(event.Types, options)
		}
		hasRows = true
		return each(event)
	}
	if format == "avro" {
		err = readAvro(in, noting)
	} else {
		err = readParquet(original, in, noting)
	}
	if err == nil && !hasRows && options.Notice != nil {
		options.Notice("it has no rows, so it makes no table and adds no column")
	}
	return err
}

func noticeUntyped(types map[string]string, options Options) {
	if untyped := rowbuild.UntypedFields(types); len(untyped) > 0 && options.Notice != nil {
		options.Notice(fmt.Sprintf("no column is made for what has the type null: %.200q", strings.Join(untyped, ", ")))
	}
}

// fitHeader leaves the outline out of types that would with it be too long for a message's header, which JetStream limits
// to 64 KiB. A column then comes with its first value.
func fitHeader(types map[string]string) map[string]string {
	const longest = 60 << 10
	if header, _ := json.Marshal(types); len(header) <= longest { // strings give no error
		return types
	}
	return rowbuild.WithoutOutline(types)
}

func readAvro(in io.Reader, each func(Event) error) error {
	records, err := avro.OpenContainer(in)
	if err != nil {
		return err
	}
	types := fitHeader(records.Types())
	for number := 1; ; number++ {
		record, err := records.NextJSON()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := each(typedEvent(record, number, types)); err != nil {
			return err
		}
	}
}

// broken makes an event of text that could not be read. The server takes what it can from a
// message, so a line that it could take for events is marked with a leading "# ".
func broken(text []byte, line int, problem string) Event {
	const keptOfOversized = 1024
	if problem == tooLarge {
		text = text[:min(len(text), keptOfOversized)]
		problem += ", so only its start is kept"
	}
	var marked []byte
	for part := range bytes.Lines(bytes.TrimRight(text, "\r\n")) {
		if mayHoldEvents(part, len(marked) == 0, text) {
			marked = append(marked, "# "...)
		}
		marked = append(marked, part...)
	}
	return Event{JSON: marked, Line: line, Problem: problem}
}

// brokenLines is broken for text that was taken through its last line's end, if it has one.
func brokenLines(text []byte, line int, problem string) Event {
	event := broken(text, line, problem)
	event.CutOff = problem != tooLarge && len(text) > 0 && len(text) <= maxEvent && !isLineEnd(text[len(text)-1])
	return event
}

// mayHoldEvents reports whether the writer could make a row of a line of the whole text.
func mayHoldEvents(line []byte, first bool, whole []byte) bool {
	line = bytes.TrimSpace(line)
	if len(line) == 0 || line[0] != '{' && line[0] != '[' {
		return false
	}
	return !first || line[0] == '[' || json.NewDecoder(bytes.NewReader(whole)).Decode(new(json.RawMessage)) == nil
}

// typedEvent checks the little that a record from a typed file can have wrong.
func typedEvent(record []byte, number int, types map[string]string) Event {
	event := Event{JSON: record, Line: number}
	switch {
	case len(record) > maxEvent:
		event = broken(record, number, tooLarge)
	case record[0] != '{':
		event = broken(record, number, "not a record")
	case !utf8.Valid(record):
		event = broken(record, number, "a string is not UTF-8")
	}
	event.Types = types
	return event
}
