//go:build interop

package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// image is the minimal image, unpacked into a folder.
type image struct {
	t      testing.TB
	root   string
	config struct {
		User            string
		Env, Entrypoint []string
		Cmd             []string
		Healthcheck     struct{ Test []string }
	}
	// env is what a user would give with `docker run --env`.
	env []string
}

// buildImage runs `make image`, and lays the archive's layers over each other with their owners and modes.
func buildImage(t testing.TB, env ...string) *image {
	tool(t, "bin/buildah")
	if os.Geteuid() != 0 {
		require.Empty(t, os.Getenv("CI"), "only root can run a program as the image's user")
		t.Skip("only root can run a program as the image's user")
	}
	dist := t.TempDir()
	shell(t, "..", "make image", append(env, "DIST="+dist)...).succeeds()
	shell(t, dist, "tar -xf lakemill-minimal-"+runtime.GOARCH+".tar").succeeds()
	readJSON := func(name string, into any) {
		text, err := os.ReadFile(filepath.Join(dist, name))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, into))
	}
	var contents []struct {
		Config           string
		RepoTags, Layers []string
	}
	readJSON("manifest.json", &contents)
	require.Equal(t, []string{"docker.io/library/lakemill:minimal"}, contents[0].RepoTags)

	im := &image{t: t, root: t.TempDir()}
	readJSON(contents[0].Config, &struct{ Config any }{&im.config})
	require.NoError(t, os.Chmod(im.root, 0o755))
	for _, layer := range contents[0].Layers {
		shell(t, dist, `tar --numeric-owner -xpf "$LAYER" -C "$TO"`, "LAYER="+layer, "TO="+im.root).succeeds()
	}
	return im
}

func (im *image) files() (paths []string) {
	require.NoError(im.t, fs.WalkDir(os.DirFS(im.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, "/"+path)
		}
		return err
	}))
	return paths
}

// mount adds a file, as a volume would.
func (im *image) mount(path string, content []byte) {
	require.NoError(im.t, os.MkdirAll(filepath.Dir(im.root+path), 0o755))
	require.NoError(im.t, os.WriteFile(im.root+path, content, 0o755))
}

// lookPath finds a program on the image's own PATH.
func (im *image) lookPath(program string) string {
	for _, variable := range im.config.Env {
		folders, isPath := strings.CutPrefix(variable, "PATH=")
		for _, folder := range filepath.SplitList(folders) {
			path := filepath.Join(folder, program)
			if _, err := os.Stat(im.root + path); isPath && err == nil {
				return path
			}
		}
	}
	im.t.Fatalf("%s is not on the image's PATH", program)
	return ""
}

// exec starts a command that sees only the image's files, and has the image's user and variables.
func (im *image) exec(stdin string, args ...string) *process {
	var user syscall.Credential
	_, err := fmt.Sscanf(im.config.User, "%d:%d", &user.Uid, &user.Gid)
	require.NoError(im.t, err)
	require.NotZero(im.t, user.Uid)
	p := spawn(im.t, &exec.Cmd{
		Path:        im.lookPath(args[0]),
		Args:        args,
		Env:         slices.Concat(im.config.Env, im.env),
		Dir:         "/",
		Stdin:       strings.NewReader(stdin),
		SysProcAttr: &syscall.SysProcAttr{Chroot: im.root, Credential: &user},
	})
	im.t.Cleanup(func() {
		if im.t.Failed() {
			im.t.Logf("%v: %s", args, p.stderr.String())
		}
	})
	return p
}

// start gives the entry point these arguments.
func (im *image) start(args ...string) *process {
	return im.exec("", slices.Concat(im.config.Entrypoint, args)...)
}

func (im *image) run(args ...string) string {
	im.t.Helper()
	return im.start(args...).succeeds()
}

func (im *image) publish(table, input string) {
	im.t.Helper()
	im.exec(input, slices.Concat(im.config.Entrypoint, []string{"publish", table, "--wait"})...).succeeds()
}

func (im *image) rows(table string) []object {
	im.t.Helper()
	return parseLines[object](im.t, im.run("scan", table, "--json"))
}

// health is the exit status of the image's own health check.
func (im *image) health() int {
	require.Equal(im.t, "CMD", im.config.Healthcheck.Test[0], "the image has no shell for CMD-SHELL")
	return im.exec("", im.config.Healthcheck.Test[1:]...).wait()
}

// awaitStatus waits until `status` says the words.
func (im *image) awaitStatus(words string) {
	im.t.Helper()
	eventually(im.t, words, func() bool {
		status := im.start("status", "--json")
		status.wait()
		return strings.Contains(status.stdout.String(), words)
	})
}

func TestInteropTheMinimalImage(t *testing.T) {
	t.Parallel()
	// The image is built to trust only this server, which stands for any that has a public certificate.
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"over":"tls"}`) }))
	defer webhook.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	im := buildImage(t, "CA_BUNDLE="+bareJob(t).file("authority.pem", string(authority)))
	require.Equal(t, []string{"/etc/ssl/certs/ca-certificates.crt", "/usr/local/bin/lakemill"}, im.files())
	require.Contains(t, im.run(im.config.Cmd...), "healthcheck")

	// A container would have a network of its own. Here the ports are free ones, on loopback.
	natsPort := freePort(t)
	im.env = []string{"LAKEMILL_HTTP_PORT=" + freePort(t), "LAKEMILL_NATS=nats://127.0.0.1:" + natsPort}
	unguarded := im.start("gateway")
	require.Equal(t, 2, unguarded.wait())
	require.Contains(t, unguarded.stderr.String(), "--http-token")

	im.env = append(im.env, "LAKEMILL_HTTP_TOKEN=s3cret")
	up := func() *process {
		// The empty --nats overrides the variable, which is for the other commands.
		p := im.start("up", "--stay-up", "--nats=", "--nats-port", natsPort, "--http-host", "127.0.0.1",
			"--hooks-dir", "/hooks", "--hook-hosts", "127.0.0.1")
		eventually(t, "the health check", func() bool {
			require.True(t, p.running(), p.stderr.String())
			return im.health() == 0
		})
		return p
	}
	require.Equal(t, 1, im.health())
	require.NoError(t, os.Mkdir(im.root+"/hooks", 0o755))
	running := up()
	im.publish("shop.orders", strings.Join(numbered(0, 20), "\n"))
	require.NoError(t, checkIDs(im.rows("shop.orders"), 20))

	running.stop()
	require.Equal(t, 1, im.health())
	running = up()
	im.publish("shop.orders", strings.Join(numbered(20, 40), "\n"))
	running.kill()
	running = up()
	im.run("optimize", "shop.orders")
	require.NoError(t, checkIDs(im.rows("shop.orders"), 40))

	im.requireTemporaryFiles()
	im.requireTimeZones()
	im.run("config", "set", "table.a.hooked.qbeast.preCommitHook.web="+webhook.URL)
	im.publish("a.hooked", `{"id":0}`)
	require.Contains(t, im.run("log", "a.hooked", "--json"), `"qbeast.preCommitHook.web.over":"tls"`)
	im.requireClearHookErrors()
	im.requireHealthUnderAHalt(running)
	running.stop()

	for _, path := range im.files() {
		require.Regexp(t, "^/(scratch|hooks)/|/ca-certificates.crt$|/bin/lakemill$", path, "all else can be read-only")
	}
}

// Parquet from a pipe is copied to /tmp.
func (im *image) requireTemporaryFiles() {
	type row struct {
		ID int64 `parquet:"id"`
	}
	var file strings.Builder
	require.NoError(im.t, parquet.Write(&file, []row{{0}, {1}}))
	im.publish("a.piped", file.String())
	require.NoError(im.t, checkIDs(im.rows("a.piped"), 2))
}

func (im *image) requireTimeZones() {
	im.run("config", "set", `table.a.zoned.lakemill.transform.set.hour=timestamp("2024-07-01T12:00:00Z").getHours("Europe/Oslo")`)
	im.publish("a.zoned", `{"id":0}`)
	require.Equal(im.t, json.Number("14"), im.rows("a.zoned")[0]["hour"])

	inTokyo := *im
	inTokyo.env = append(slices.Clone(im.env), "TZ=Asia/Tokyo")
	commit := parseLines[events.Commit](im.t, im.run("log", "a.zoned", "--json"))[0]
	require.Contains(im.t, inTokyo.run("log", "a.zoned"), commit.CommittedAt.UTC().Add(9*time.Hour).Format(time.DateTime))
}

// The image can start neither a script nor a dynamically linked program, such as this machine's `true`.
func (im *image) requireClearHookErrors() {
	linked, err := os.ReadFile("/bin/true")
	require.NoError(im.t, err)
	im.mount("/hooks/linked", linked)
	im.mount("/hooks/script", []byte("#!/bin/sh\n"))
	for hook, words := range map[string]string{"script": "Alpine image", "linked": "link it statically"} {
		key := "table.a." + hook + ".qbeast.preCommitHook.h"
		im.run("config", "set", key+"=exec:"+hook)
		im.exec(`{"id":0}`, "lakemill", "publish", "a."+hook).succeeds()
		flush := im.start("flush", "a."+hook)
		im.awaitStatus(words)
		flush.kill()

		im.run("config", "unset", key)
		eventually(im.t, "the events that waited", func() bool { return im.start("flush", "a."+hook).wait() == 0 })
		require.NoError(im.t, checkIDs(im.rows("a."+hook), 1))
	}
}

// A restart would not end a halt, and would take away the page and the catalog.
func (im *image) requireHealthUnderAHalt(up *process) {
	im.run(append([]string{"config", "set"}, failing("hoodie.streamer.table.a.vital.criticalTable=true")...)...)
	im.exec(`{"n":1}`+"\n"+`{"n":"x"}`, "lakemill", "publish", "a.vital").succeeds()
	im.awaitStatus(`"halted":true`)
	up.says("paused: the job is halted")
	require.Zero(im.t, im.health())
}
