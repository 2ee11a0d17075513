package terminal

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
)

// Grid prints aligned columns.
type Grid struct{ out *tabwriter.Writer }

// NewGrid begins with a row of headings, if there are any.
func NewGrid(headings ...string) Grid {
	g := Grid{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		g.Add(headings...)
	}
	return g
}

// Add adds a row.
func (g Grid) Add(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = printable(cell)
	}
	fmt.Fprintln(g.out, strings.Join(shown, "\t"))
}

// Flush prints the rows that were added since the last Flush.
func (g Grid) Flush() error { return g.out.Flush() }

// AddPainted adds a row whose second cell has a colour. Every row of the grid must be added so.
func (g Grid) AddPainted(c Colour, cells ...string) {
	for i, cell := range cells {
		if i == 1 {
			cells[i] = Paint(c, cell)
		} else {
			cells[i] = printable(cell)
		}
	}
	fmt.Fprintln(g.out, strings.Join(cells, "\t"))
}
