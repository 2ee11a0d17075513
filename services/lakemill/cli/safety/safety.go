// Package safety stands before the commands that destroy data. Such a command first shows what it would do. Then it
// asks on a terminal, and needs --yes anywhere else.
package safety

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

// Flags are those of every command that destroys data.
type Flags struct {
	Yes, DryRun bool
}

// Declare adds the flags to a command.
func (f *Flags) Declare(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.Yes, "yes", "y", false, "do not ask; needed where there is no terminal")
	flags.BoolVar(&f.DryRun, "dry-run", false, "only show what would be done")
}

var errDeclined = errors.New("nothing was changed")

// Confirm reports whether the command may go on, once it has shown what it would do. question is such as "Drop it?".
// It returns false with no error only for a dry run.
func (f *Flags) Confirm(ctx context.Context, question string) (bool, error) {
	var keyboard io.Reader
	if term.IsTerminal(int(os.Stdin.Fd())) {
		keyboard = os.Stdin
	}
	return f.confirm(ctx, question, keyboard, os.Stderr)
}

// confirm takes a nil keyboard where there is no terminal.
func (f *Flags) confirm(ctx context.Context, question string, keyboard io.Reader, screen io.Writer) (bool, error) {
	switch {
	case f.DryRun:
		return false, nil
	case f.Yes:
		return true, nil
	case keyboard == nil:
		return false, command.Usagef("%w, since there is no terminal to ask on; add --yes to go on", errDeclined)
	}
	if _, err := fmt.Fprintf(screen, "%s [y/N] ", question); err != nil {
		return false, err
	}

	// A read of the terminal cannot be interrupted. After Ctrl-C it ends with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(keyboard).ReadString('\n') // the end of the input is no "yes"
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return true, nil
		}
	case <-ctx.Done():
	}
	return false, errDeclined
}
