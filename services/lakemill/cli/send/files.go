package send

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/fileinput"
)

// standardInput is the path that stands for it.
const standardInput = "-"

// files is what publish is to read.
type files struct {
	paths   []string
	options fileinput.Options
	// raw makes each file one event, whose text is the file as it is.
	raw bool
	// total is the size of them all, and done how much has been read.
	total, done int64
	bar         *terminal.Progress
}

// check looks at every name first, so that a typo in the last does not leave half of the files sent.
func (f *files) check(paths []string) error {
	if err := f.options.Check(); err != nil {
		return command.WrongCall(err)
	}
	if f.raw && f.options.HasFlags() {
		return command.Usagef("--raw sends a file as it is, so it takes no flag that says how to read one")
	}
	f.paths = paths
	if len(paths) == 0 {
		f.paths = []string{standardInput}
	}
	for _, path := range f.paths {
		if path == standardInput {
			continue
		}
		info, err := os.Stat(path)
		if err != nil || info.IsDir() {
			return command.Usagef("%s is not a file that can be read", path)
		}
		f.total += info.Size()
	}
	return nil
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
	go func() { ended <- f.readAll(each) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *files) readAll(each func(fileEvent) error) error {
	for _, path := range f.paths {
		if err := f.readFile(path, each); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) readFile(path string, each func(fileEvent) error) error {
	name := "standard input"
	in := &countingReader{Reader: os.Stdin, files: f}
	if path != standardInput {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name = path
		in.Reader = file
	}

	options := f.options
	options.Name = path
	options.Notice = func(text string) { f.bar.Warn(name + ": " + text) }
	read := fileinput.Read
	if f.raw {
		read = readWhole
	}
	hadSound := false
	err := read(in, options, func(event fileinput.Event) error {
		first := !hadSound && event.Problem == ""
		hadSound = hadSound || first
		return each(fileEvent{Event: event, file: name, first: first})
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

// countingReader moves the progress bar.
type countingReader struct {
	io.Reader
	files *files
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.files.done += int64(n)
	r.files.bar.Set(r.files.done, r.files.total)
	return n, err
}
