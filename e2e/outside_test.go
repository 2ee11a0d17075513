//go:build interop

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tool finds what scripts/install-tools has installed.
func tool(t testing.TB, path string) string {
	full := filepath.Join(os.Getenv("LAKEMILL_TOOLS"), path)
	if _, err := os.Stat(full); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("%v; run make test-interop", err)
	}
	return full
}

// minio is a real one, which can be stopped and started again.
type minio struct {
	t            testing.TB
	dir, address string
	*process
}

func newMinIO(t testing.TB) *minio {
	m := &minio{t: t, dir: t.TempDir(), address: "127.0.0.1:" + freePort(t)}
	m.start()
	return m
}

func (m *minio) url() string { return "http://" + m.address }

func (m *minio) start() {
	cmd := exec.Command(tool(m.t, "bin/minio"), "server", "--quiet", "--certs-dir", filepath.Join(m.dir, "certs"), "--address", m.address,
		"--console-address", "127.0.0.1:"+freePort(m.t), filepath.Join(m.dir, "objects"))
	cmd.Env = environment("MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off")
	m.process = spawn(m.t, cmd)
	eventually(m.t, "MinIO", func() bool {
		response, err := http.Get(m.url() + "/minio/health/cluster")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

// realBus runs on a real nats-server.
func realBus(t testing.TB) *job {
	j, port := bareJob(t), freePort(t)
	spawn(t, exec.Command(tool(t, "bin/nats-server"), "-js", "-a", "127.0.0.1", "-p", port, "-sd", filepath.Join(j.dir, "bus")))
	j.connect("nats://127.0.0.1:" + port)
	return j
}

// realJob adds a real MinIO that has no bucket yet.
func realJob(t testing.TB) (*job, *minio) {
	j := realBus(t)
	m := newMinIO(t)
	j.useS3(m.url())
	return j, m
}

// reader is an outside engine that answers one request after another.
type reader struct {
	in  io.Writer
	out *bufio.Reader
}

type reading struct {
	Error, Text string
	Rows        []object
	Files       int
	Summaries   []map[string]string
	Statistics  int
	Seconds     float64
}

func startReader(j *job, cmd *exec.Cmd, env ...string) *reader {
	cmd.Dir, cmd.Env, cmd.Stderr = j.dir, environment(append(env, j.env...)...), os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(j.t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(j.t, err)
	require.NoError(j.t, cmd.Start())
	j.t.Cleanup(func() { in.Close(); _ = cmd.Wait() })
	return &reader{in, bufio.NewReader(out)}
}

func script(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("readers", name))
	require.NoError(t, err)
	return path
}

func (r *reader) ask(t testing.TB, request object) reading {
	t.Helper()
	require.NoError(t, json.NewEncoder(r.in).Encode(request))
	line, err := r.out.ReadString('\n')
	require.NoError(t, err)
	reply := parseLines[reading](t, line)[0]
	require.Empty(t, reply.Error)
	return reply
}

type pyiceberg struct{ *reader }

func newPyIceberg(j *job) pyiceberg {
	return pyiceberg{startReader(j, exec.Command(tool(j.t, "pyiceberg/bin/python"), "-B", script(j.t, "pyiceberg_reader.py")))}
}

func (p pyiceberg) scan(j *job, table, filter string) reading {
	j.t.Helper()
	return p.ask(j.t, object{"metadata": j.describe(table).MetadataLocation, "filter": filter})
}

// fileRows has PyArrow read the files that PyIceberg plans, which must be in the current schema.
// PyIceberg's own projection turns a null list of structs into an empty one.
func (p pyiceberg) fileRows(j *job, table string) []object {
	j.t.Helper()
	return p.ask(j.t, object{"metadata": j.describe(table).MetadataLocation, "through": "files"}).Rows
}

type clickhouse struct{ *reader }

func newClickHouse(j *job) clickhouse {
	return clickhouse{startReader(j, exec.Command("node", script(j.t, "clickhouse_reader.js")), "NODE_PATH="+tool(j.t, "clickhouse/node_modules"))}
}

// query runs a statement in which %s stands for the table.
func (c clickhouse) query(j *job, table, statement string) reading {
	j.t.Helper()
	folder := strings.Replace(table, ".", "/", 1)
	source := fmt.Sprintf("icebergLocal('%s')", filepath.Join(j.warehouse, folder))
	if j.endpoint() != "" {
		source = fmt.Sprintf("icebergS3('%s/lake/warehouse/%s/', '%s', '%s')", j.endpoint(), folder, accessKey, secretKey)
	}
	return c.run(j, fmt.Sprintf(statement, source))
}

// endpoint is "" for a directory warehouse.
func (j *job) endpoint() string {
	for _, variable := range j.env {
		if endpoint, ok := strings.CutPrefix(variable, "AWS_ENDPOINT_URL="); ok {
			return endpoint
		}
	}
	return ""
}

func (c clickhouse) run(j *job, statement string) reading {
	j.t.Helper()
	reply := c.ask(j.t, object{"query": statement + " SETTINGS output_format_json_quote_64bit_integers=0, " +
		"output_format_json_quote_decimals=1, output_format_json_quote_denormals=1, date_time_output_format='iso', session_timezone='UTC'"})
	reply.Rows = parseLines[object](j.t, reply.Text)
	return reply
}
