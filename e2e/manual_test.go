//go:build interop

package e2e

import (
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// codeBlocks returns the shell blocks of a page.
func codeBlocks(t testing.TB, page string) (blocks []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, found := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, found[1])
	}
	return blocks
}

// shell runs commands in a process group, which ends with the test.
func shell(t testing.TB, dir, commands string, env ...string) *process {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, environment(env...), &syscall.SysProcAttr{Setpgid: true}
	p := spawn(t, cmd)
	t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	return p
}

// succeeds waits for as long as a first build may take.
func (p *process) succeeds() string {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(15 * patience):
	}
	require.Zero(p.t, p.wait(), "%v: %s", p.cmd.Args, p.stderr.String())
	return p.stdout.String()
}

// repository commits the files of the working tree to a new one, so that the tests see what is not committed yet.
func repository(t testing.TB) string {
	dir := t.TempDir()
	shell(t, "..", `git ls-files --cached --others --exclude-standard | while read -r f; do if [ -e "$f" ]; then echo "$f"; fi; done | tar -cf - -T - | tar -xf - -C "$DIR"
		cd "$DIR" && git init --quiet --initial-branch=main && git add . && git -c user.name=test -c user.email=test@example.com commit --quiet -m test`, "DIR="+dir).succeeds()
	return dir
}

func TestInteropTheReadmesCommands(t *testing.T) {
	clone, natsPort, httpPort := t.TempDir(), freePort(t), freePort(t)
	shell(t, clone, `git clone --quiet "$FROM" . && make build`, "FROM="+repository(t)).succeeds()
	env := []string{"LAKEMILL_NATS_PORT=" + natsPort, "LAKEMILL_HTTP_PORT=" + httpPort}
	blocks := codeBlocks(t, filepath.Join(clone, "README.md"))
	require.Len(t, blocks, 3)
	shell(t, clone, blocks[0], env...).says("shop.orders  #1 append")
	out := shell(t, clone, strings.ReplaceAll(blocks[1], ":8181", ":"+httpPort), "LAKEMILL_NATS=nats://127.0.0.1:"+natsPort).succeeds()
	for _, words := range []string{"/home", "/cart", "iceberg.rest-catalog.uri=http://127.0.0.1:" + httpPort, "STATE"} {
		require.Contains(t, out, words)
	}

	addresses := []string{"LAKEMILL_NATS=nats://127.0.0.1:" + natsPort, "LAKEMILL_URL=http://127.0.0.1:" + httpPort}
	shell(t, clone, "go build -o /dev/null ./docs/examples/downstream").succeeds()
	shell(t, clone, blocks[2], addresses...).says("clicks.jsonl is at snapshot")
	awaitInCopy := func(page string) {
		eventually(t, page+" in the subscriber's copy", func() bool {
			rows, _ := os.ReadFile(filepath.Join(clone, "clicks.jsonl"))
			return strings.Contains(string(rows), page)
		})
	}
	awaitInCopy("/cart")
	shell(t, clone, `echo '{"id": 3, "page": "/pay"}' | bin/lakemill publish web.clicks --wait`, addresses...).succeeds()
	awaitInCopy("/pay")
}

func TestInteropTheGitHubJob(t *testing.T) {
	j, natsPort := bareJob(t), freePort(t)
	lines := append(githubEvents(300), samples(t)["github"]...)
	j.file("github.properties", githubSettings(t)...)
	j.file("events.json", lines...)
	shell(t, j.dir, "gzip events.json").succeeds()
	j.url = "nats://127.0.0.1:" + natsPort
	path := "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")
	blocks := codeBlocks(t, "../docs/github-events.md")
	require.Len(t, blocks, 3)
	require.Contains(t, shell(t, j.dir, blocks[0], path).succeeds(), "gh.pushevent, as a new table")
	shell(t, j.dir, blocks[1], path, "LAKEMILL_NATS_PORT="+natsPort, "LAKEMILL_HTTP_PORT=0").says("is up")
	require.Contains(t, shell(t, j.dir, blocks[2], path, "LAKEMILL_NATS="+j.url).succeeds(), "0 missing")

	wanted := map[string][]string{}
	for _, event := range parseLines[object](t, strings.Join(lines, "\n")) {
		if !strings.HasSuffix(event["actor"].(object)["login"].(string), "[bot]") {
			table := "gh." + strings.ToLower(event["type"].(string))
			wanted[table] = append(wanted[table], fmt.Sprint(event["id"], " ", event["repo"].(object)["name"]))
		}
	}
	require.Len(t, ask[object](j, "tables"), len(wanted)+1)
	for table, want := range wanted {
		var got []string
		for _, row := range ask[object](j, "scan", table) {
			got = append(got, fmt.Sprint(row["id"], " ", row["repository"]))
		}
		require.ElementsMatch(t, want, got, table)
	}
	addresses := regexp.MustCompile(`"email":"[^"]*"`).FindAllString(j.run("scan", "gh.pushevent", "--json"), -1)
	require.NotEmpty(t, addresses)
	for _, address := range addresses {
		require.Regexp(t, `:"[0-9a-f]{64}"`, address)
	}
}

func TestInteropOtherClients(t *testing.T) {
	j := realBus(t)
	url := j.up("lakemill.commit.interval=50ms").httpURL()
	env := []string{
		"NATS_URL=" + j.url, "LAKEMILL_NATS=" + j.url, "HOME=" + j.dir, "XDG_CONFIG_HOME=" + j.dir, "NODE_PATH=" + tool(t, "natsjs/node_modules"),
		"PATH=" + filepath.Dir(tool(t, "bin/nats")) + ":" + os.Getenv("PATH"),
	}
	out := shell(t, "..", strings.ReplaceAll(strings.Join(codeBlocks(t, "../docs/clients.md"), ""), "http://127.0.0.1:8181", url), env...).succeeds()
	for _, words := range []string{`"addedRows":1`, "order 2 is in snapshot", `"duplicate":false`} {
		require.Contains(t, out, words)
	}
	j.flush("shop.orders")
	require.NoError(t, checkIDs(append(read[object](j, "scan", "shop.orders"), object{"id": 0}), 4))
}

// runMainJob has an installed binary take events, convert them and read them back, far from the checkout.
func runMainJob(t *testing.T, program string) {
	dir, natsPort := t.TempDir(), freePort(t)
	path := "PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH")
	up := shell(t, dir, "exec lakemill up --http-port 0 --nats-port "+natsPort, path)
	up.says("is up")
	out := shell(t, dir, `lakemill --version; lakemill config set hoodie.table.type=MERGE_ON_READ
		echo '{"id":1}' | lakemill publish a.b --wait; lakemill optimize a.b; lakemill describe a.b; lakemill scan a.b --json`, path, "LAKEMILL_NATS=nats://127.0.0.1:"+natsPort).succeeds()
	require.Regexp(t, `(?s)^lakemill version .*parquet .*\{"id":1\}`, out)
	source, err := os.ReadFile("../services/gateway/page/main.js")
	require.NoError(t, err)
	require.Equal(t, string(source), api{t: t, url: up.httpURL()}.do("GET /page/main.js", "").text)
	up.stop()
}

func TestInteropTheArchive(t *testing.T) {
	dist, unpacked := t.TempDir(), t.TempDir()
	shell(t, "..", "make dist PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST="+dist).succeeds()
	shell(t, dist, `sha256sum --check SHA256SUMS && tar -xzf lakemill-[0-9]*.tar.gz -C "$TO" --strip-components 1`, "TO="+unpacked).succeeds()
	program, err := elf.Open(filepath.Join(unpacked, "lakemill"))
	require.NoError(t, err)
	defer program.Close()
	require.Nil(t, program.Section(".interp"), "it is static")
	runMainJob(t, filepath.Join(unpacked, "lakemill"))
}

func TestInteropGoInstall(t *testing.T) {
	const module = "github.com/lakemill/lakemill"
	dir := t.TempDir()
	// The module comes from git, and all else from the modules that the checkout has downloaded.
	shell(t, dir, `GOPROXY=file://$(go env GOMODCACHE)/cache/download GOMODCACHE=$PWD/modules go install -modcacherw -trimpath `+module+`/services/lakemill@main`,
		"GOBIN="+dir, "GOPRIVATE="+module, "GONOPROXY="+module, "GOSUMDB=off", "GOFLAGS=", "CGO_ENABLED=0", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository(t)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module).succeeds()
	runMainJob(t, filepath.Join(dir, "lakemill"))
}

func TestInteropPrometheusTakesTheRulesAndQueries(t *testing.T) {
	text, err := os.ReadFile("../deployments/monitoring/dashboard.json")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, errors.Join(err, json.Unmarshal(text, &dashboard)))
	rules := []string{"groups:", "- name: dashboard", "  rules:"}
	for i, panel := range dashboard.Panels {
		for k, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("  - {record: panel%d_%d, expr: %q}", i, k, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")))
		}
	}
	require.Greater(t, len(rules), 12)
	// Prometheus does not start with a rule that it cannot read.
	j := bareJob(t)
	start := func(files ...string) *process {
		list, err := json.Marshal(files)
		require.NoError(t, err)
		return spawn(t, exec.Command(tool(t, "bin/prometheus"), "--config.file", j.file("prometheus.yaml", "rule_files: "+string(list)),
			"--web.listen-address", "127.0.0.1:"+freePort(t), "--storage.tsdb.path", t.TempDir()))
	}
	require.NotZero(t, start(j.file("wrong.yaml", append(rules, `  - {record: wrong, expr: "rate(up)"}`)...)).wait())
	start(filepath.Join(repository(t), "deployments/monitoring/alerts.yaml"), j.file("rules.yaml", rules...)).says("Server is ready")
}

func TestInteropTheHourlyJobGetsEachEventOfItsHourAndNoOther(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1s", "table.shop.orders.lakemill.transform.set.stored_at=time")
	j.send("shop.orders", numbered(0, 2)...)
	start := time.Now().UTC().Format(time.RFC3339Nano)
	j.send("shop.orders", numbered(2, 5)...)
	end := time.Now().UTC().Format(time.RFC3339Nano)
	j.send("shop.orders", numbered(5, 7)...)

	path := "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")
	shell(t, j.dir, codeBlocks(t, "../docs/hourly-jobs.md")[0], path, "LAKEMILL_NATS="+j.url, "START="+start, "END="+end).succeeds()
	report, err := os.ReadFile(filepath.Join(j.dir, "orders-"+start+".csv"))
	require.NoError(t, err)
	require.Regexp(t, `^id,.*\n2,.*\n3,.*\n4,.*\n$`, string(report))
}
