package hookrunner

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// cappedBuffer keeps the start of what it is given, and lets the rest go.
type cappedBuffer struct{ data []byte }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), maxOutput-len(b.data))]...)
	return len(p), nil
}

// exec runs a program with no shell, and with an environment that has nothing secret in it. name
// has no separator, so the program is in the folder.
func (r *runner) exec(ctx context.Context, name string, request []byte) ([]byte, error) {
	if r.Dir == "" {
		return nil, fault.Permanentf("start hook-runner with --hooks-dir", "no programs may be run")
	}
	var stdout, stderr cappedBuffer
	program := filepath.Join(r.Dir, name)
	cmd := exec.CommandContext(ctx, program)
	cmd.Dir = r.Dir
	cmd.Stdin = bytes.NewReader(request)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	// A nil Env would pass on the whole environment.
	cmd.Env = []string{}
	for _, variable := range []string{"PATH", "LANG", "LC_ALL", "TZ", "TMPDIR"} {
		if value, ok := os.LookupEnv(variable); ok {
			cmd.Env = append(cmd.Env, variable+"="+value)
		}
	}
	// In a process group of its own, the program's children can be ended with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 200 * time.Millisecond
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		// The program has exited, and a child still holds its output open.
		_ = cmd.Cancel()
		err = nil
	}
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist) && exists(program):
		return nil, missingInterpreter(program)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOEXEC):
		return nil, fault.New(fault.Retryable, err,
			"put a program of that name, executable and with a #! line if it is a script, in --hooks-dir")
	case exited && exit.ExitCode() == 1:
		return nil, refusal(oneLine(stderr.data))
	case exited:
		return nil, fmt.Errorf("%w: %s", err, oneLine(stderr.data))
	}
	return stdout.data, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// missingInterpreter explains a program that is there, and of which the system still says "no such file".
// What is missing then is the interpreter of a script, or the loader of a dynamically linked program.
func missingInterpreter(program string) error {
	interpreter := interpreterOf(program)
	if interpreter == "" {
		return fault.New(fault.Retryable, fmt.Errorf("%s cannot start: it needs a dynamic loader that is not installed", program),
			"link it statically (in Go, with CGO_ENABLED=0), or run hook-runner on the system that it was built for")
	}
	problem := fmt.Errorf("%s cannot start: its #! line names %q, which is not installed", program, interpreter)
	if strings.HasSuffix(interpreter, "\r") {
		return fault.New(fault.Retryable, problem, "save the script with Unix line endings")
	}
	return fault.New(fault.Retryable, problem,
		"run hook-runner where that is installed; lakemill's Alpine image has /bin/sh, and its minimal image has no interpreter")
}

// interpreterOf returns the path in a script's #! line, or "" for any other file.
func interpreterOf(program string) string {
	file, err := os.Open(program)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n') // with an error, it is as much of the line as there is
	call, isScript := strings.CutPrefix(string(line), "#!")
	words := strings.FieldsFunc(call, func(c rune) bool { return c == ' ' || c == '\t' || c == '\n' })
	if !isScript || len(words) == 0 {
		return ""
	}
	return words[0]
}
