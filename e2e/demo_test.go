package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestTheDemoShowsTheWholeProduct(t *testing.T) {
	t.Parallel()
	j, natsPort := bareJob(t), freePort(t)
	j.env = []string{"LAKEMILL_NATS_PORT=" + natsPort, "LAKEMILL_SYNC=always"}
	up := spawn(t, j.command("up", "--demo", "--http-port", "0"))
	for _, words := range []string{
		"scan shop.orders", filepath.Join(j.dir, "lakemill-data", "warehouse"), "shop.orders  #1 append", "has_ids.passed=true", "1 rejected",
		"settings were adjusted", "a new count replaces", "That table has failed", "turned that Avro into Parquet",
		"failed a requirement",
	} {
		up.says(words)
	}
	j.url, j.env = "nats://127.0.0.1:"+natsPort, nil
	j.connect(j.url)
	j.awaitCommits("shop.orders", 1)
	j.awaitState("shop.payments", "failed")
	require.Equal(t, 3, strings.Count(j.run("config", "explain", "shop.clicks"), " adjusted "))
	require.Len(t, ask[object](j, "scan", "shop.orders", "--limit", "2"), 2)
	require.Contains(t, j.run("describe", "shop.orders"), "day(placed_at)")
	require.Empty(t, j.status().Missing, "every service is registered with micro")

	a := api{t: t, url: up.httpURL()}
	require.Equal(t, "ok\nok\n", a.do("GET /healthz", "").text+a.do("GET /readyz", "").text)
	var metrics string
	eventually(t, "the failed table to fall behind", func() bool {
		metrics = a.do("GET /metrics", "").text
		return regexp.MustCompile(`lakemill_freshness_seconds{table="shop.payments"} [1-9]`).MatchString(metrics) &&
			regexp.MustCompile(`lakemill_avro_files{table="shop.clicks"} [1-9]`).MatchString(metrics)
	})
	for _, file := range []string{"dashboard.json", "alerts.yaml"} {
		text, err := os.ReadFile("../deployments/monitoring/" + file)
		require.NoError(t, errors.Join(err, yaml.Unmarshal(text, new(object))))
		names := regexp.MustCompile(`\b(lakemill|process|go)_\w+`).FindAllString(string(text), -1)
		require.Greater(t, len(names), 6)
		for _, name := range names {
			// The demo has no database. The tests with PostgreSQL look for its metrics.
			if !strings.HasPrefix(name, "lakemill_postgres_") {
				require.Regexp(t, "(?m)^"+name+"[{ ]", metrics, file)
			}
		}
	}

	j.url = ""
	j.fails(1, []string{"up", "--http-port", "0", "--nats-port", "0"}, "another lakemill is using", "--data")
	up.stop()
	// The log has the start, the adjustments and the one failure, and nothing for each commit.
	require.NotContains(t, up.stderr.String(), "level=WARN")
	require.Less(t, strings.Count(up.stderr.String(), "\n"), 10, up.stderr.String())
	require.NotContains(t, up.stdout.String(), "\x1b")
}
