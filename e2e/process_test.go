package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience is how long a test waits for something that must come. It measures nothing.
const patience = 60 * time.Second

var binary string

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	dir, err := os.MkdirTemp("", "lakemill-e2e-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "lakemill")
	if out, err := exec.Command("go", "build", raceFlag, "-o", binary, "../services/lakemill").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	status := m.Run()
	os.RemoveAll(dir)
	os.Exit(status)
}

// noteSources makes go test forget a cached result when the binary's source changes. It goes by the files that are looked
// at while a test runs, so a call from TestMain would come too early.
var noteSources = sync.OnceFunc(func() {
	for _, folder := range []string{"../services", "../pkg"} {
		_ = filepath.WalkDir(folder, func(path string, _ os.DirEntry, _ error) error {
			_, err := os.Stat(path)
			return err
		})
	}
})

// environment has none of the user's own lakemill or AWS settings.
func environment(more ...string) []string {
	env := []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "GORACE=atexit_sleep_ms=0"}
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "AWS_") && !strings.HasPrefix(variable, "LAKEMILL_") && !strings.HasPrefix(variable, "GOMEMLIMIT") {
			env = append(env, variable)
		}
	}
	return append(env, more...)
}

// output can be read while a process writes it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is a program that a test started, and that ends with the test.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func spawn(t testing.TB, cmd *exec.Cmd) *process {
	p := &process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, time.Second
	require.NoError(t, cmd.Start())
	go func() { _ = cmd.Wait(); close(p.ended) }()
	t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.stderr.String(), "DATA RACE") || strings.Contains(p.stderr.String(), "\ngoroutine ") {
			t.Error("a process raced or panicked")
		}
		if text := p.stderr.String(); t.Failed() && text != "" && cmd.Path == binary {
			t.Logf("%v:\n%s", cmd.Args, text[max(0, len(text)-6000):])
		}
	})
	return p
}

func (p *process) signal(s syscall.Signal) {
	if err := p.cmd.Process.Signal(s); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(p.t, err)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.ended
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * patience):
		p.t.Fatalf("%v does not end", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	require.Zero(p.t, p.wait(), p.stderr.String())
}

// says waits until the process has printed the text.
func (p *process) says(text string) {
	p.t.Helper()
	eventually(p.t, "the words "+text, func() bool {
		running := p.running()
		said := strings.Contains(p.stdout.String()+p.stderr.String(), text)
		require.True(p.t, said || running, "it ended without saying %q: %s", text, p.stderr.String())
		return said
	})
}

// httpURL is the address that a process has said it serves.
func (p *process) httpURL() string {
	return regexp.MustCompile(`(?:http=|status +)(https?://[\d.:]+)`).FindStringSubmatch(p.stdout.String() + p.stderr.String())[1]
}

// metric reads one that has no labels.
func (p *process) metric(name string) (value float64) {
	_, text := httpGet(p.t, p.httpURL()+"/metrics")
	_, after, _ := strings.Cut(text, "\n"+name+" ")
	_, err := fmt.Sscan(after, &value)
	require.NoError(p.t, err, name)
	return value
}

func lastLine(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return lines[len(lines)-1]
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began, pause := time.Now(), 5*time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// ports hands out ports below the range that the system gives to outgoing connections, so that a
// server can restart on its own.
var ports = struct {
	sync.Mutex
	last int
}{last: 12000 + os.Getpid()%30*600}

func freePort(t testing.TB) string {
	ports.Lock()
	defer ports.Unlock()
	for range 1000 {
		ports.last++
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", ports.last)); err == nil {
			require.NoError(t, listener.Close())
			return fmt.Sprint(ports.last)
		}
	}
	t.Fatal("no free port")
	return ""
}
