// Package terminal prints for people and, with --json, for programs. Text from users cannot steer the terminal through it.
package terminal

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// printable keeps text from users from steering the terminal, or breaking a line or a column.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Warn prints a line on standard error.
func Warn(text string) { fmt.Fprintln(os.Stderr, "lakemill:", printable(text)) }

// Say prints a line on standard output.
func Say(format string, args ...any) { fmt.Println(printable(fmt.Sprintf(format, args...))) }

// PrintJSON prints a value as one line.
func PrintJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Shorten cuts text to at most so many characters, and shows that it did.
func Shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// Size gives bytes as in "1.5 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Counted gives a number of things, as in "1 row" or "1,200 rows".
func Counted(n int64, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(n) + " " + thing
}

// Ago gives a time as in "3 minutes ago", and nil as "never".
func Ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return humanize.Time(*t)
}
