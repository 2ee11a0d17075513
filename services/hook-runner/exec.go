package hookrunner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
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
	cmd := exec.CommandContext(ctx, filepath.Join(r.Dir, name))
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
