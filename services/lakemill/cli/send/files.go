package send

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/fileinput"
)

// files is what publish is to read.
type files struct {
	sources []source
	options fileinput.Options
	// raw makes each file one event, whose text is the file as it is.
	raw bool
	// total is the size of them all, and done how much has been read.
	total, done int64
	bar         *terminal.Progress
	// quiet leaves out the notices about how a file is read.
	quiet bool
	// heldBack, unless it is nil, gets the place of each event that is cut off, and those events are left out.
	heldBack map[string]bool
}

// check looks at every name first, so that a typo in the last does not leave half of the files sent.
func (f *files) check(ctx context.Context, a *access.Flags, paths []string) error {
	if err := f.options.Check(); err != nil {
		return command.WrongCall(err)
	}
	if f.raw && f.options.HasFlags() {
		return command.Usagef("--raw sends a file as it is, so it takes no flag that says how to read one")
	}
	if len(paths) == 0 {
		paths = []string{standardInput}
	}
	for _, path := range paths {
		found, err := findSources(ctx, a, path)
		if err != nil {
			return err
		}
		f.sources = append(f.sources, found...)
	}
	for _, file := range f.sources {
		f.total += file.size
	}
	return nil
}

// silent returns a reader of the same files that shows nothing.
func (f *files) silent() *files {
	return &files{sources: f.sources, options: f.options, raw: f.raw, bar: &terminal.Progress{}, quiet: true, heldBack: f.heldBack}
}

// advance moves the progress bar.
func (f *files) advance(bytes int64) {
	f.done += bytes
	f.bar.Set(f.done, f.total)
}

// fileEvent is an event with the name of its file. first is set for the file's first sound event, whose types are the file's.
type fileEvent struct {
	fileinput.Event
	file  string
	first bool
}

// place is where the event is, as in orders.jsonl:12.
func (e fileEvent) place() string {
	if e.Line == 0 {
		return e.file
	}
	return fmt.Sprintf("%s:%d", e.file, e.Line)
}

// read calls each with every event of the files, in order. A read from a terminal or a pipe cannot be interrupted, so
// when the context ends that is left behind, and may still call each.
func (f *files) read(ctx context.Context, each func(fileEvent) error) error {
	ended := make(chan error, 1)
	go func() { ended <- f.readAll(ctx, each) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *files) readAll(ctx context.Context, each func(fileEvent) error) error {
	for _, file := range f.sources {
		if err := f.readFile(ctx, file, each); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) readFile(ctx context.Context, file source, each func(fileEvent) error) error {
	name := file.name
	opened, err := file.open(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	in := &countingReader{Reader: opened, ctx: ctx, files: f}

	options := f.options
	options.Name = name
	options.Notice = func(text string) {
		if !f.quiet {
			f.bar.Warn(name + ": " + text)
		}
	}
	read := fileinput.Read
	if f.raw {
		read = readWhole
	}
	hadSound := false
	err = read(in, options, func(event fileinput.Event) error {
		first := !hadSound && event.Problem == ""
		hadSound = hadSound || first
		placed := fileEvent{Event: event, file: name, first: first}
		if event.CutOff && f.heldBack != nil {
			f.heldBack[placed.place()] = true
			return nil
		}
		return each(placed)
	})
	if errors.Is(err, fileinput.ErrAmbiguous) {
		return command.Usagef("%s: %v", name, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// readWhole gives all of a file as one event.
func readWhole(file io.Reader, _ fileinput.Options, each func(fileinput.Event) error) error {
	body, err := io.ReadAll(io.LimitReader(file, format.MaxBody+1))
	if err != nil {
		return err
	}
	if len(body) > format.MaxBody {
		return fmt.Errorf("it is larger than %s, which no message can be", terminal.Size(format.MaxBody))
	}
	return each(fileinput.Event{JSON: body})
}

// countingReader moves the progress bar, and ends with its context.
type countingReader struct {
	io.Reader
	ctx   context.Context
	files *files
}

func (r *countingReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.Reader.Read(p)
	r.files.advance(int64(n))
	return n, err
}
