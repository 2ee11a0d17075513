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
		return csvPrinter(newLayout(root, s.columns))
	} else if !s.JSON && s.format != "json" {
		return gridPrinter(newLayout(root, s.columns))
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	return rowPrinter{func(r []byte) error {
		line, _ := row.AppendJSON(out.AvailableBuffer(), root, r, 0)
		_, err := out.Write(append(line, '\n'))
		return err
	}, out.Flush}
}

// gridPrinter aligns a thousand rows at a time, and shortens long values.
func gridPrinter(l layout) rowPrinter {
	out := terminal.NewGrid(l.headings()...)
	rows := 0
	return rowPrinter{func(r []byte) error {
		cells := l.cells(r)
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
