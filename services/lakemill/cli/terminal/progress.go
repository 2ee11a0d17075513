package terminal

import (
	"fmt"
	"os"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// Progress is a bar of bytes on a terminal, and nothing elsewhere.
type Progress struct {
	bars *mpb.Progress
	bar  *mpb.Bar
}

// NewProgress shows a bar until End.
func NewProgress(title string) *Progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return &Progress{}
	}
	bars := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(40))
	bar := bars.AddBar(0, mpb.PrependDecorators(decor.Name(title)), mpb.AppendDecorators(decor.CountersKibiByte("% .1f / % .1f")))
	return &Progress{bars, bar}
}

// Set moves the bar.
func (p *Progress) Set(done, total int64) {
	if p.bar != nil {
		p.bar.SetTotal(max(total, done), false)
		p.bar.SetCurrent(done)
	}
}

// Warn prints above the bar.
func (p *Progress) Warn(text string) {
	if p.bar == nil {
		Warn(text)
	} else {
		fmt.Fprintln(p.bars, "lakemill:", printable(text))
	}
}

// End removes the bar. It may be called twice.
func (p *Progress) End() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.bars.Wait()
	}
	p.bar = nil
}
