//go:build interop

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// trino is a server whose catalog "lakemill" is set up by what `describe --sql trino` prints.
type trino struct{ api }

func newTrino(j *job, table string) trino {
	home, port := tool(j.t, "trino/opt/trino-server"), freePort(j.t)
	var catalog []string
	for line := range strings.Lines(j.run("describe", table, "--sql", "trino")) {
		if property, ok := strings.CutPrefix(line, "--   "); ok {
			catalog = append(catalog, strings.TrimSpace(property))
		}
	}
	j.file("trino/etc/catalog/lakemill.properties", catalog...)
	config := j.file("trino/etc/config.properties", "coordinator=true", "http-server.http.port="+port, "discovery.uri=http://127.0.0.1:"+port,
		"node.environment=test", "node.bind-ip=127.0.0.1", "node.internal-address=127.0.0.1", "web-ui.enabled=false")
	dir := filepath.Join(j.dir, "trino")
	require.NoError(j.t, errors.Join(os.Mkdir(dir+"/plugin", 0o755), os.Symlink(home+"/plugin/iceberg", dir+"/plugin/iceberg")))
	// With only its quick compiler, Java keeps 48 MB for code. Trino can fill that, and then fails to link a method.
	cmd := exec.Command(tool(j.t, "trino/bin/java"), "-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m",
		"-XX:+UseG1GC", "-Djdk.attach.allowAttachSelf=true", "-Duser.timezone=UTC",
		"-Dconfig="+config, "-cp", home+"/lib/*", "io.trino.server.TrinoServer")
	cmd.Dir, cmd.Env = dir, environment(j.env...)
	server := spawn(j.t, cmd)
	// It takes long to start while other tests run.
	for began := time.Now(); !strings.Contains(server.stderr.String()+server.stdout.String(), "SERVER STARTED"); time.Sleep(200 * time.Millisecond) {
		require.True(j.t, server.running() && time.Since(began) < 5*patience, server.stderr.String())
	}
	t := trino{api{t: j.t, url: "http://127.0.0.1:" + port}.with("X-Trino-User", "test").with("X-Trino-Catalog", "lakemill")}
	eventually(j.t, "Trino's worker", func() bool {
		_, failure := t.try("SELECT * FROM " + table)
		return failure == ""
	})
	return t
}

// try returns a statement's rows, or its error.
func (t trino) try(statement string) (rows []object, failure string) {
	for route := "POST /v1/statement"; ; statement = "" {
		page := parseLines[struct {
			NextURI string
			Columns []struct{ Name string }
			Data    [][]any
			Error   struct {
				Message     string
				FailureInfo struct{ Cause struct{ Message string } }
			}
		}](t.t, strings.ReplaceAll(t.do(route, statement).text, "\n", ""))[0]
		for _, values := range page.Data {
			row := object{}
			for i, value := range values {
				row[page.Columns[i].Name] = value
			}
			rows = append(rows, row)
		}
		if route = "GET " + strings.TrimPrefix(page.NextURI, t.url); page.NextURI == "" {
			return rows, strings.TrimSpace(page.Error.Message + " " + page.Error.FailureInfo.Cause.Message)
		}
	}
}

func (t trino) query(statement string) []object {
	t.t.Helper()
	rows, failure := t.try(statement)
	require.Empty(t.t, failure, statement)
	return rows
}
