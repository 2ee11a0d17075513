package e2e

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDescribeAndAMetricSayHowFarTheViewIsBehind(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("lakemill.write.format=avro", "lakemill.commit.interval=1h", "self-optimizing.enabled=false")
	awaitLag := func(pattern string) {
		t.Helper()
		line := regexp.MustCompile(`lakemill_view_lag_seconds{table="a.b"} ` + pattern + `\n`)
		eventually(t, "a lag of "+pattern, func() bool {
			_, metrics := httpGet(t, up.httpURL()+"/metrics")
			return line.MatchString(metrics)
		})
	}

	j.commit("a.b", numbered(0, 3)...)
	first := j.describe("a.b").SnapshotID
	require.Contains(t, j.run("describe", "a.b"), "a.b_ro: empty until the first conversion")

	j.run("optimize", "a.b")
	require.Contains(t, j.run("describe", "a.b"), "a.b_ro: up to date")
	require.Contains(t, j.run("describe", "a.b", "--sql", "duckdb"), `"b_ro"`)
	require.NotContains(t, j.run("describe", "a.b", "--sql", "trino"), "b_ro")
	awaitLag("0")

	j.commit("a.b", numbered(3, 6)...)
	require.Contains(t, j.run("describe", "a.b"), " behind, at snapshot "+first)
	require.Contains(t, j.try("describe", "a.b", "--sql", "polars").stderr, "lacks the changes since")
	awaitLag(`\d+\.\d+`)
}
