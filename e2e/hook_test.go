package e2e

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

// serveHook serves a hook on the bus, and returns its requests so far.
func (j *job) serveHook(name string, run hook.Func) func() []hook.Request {
	var mu sync.Mutex
	var requests []hook.Request
	var serving sync.WaitGroup
	j.t.Cleanup(serving.Wait)
	serving.Go(func() {
		assert.NoError(j.t, hook.Serve(j.t.Context(), j.conn, name, hook.Func(func(ctx context.Context, r hook.Request) (map[string]string, error) {
			mu.Lock()
			requests = append(requests, r)
			mu.Unlock()
			return run(ctx, r)
		})))
	})
	return func() []hook.Request { mu.Lock(); defer mu.Unlock(); return slices.Clone(requests) }
}

func (j *job) program(name string, lines ...string) string {
	return filepath.Dir(j.file("hooks/"+name, append([]string{"#!/bin/sh"}, lines...)...))
}

func (j *job) lastTags(table string) map[string]string {
	log := j.requireAnnounced(table)
	return log[len(log)-1].CommitInfo.Tags
}

func TestEveryKindOfHook(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = append(j.env, "AWS_SECRET_ACCESS_KEY=hunter2", "LAKEMILL_HOOK_SECRET=hunter2")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		at, signed, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Lakemill-Signature"), "t="), ",v1=")
		mac := hmac.New(sha256.New, []byte("hunter2"))
		fmt.Fprintf(mac, "%s.%s", at, body)
		fmt.Fprintf(w, `{"signed":"%t"}`, signed == fmt.Sprintf("%x", mac.Sum(nil)))
	}))
	defer web.Close()
	dir := j.program("look", `cat > request.json`, `env > environment`, `echo '{"operation":"delete"}'`)
	require.NoError(t, os.CopyFS(dir, os.DirFS("../docs/examples")))
	stamp := filepath.Join(j.dir, "stamp")
	built, err := exec.Command("go", "build", "-o", stamp, "../docs/examples/stamp").CombinedOutput()
	require.NoError(t, err, string(built))
	served := exec.Command(stamp)
	served.Env = environment("LAKEMILL_NATS=" + j.url)
	spawn(t, served)
	up := j.start("up", "--hooks-dir", dir, "--hook-hosts", "127.0.0.1", j.config(
		"lakemill.commit.interval=1h", "lakemill.partition-by=day(at)", "qbeast.preCommitHook.a=check",
		`qbeast.preCommitHook.a.expr=addedRows < 10 && columns["id"].nulls == 0 && columns["id"].min >= -1.5 && columns["at"].max < timestamp("2027-01-01T00:00:00Z")`,
		"qbeastPreCommitHook.b=exec:look", "qbeastPreCommitHook.b.arg1=$(x) y", "qbeastPreCommitHook.b.api_token=hunter2", "qbeast.preCommitHook.c=exec:count-files",
		"qbeast.preCommitHook.d="+web.URL+"/x?key=hunter2", "qbeast.preCommitHook.e=example.stamp", "qbeast.preCommitHook.e.team=ops"))

	j.commit("a.b", `{"id":-1,"at":"2026-03-01T10:00:00Z","o":{"s":"x"}}`, `{"id":7,"at":"2026-03-01T11:00:00Z"}`)
	c := j.requireAnnounced("a.b")[0]
	require.Equal(t, "append", c.Operation, "no hook sets a key outside its prefix")
	require.Equal(t, map[string]string{
		"qbeast.preCommitHook.a.passed": "true", "qbeastPreCommitHook.b.operation": "delete", "qbeast.preCommitHook.c.added": "1",
		"qbeast.preCommitHook.d.signed": "true", "qbeast.preCommitHook.e.write_id": c.CommitID, "qbeast.preCommitHook.e.team": "ops",
	}, c.CommitInfo.Tags)
	require.Contains(t, j.run("log", "a.b"), "qbeast.preCommitHook.a.passed=true")
	file, request := j.describe("a.b").FileList[0], strings.Join(readLines(t, filepath.Join(dir, "request.json")), "")
	require.JSONEq(t, fmt.Sprintf(`{"hook":"b","phase":"pre","args":{"arg1":"$(x) y","api_token":"hunter2"},"table":"a.b","operation":"append","commitId":%q,
		"addedRows":2,"rejected":0,"rescued":0,"actions":[{"action":"add","path":%q,"format":"parquet","content":"data","partition":{"at_day":"2026-03-01"},"rows":2,"bytes":%d,
		"columns":{"id":{"type":"long","nulls":0,"min":-1,"max":7},"o.s":{"type":"string","nulls":1,"min":"x","max":"x"},
		"at":{"type":"timestamptz","nulls":0,"min":"2026-03-01T10:00:00Z","max":"2026-03-01T11:00:00Z"}}}]}`, c.CommitID, file.Path, file.Bytes), request)
	shown := strings.Join(readLines(t, filepath.Join(dir, "environment")), "") + j.run("config", "explain", "a.b") + up.stderr.String() +
		j.run("config", "set", "qbeastPreCommitHook.b.api_token=hunter22", "--dry-run") + string(j.stored("lakemill.config.a.b")[0].Data)
	require.NotContains(t, shown, "hunter2")

	j.commit("a.b", "not json")
	require.Empty(t, j.lastTags("a.b"), "a commit of only rejects runs no hook")
	j.run("optimize", "a.b", "--full")
	require.Len(t, j.lastTags("a.b"), 6)
	require.Contains(t, readLines(t, filepath.Join(dir, "request.json"))[0], `"action":"remove"`)
}

func TestAVeto(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h", "qbeast.preCommitHook.quality=check", `qbeast.preCommitHook.quality.expr=operation == "append" && columns["text"].nulls == 0`,
		"self-optimizing.min-plan-interval=0", "self-optimizing.minor.trigger.file-count=2")
	j.commit("a.b", numbered(0, 2)...)
	j.send("a.b", `{"id":100,"new":1}`+"\n"+`{"id":101,"text":"x"}`, "not json")
	j.fails(1, []string{"flush", "a.b"}, `hook "quality" refused the commit`, "lakemill.hook.quality.on-veto=reject")
	require.Equal(t, 2, *j.awaitState("a.b", "failed").Lag)

	j.run("config", "set", "lakemill.hook.quality.on-veto=reject")
	j.flush("a.b")
	j.commit("a.b", numbered(2, 4)...)
	j.requireIDs("a.b", 4)
	require.Len(t, j.describe("a.b").Columns, 3, "nothing of the batch is visible")
	rejects := ask[struct{ Reason string }](j, "rejects", "list", "a.b")
	require.Len(t, rejects, 3)
	require.Contains(t, rejects[1].Reason, `hook "quality"`)

	j.fails(1, []string{"optimize", "a.b"}, "refused")
	// The writer's own upkeep keeps trying too, so its file may be there for a moment.
	eventually(t, "a refused rewrite is dropped", func() bool { return len(j.filesUnder("a/b/data")) == 2 })
	require.Empty(t, j.awaitState("a.b", "ok").Upkeep)
}

func TestAHookThatGoesWrongIsNeverAPass(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	var elsewhere atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { elsewhere.Add(1) }))
	defer other.Close()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" {
			http.Error(w, "not today", http.StatusUnprocessableEntity)
		} else {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		}
	}))
	defer web.Close()
	j.program("refuse", "echo 3 rows have no id >&2", "exit 1")
	j.program("crash", "exit 7")
	j.program("babble", `echo '{"n":1}'`)
	j.program("large", `printf '{"a":"%09000d"}' 0`)
	j.program("sleepy", "echo > sleeping", "sleep 600")
	dir := j.program("slow", "sleep 600 &", "echo $! >> children", "wait")
	j.serveHook("says.no", func(context.Context, hook.Request) (map[string]string, error) { return nil, hook.Refuse("no") })
	j.serveHook("panics", func(context.Context, hook.Request) (map[string]string, error) { panic("a bug") })
	cases := [][3]string{
		{"exec:refuse", "failed", "3 rows have no id"}, {web.URL + "/refuse", "failed", "not today"}, {"says.no", "failed", "refused the commit: no"},
		{"exec:large", "failed", "8 KiB"}, {other.URL, "failed", "--hook-hosts"}, {"exec:crash", "retrying", "exit status 7"},
		{"exec:babble", "retrying", "object of strings"}, {"exec:slow", "retrying", "timed out"}, {"exec:missing", "retrying", "--hooks-dir"},
		{web.URL + "/redirect", "retrying", "307"}, {"nobody.home", "retrying", "nothing serves"}, {"panics", "retrying", "a bug"},
	}
	settings := []string{"lakemill.commit.interval=10ms", "table.a.t7.lakemill.hook.h.timeout=300ms", "table.a.sleepy.qbeast.preCommitHook.h=exec:sleepy",
		"table.a.good.qbeast.preCommitHook.h=check", "table.a.good.qbeast.preCommitHook.h.expr=true"}
	for i, c := range cases {
		settings = append(settings, fmt.Sprintf("table.a.t%d.qbeast.preCommitHook.h=%s", i, c[0]))
	}
	j.start("config-resolver", j.config(settings...))
	j.start("failure-monitor")
	j.start("table-writer")
	j.send("a.good", `{}`)
	require.Contains(t, j.awaitState("a.good", "retrying").Error, "no answer from hook-runner")

	runner := j.start("hook-runner", "--hooks-dir", dir, "--hook-hosts", strings.TrimPrefix(web.URL, "http://"))
	defer runner.stop()
	j.send("a.sleepy", `{}`)
	for i := range cases {
		j.send(fmt.Sprintf("a.t%d", i), `{}`)
	}
	eventually(t, "the slow hook", func() bool { _, err := os.Stat(filepath.Join(dir, "sleeping")); return err == nil })
	j.commit("a.good", `{}`)
	for i, c := range cases {
		table := j.awaitState(fmt.Sprintf("a.t%d", i), c[1])
		require.Contains(t, table.Error+table.Hint, c[2])
	}
	require.Len(t, ask[object](j, "tables"), 1)
	require.Zero(t, elsewhere.Load())
	child := readLines(t, filepath.Join(dir, "children"))[0]
	eventually(t, "the timed-out program's child to end", func() bool {
		state, err := exec.Command("ps", "-o", "stat=", "-p", child).Output()
		return err != nil || strings.Contains(string(state), "Z")
	})

	for setting, refusal := range map[string]string{
		"qbeast.preCommitHook.x=exec:../../bin/true": "bare name", "qbeast.preCommitHook.x=exec:crash now": "bare name", "qbeast.preCommitHook.x=check": ".expr",
		"table.a.good.qbeast.preCommitHook.h.expr=addedRows <": "Syntax error", "table.a.good.qbeast.preCommitHook.h.expr=rows > 1": "undeclared",
		"table.a.good.qbeast.preCommitHook.h.expr=addedRows": "not true or false", "qbeast.preCommitHook.x=ftp://u:hunter2@h": "no kind of hook",
	} {
		require.NotContains(t, j.fails(2, []string{"config", "set", setting}, refusal).stderr, "hunter2")
	}
}

func TestHooksRunOnceAcrossAConflictAndTakeLargeCommits(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.stopBus()
	j.options.MaxPayload = 16 << 10
	j.startBus()
	j.connect(j.url)
	var interfere atomic.Bool
	requests := j.serveHook("my.hook.class.path", func(_ context.Context, r hook.Request) (map[string]string, error) {
		if r.Operation == "append" && interfere.Swap(false) {
			// The optimizer commits while the writer waits here.
			assert.Zero(t, j.try("optimize", "a.b").status)
		}
		return map[string]string{"write_id": r.CommitID}, nil
	})
	j.up("hoodie.table.type=MERGE_ON_READ", "hoodie.write.lock.provider=NoopLockProvider", "lakemill.commit.interval=1h",
		"qbeast.preCommitHook.my_hook_1=my.hook.class.path", "table.a.wide.lakemill.partition-by=id")
	j.commit("a.b", numbered(0, 1)...)
	interfere.Store(true)
	j.commit("a.b", numbered(1, 2)...)
	log := j.requireAnnounced("a.b")
	require.Len(t, requests(), 3)
	require.Equal(t, "replace", log[1].Operation)
	require.Equal(t, requests()[1].CommitID, log[2].CommitInfo.Tags["qbeast.preCommitHook.my_hook_1.write_id"])

	j.commit("a.wide", numbered(0, 120)...)
	require.Len(t, requests()[3].Actions, 120)
}

func TestPostCommitHooksAndSIGKILL(t *testing.T) {
	t.Parallel()
	j, random := newJob(t), rand.New(rand.NewPCG(5, 6))
	var broken atomic.Bool
	var mu sync.Mutex
	var delivered []int64
	j.serveHook("tag", func(context.Context, hook.Request) (map[string]string, error) {
		return map[string]string{"k": "v"}, nil
	})
	j.serveHook("after", func(_ context.Context, r hook.Request) (map[string]string, error) {
		mu.Lock()
		defer mu.Unlock()
		if broken.Load() || r.Args["x"] != "y" {
			return nil, errors.New("down")
		}
		delivered = append(delivered, r.Commit.SequenceNumber)
		return nil, nil
	})
	up := j.up(busySettings("qbeast.preCommitHook.h=tag", "lakemill.retry.timeout=10s", "hoodie.streamer.table.b.criticalTable=true", "self-optimizing.enabled=false")...)
	j.commit("a.b", `{"before":"the hook"}`)
	j.run("config", "set", "qbeast.postCommitHook.p=after", "qbeast.postCommitHook.p.x=y")
	j.flush("a.b")
	p := j.publishSteadily("a.b", 1)
	for range 4 {
		j.awaitCommits("a.b", 2)
		time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
		up.kill()
		up = j.start("up")
	}
	p.end()
	j.flush("a.b")

	broken.Store(true)
	j.run("config", "set", "lakemill.retry.timeout=100ms")
	j.commit("a.b", `{}`)
	eventually(t, "the hook to be set aside", func() bool {
		return slices.ContainsFunc(announced[events.Failure](j, events.KindFailure, "a.b"), func(f events.Failure) bool { return f.Final && f.Origin == "hook" })
	})
	j.commit("a.b", `{}`)
	require.Contains(t, j.awaitState("a.b", "ok").Notices[0], `hook "p" failed: down`)
	broken.Store(false)
	j.run("config", "set", "lakemill.retry.timeout=1min")

	log := j.requireAnnounced("a.b")
	for _, c := range log {
		require.Equal(t, map[string]string{"qbeast.preCommitHook.h.k": "v"}, c.CommitInfo.Tags)
	}
	eventually(t, "the last commit's hook", func() bool { mu.Lock(); defer mu.Unlock(); return slices.Contains(delivered, int64(len(log))) })
	mu.Lock()
	defer mu.Unlock()
	highest := int64(1)
	for _, sequence := range delivered {
		require.True(t, sequence > 1 && sequence <= highest+1, "%v", delivered)
		highest = max(highest, sequence)
	}
}
