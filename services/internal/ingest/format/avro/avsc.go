package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
)

// Compile checks the text of an .avsc file, and returns it without white space. An error starts with the given place,
// and a line and a column.
func Compile(place, text string) ([]byte, error) {
	if _, err := OpenBare(format.Options{Schema: []byte(text)}); err != nil {
		before := text[:offsetOf(err, text)]
		line := 1 + strings.Count(before, "\n")
		column := 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
		return nil, fmt.Errorf("%s:%d:%d: %w", place, line, column, err)
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(text))
	return compact.Bytes(), err
}

var quotedName = regexp.MustCompile(`"[^"]*"`)

// offsetOf finds an error in the text: where the JSON breaks, or else the first use of the name that it quotes. For an
// error that quotes none, it is the start of the schema.
func offsetOf(err error, text string) int {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return min(max(int(syntax.Offset)-1, 0), len(text))
	}
	return max(strings.Index(text, quotedName.FindString(err.Error())), 0)
}
