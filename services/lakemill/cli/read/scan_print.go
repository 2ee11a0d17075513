package read

import (
	"bufio"
	"os"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

type rowPrinter struct {
	print func(r []byte) error
	flush func() error
}

func (s *scanner) printer(root *schema.Field) rowPrinter {
	if s.format == "csv" {
		return csvPrinter(root)
	} else if !s.JSON && s.format != "json" {
		return gridPrinter(root)
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	return rowPrinter{func(r []byte) error {
		line, _ := row.AppendJSON(out.AvailableBuffer(), root, r, 0)
		_, err := out.Write(append(line, '\n'))
		return err
	}, out.Flush}
}

// gridPrinter aligns a thousand rows at a time, and shortens long values.
func gridPrinter(root *schema.Field) rowPrinter {
	headings := make([]string, len(root.Children))
	for i, column := range root.Children {
		headings[i] = column.Name
	}
	out := terminal.NewGrid(headings...)
	rows := 0
	return rowPrinter{func(r []byte) error {
		cells := row.Cells(root, r)
		for i := range cells {
			cells[i] = terminal.Shorten(cells[i], 48)
		}
		out.Add(cells...)
		rows++
		if rows%1000 == 0 {
			return out.Flush()
		}
		return nil
	}, out.Flush}
}
