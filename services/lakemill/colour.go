package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// colour is a code of two digits, so that painted cells of a column stay aligned. The zero one is the terminal's own.
type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

var colourful = sync.OnceValue(func() bool {
	return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
})

// paint makes text printable, and on a terminal colours it.
func paint(c colour, text string) string {
	if !colourful() {
		return printable(text)
	}
	return "\x1b[" + string(cmp.Or(c, "39")) + "m" + printable(text) + "\x1b[0m"
}

// addPainted adds a row whose second cell has a colour. Every row of the grid must be added so.
func (g grid) addPainted(c colour, cells ...string) {
	for i, cell := range cells {
		if cells[i] = printable(cell); i == 1 {
			cells[i] = paint(c, cell)
		}
	}
	fmt.Fprintln(g.out, strings.Join(cells, "\t"))
}
