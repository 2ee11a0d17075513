package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// outcome is what `publish --dry-run` says of one table.
type outcome struct {
	Table                                               string
	Exists                                              bool
	RowCount, RejectCount, Filtered, Routed, Duplicates int
	Columns                                             []struct{ Name, Type, Change string }
	Rows                                                []struct {
		Op     string
		Values object
	}
	Rejects []struct{ Place, Reason string }
}

func (o outcome) values() (rows []object) {
	for _, row := range o.Rows {
		rows = append(rows, row.Values)
	}
	return rows
}

// dryRun requires the exit status that goes with what the command printed.
func (j *job) dryRun(stdin string, args ...string) []outcome {
	j.t.Helper()
	r := j.tryWith(stdin, append([]string{"publish", "--dry-run", "--json", "--show=100000"}, args...)...)
	outcomes := parseLines[outcome](j.t, r.stdout)
	require.NotEmpty(j.t, outcomes, r.stderr)
	status := 0
	for _, o := range outcomes {
		status = max(status, min(o.RejectCount, 1))
	}
	require.Equal(j.t, status, r.status, r.stderr)
	return outcomes
}

// githubSettings are those of the manual's page.
func githubSettings(t testing.TB) []string {
	page, err := os.ReadFile("../docs/github-events.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```properties\n(.*?)\n```").FindStringSubmatch(string(page))
	settings := strings.Split(block[1], "\n")
	require.Less(t, len(settings), 10)
	return settings
}

// githubEvents makes events in the shape of GitHub's. Each tenth is a bot's, and each third a push.
func githubEvents(count int) (lines []string) {
	for id := range count {
		login := fmt.Sprint("user", id%7)
		if id%10 == 0 {
			login = "builder[bot]"
		}
		kind := []string{"PushEvent", "WatchEvent", "IssuesEvent"}[id%3]
		payload := `{"action":"started"}`
		if kind == "PushEvent" {
			payload = fmt.Sprintf(`{"commits":[{"sha":"%x","author":{"email":"%s@example.org"}}]}`, id, login)
		}
		lines = append(lines, fmt.Sprintf(`{"id":"%d","type":%q,"actor":{"login":%q},"repo":{"name":"org/repo%d"},"payload":%s}`,
			id, kind, login, id%5, payload))
	}
	return lines
}

func TestADryRunGivesWhatPublishingDoes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	config := j.config(githubSettings(t)...)
	flawed := []string{`{"id":"x","actor":{"login":"ana"}}`, `{"type":"WatchEvent","actor":{"login":"ana"}}`, `{"id":`}
	file := j.file("events.jsonl", append(append(githubEvents(90), githubEvents(5)...), flawed...)...)

	offline := j.with(t)
	offline.url = "nats://127.0.0.1:1"
	outcomes := offline.dryRun("", "gh.events", file, config)
	require.Len(t, outcomes, 4)
	require.Equal(t, []int{10, 86}, []int{outcomes[0].Filtered, outcomes[0].Routed})
	require.Equal(t, 4, outcomes[1].Duplicates+outcomes[2].Duplicates+outcomes[3].Duplicates)
	require.Equal(t, file+":96", outcomes[0].Rejects[0].Place)
	require.Contains(t, outcomes[0].Rejects[0].Reason, "route-by cannot judge")

	j.start("up", config)
	require.Equal(t, outcomes, j.dryRun("", "gh.events", file), "with the running settings")
	require.Empty(t, read[object](j, "tables"), "a dry run makes no table")

	j.fails(1, []string{"publish", "gh.events", file, "--wait"})
	for _, o := range outcomes {
		requireRows(t, o.values(), read[object](j, "scan", o.Table), false)
		require.Len(t, j.rejectReasons(o.Table), o.RejectCount, o.Table)
		described := j.describe(o.Table).Columns
		require.Len(t, o.Columns, len(described), o.Table)
		for i, column := range described {
			require.Equal(t, column.Name+" "+column.Type, o.Columns[i].Name+" "+o.Columns[i].Type)
		}
	}
}

func TestADryRunStartsFromTheTablesColumns(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.on-mismatch=reject", "lakemill.transform.drop=card")
	j.commit("a.b", `{"id":1,"n":1,"same":[1],"wider":[1]}`)

	o := j.dryRun("{\"id\":2,\"n\":1.5,\"wider\":[0.5],\"more\":true}\n{\"id\":\"three\"}\n", "a.b")[0]
	require.True(t, o.Exists)
	require.Equal(t, `[{id long } {n double widened} {same list<long> } {wider list<double> widened} {more boolean new}]`, fmt.Sprint(o.Columns))
	require.Equal(t, "standard input:2", o.Rejects[0].Place)

	text := j.tryWith(`{"card":"4111",}`, "publish", "a.b", "--dry-run", "--raw").stdout
	require.Contains(t, text, "a.b: 0 rows, 1 reject")
	require.Contains(t, text, "at byte 15", "a table with masks would not say why")
	j.requireAnnounced("a.b")
	require.Len(t, read[object](j, "scan", "a.b"), 1)
}

func TestADryRunSaysWhatAKeyedTablesEventsDo(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	lines := "{\"id\":1}\n{\"id\":1,\"_hoodie_is_deleted\":true}\n"
	o := j.dryRun(lines, "a.b", j.config(recordKey+"id"))[0]
	require.Equal(t, "upsert delete", o.Rows[0].Op+" "+o.Rows[1].Op)
	require.Contains(t, j.tryWith(lines, "publish", "a.b", "--dry-run", j.config(recordKey+"id")).stderr, "does not merge")
}

func TestADryRunWarnsOfAHashThatFindsNoField(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	config := j.config("lakemill.transform.hash=users.EMAIL,users.mial,net.host,phnoe")
	warnings := j.tryWith(`{"users":[{"email":"a"}],"net.host":"b","phone":"c"}`, "publish", "a.b", "--dry-run", config).stderr
	require.Equal(t, []string{"has phnoe to", "has users.mial to"}, regexp.MustCompile(`has \S+ to`).FindAllString(warnings, -1))
}

func TestADryRunSaysWhatWouldGoWrong(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	file := j.file("events.jsonl", `{"at":"soon"}`)
	for setting, words := range map[string]string{
		"lakemill.partition-by=day(at)":       "a.b would fail",
		"lakemill.source.format=debezium":     "recordkey",
		"lakemill.source.format=value":        "--raw",
		"lakemill.transform.filter=event.a >": "job.properties:1",
	} {
		r := j.try("publish", "a.b", file, "--dry-run", j.config(setting))
		require.NotZero(t, r.status, setting)
		require.Contains(t, r.stderr, words, setting)
	}
	j.fails(2, []string{"publish", "a.b", file, j.config()}, "--config goes with --dry-run")
	j.fails(2, []string{"publish", "a.b", file, "--dry-run", "--wait"}, "--wait")
	j.fails(2, []string{"publish", "a.b", file, "--raw", "--format=csv"}, "--raw")
}

func TestADryRunReadsProtobufByTheRunningSchema(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	schema := j.file("reading.proto", `syntax = "proto3"; message Reading { int32 id = 1; string unit = 2; }`)
	j.up("lakemill.source.format=protobuf", "lakemill.source.message=Reading", "lakemill.source.schema="+schema)
	require.NoError(t, os.Remove(schema))
	requireRows(t, objects(t, `{"id":7,"unit":""}`), j.dryRun("\x08\x07", "a.b", "--raw")[0].values(), false)
}

func TestPublishSendsRawFilesAsTheyAre(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// The variable is for up, and must not trouble publish.
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	j.up("lakemill.source.format=bytes")
	args := []string{"publish", "a.b", "--raw", "--wait"}
	var want []object
	for i, body := range []string{"\x1f\x8b not gzip", "", "1\n2\n"} {
		path := filepath.Join(j.dir, fmt.Sprint(i))
		require.NoError(t, os.WriteFile(path, []byte(body), 0o644))
		args = append(args, path)
		want = append(want, object{"value": base64.StdEncoding.EncodeToString([]byte(body))})
	}
	require.Contains(t, j.run(args...), "committed 3 messages")
	require.Equal(t, want, read[object](j, "scan", "a.b"))
}
