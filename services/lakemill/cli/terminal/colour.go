package terminal

import (
	"cmp"
	"os"
	"sync"

	"golang.org/x/term"
)

// Colour is a code of two digits, so that painted cells of a column stay aligned. The zero one is the terminal's own.
type Colour string

const (
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

var colourful = sync.OnceValue(func() bool {
	return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
})

// Paint makes text printable, and on a terminal colours it.
func Paint(c Colour, text string) string {
	if !colourful() {
		return printable(text)
	}
	return "\x1b[" + string(cmp.Or(c, "39")) + "m" + printable(text) + "\x1b[0m"
}
