package read

import (
	"encoding/csv"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// defuse puts an apostrophe before text that a spreadsheet would run as a formula.
func defuse(text string) string {
	const formulaStarts = "=+-@\t\r\n＝＋－＠"
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(text, " "))
	if strings.ContainsRune(formulaStarts, first) {
		return "'" + text
	}
	return text
}

func csvPrinter(l layout) rowPrinter {
	out := csv.NewWriter(os.Stdout)
	headings := l.headings()
	for i, heading := range headings {
		headings[i] = defuse(heading)
	}
	_ = out.Write(headings) // flush returns the first error

	printRow := func(r []byte) error {
		cells := l.cells(r)
		for i, path := range l.columns {
			column := path.Last()
			// A negative number keeps its sign, since a spreadsheet reads it as a number.
			isText := column.Kind == schema.String || column.Kind == schema.Binary || column.Kind == schema.Fixed
			if isText || cells[i] == "-Infinity" {
				cells[i] = defuse(cells[i])
			}
		}
		return out.Write(cells)
	}
	flush := func() error {
		out.Flush()
		return out.Error()
	}
	return rowPrinter{printRow, flush}
}
