package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/lakemill/lakemill/events"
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

func warn(text string) { fmt.Fprintln(os.Stderr, "lakemill:", printable(text)) }

func say(format string, args ...any) { fmt.Println(printable(fmt.Sprintf(format, args...))) }

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// grid prints aligned columns.
type grid struct{ out *tabwriter.Writer }

func newGrid(headings ...string) grid {
	g := grid{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		g.add(headings...)
	}
	return g
}

func (g grid) add(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = printable(cell)
	}
	fmt.Fprintln(g.out, strings.Join(shown, "\t"))
}

func (g grid) flush() error { return g.out.Flush() }

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func counted(n int64, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(n) + " " + thing
}

func ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return humanize.Time(*t)
}

// commitText says what a commit did.
func commitText(c events.Commit) string {
	text := fmt.Sprintf("%s in %s", counted(c.AddedRows, "row"), counted(c.AddedFiles, "file"))
	if c.Operation == "replace" {
		text = fmt.Sprintf("%s rewritten as %s", counted(c.RemovedFiles, "file"), humanize.Comma(c.AddedFiles))
	} else if c.RemovedFiles > 0 {
		text += fmt.Sprintf(", %s replaced", counted(c.RemovedFiles, "file"))
	}
	if c.Origin == events.OriginOutside {
		text += ", by an engine"
	}
	if c.Rejected > 0 {
		text += fmt.Sprintf(", %s rejected", humanize.Comma(c.Rejected))
	}
	if c.Rescued > 0 {
		text += fmt.Sprintf(", %s rescued", counted(c.Rescued, "value"))
	}
	for _, key := range slices.Sorted(maps.Keys(c.CommitInfo.Tags)) {
		text += fmt.Sprintf(", %s=%s", key, c.CommitInfo.Tags[key])
	}
	return text
}

// progress is a bar of bytes on a terminal, and nothing elsewhere.
type progress struct {
	bars *mpb.Progress
	bar  *mpb.Bar
}

func newProgress(title string) *progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return &progress{}
	}
	bars := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(40))
	return &progress{bars, bars.AddBar(0, mpb.PrependDecorators(decor.Name(title)), mpb.AppendDecorators(decor.CountersKibiByte("% .1f / % .1f")))}
}

func (p *progress) set(done, total int64) {
	if p.bar != nil {
		p.bar.SetTotal(max(total, done), false)
		p.bar.SetCurrent(done)
	}
}

// warn prints above the bar.
func (p *progress) warn(text string) {
	if p.bar == nil {
		warn(text)
	} else {
		fmt.Fprintln(p.bars, "lakemill:", printable(text))
	}
}

func (p *progress) end() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.bars.Wait()
	}
	p.bar = nil
}
