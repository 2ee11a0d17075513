package main

import (
	"encoding/csv"
	"os"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// defuse puts an apostrophe before text that a spreadsheet would run as a formula.
func defuse(text string) string {
	if start := strings.TrimLeft(text, " "); start != "" && strings.ContainsAny(string([]rune(start)[:1]), "=+-@\t\r\n＝＋－＠") {
		return "'" + text
	}
	return text
}

func csvPrinter(root *schema.Field) rowPrinter {
	out, headings := csv.NewWriter(os.Stdout), make([]string, len(root.Children))
	for i, column := range root.Children {
		headings[i] = defuse(column.Name)
	}
	_ = out.Write(headings) // flush returns the first error
	return rowPrinter{func(r []byte) error {
		cells := cellsOf(root, r)
		for i, column := range root.Children {
			// A negative number is a number.
			if kind := column.Kind; kind == schema.String || kind == schema.Binary || kind == schema.Fixed || cells[i] == "-Infinity" {
				cells[i] = defuse(cells[i])
			}
		}
		return out.Write(cells)
	}, func() error { out.Flush(); return out.Error() }}
}
