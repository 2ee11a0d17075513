package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func TestInputCases(t *testing.T) {
	t.Parallel()
	eachCase(t, newJob(t), checkInputCase)
}

func checkInputCase(t *testing.T, j *job, c inputCase, table, format string) {
	requireRows(t, c.rows, ask[object](j, "scan", table), false)
	d, rejects := j.describe(table), 0
	require.Contains(t, d.Formats, format)
	types := map[string]string{}
	for _, column := range d.Columns {
		types[column.Name] = column.Type
	}
	require.Subset(t, types, c.columns)
	require.Equal(t, max(c.partitions, 1), d.Partitions)
	for _, commit := range announced[events.Commit](j, events.KindCommit, table) {
		rejects += int(commit.Rejected)
	}
	require.Equal(t, c.rejects, rejects)

	j.run("optimize", table, "--full")
	requireRows(t, c.rows, read[object](j, "scan", table), false)
}

func httpGet(t testing.TB, url string) (int, string) {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestEventsOfACommit(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h", "table.shop.orders.lakemill.partition-by=group")
	watch := spawn(t, j.command("watch", "shop.orders", "--json"))
	watch.says("watching")

	j.commit("shop.orders", append(numbered(0, 6), "not json", `{"id":6,"group":"x"}`)...)
	j.send("shop.orders.3", numbered(7, 9)...)
	j.flush("shop.orders")
	watch.says(`"sequenceNumber":2`)

	commits := j.requireAnnounced("shop.orders")
	require.Len(t, commits, 2)
	first := commits[0]
	require.Equal(t, events.Commit{
		Table: "shop.orders", TableID: first.TableID, SnapshotID: first.SnapshotID, SequenceNumber: 1, Operation: "append", Origin: "writer",
		CommittedAt: first.CommittedAt, MetadataLocation: "file://" + j.warehouse + "/shop/orders/metadata/v1.metadata.json",
		AddedRows: 7, AddedFiles: 4, Rejected: 1, Rescued: 1, Source: &events.Source{Stream: "LAKEMILL_INGEST", FirstSequence: 1, LastSequence: 8, Messages: new(uint64(8))},
		CommitInfo: events.CommitInfo{Tags: map[string]string{}}, CompleteThrough: first.CompleteThrough,
	}, first)
	require.True(t, first.CompleteThrough.Before(*commits[1].CompleteThrough))
	requireRows(t, parseLines[object](t, strings.Join(numbered(7, 9), "\n")), ask[object](j, "scan", "shop.orders", "--added", commits[1].SnapshotID), false)

	files := announced[events.FileAdded](j, events.KindFileAdded, "shop.orders")
	require.Len(t, files, 6)
	info, err := os.Stat(strings.TrimPrefix(files[0].Path, "file://"))
	require.NoError(t, err)
	require.Equal(t, events.FileAdded{
		Table: "shop.orders", TableID: first.TableID, SnapshotID: first.SnapshotID, SequenceNumber: 1,
		Operation: "append", Path: files[0].Path, Format: "parquet", Content: "data",
		Partition: map[string]*string{"group": new("0")}, Rows: 2, Bytes: info.Size(),
	}, files[0])
	require.Equal(t, map[string]*string{"group": nil}, files[3].Partition)

	raw := j.stored("lakemill.commit.shop.orders")[0]
	require.Less(t, j.stored("lakemill.file-added.shop.orders")[3].Sequence, raw.Sequence, "files come first")
	require.Equal(t, "io.lakemill.commit", raw.Header.Get("ce-type"))
	require.Contains(t, raw.Header.Get("Nats-Msg-Id"), first.SnapshotID)

	rejects := ask[struct {
		Sequence int
		Reason   string
		Body     []byte
	}](j, "rejects", "list", "shop.orders")
	require.Len(t, rejects, 1)
	require.Equal(t, 7, rejects[0].Sequence)
	require.Equal(t, "not json", string(rejects[0].Body))
	require.Contains(t, rejects[0].Reason, "not JSON")
}

func TestALaterFractionRewritesTheTable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h")
	j.commit("a.b", `{"price":10,"sizes":[1,2],"big":[9007199254740993]}`)
	before := j.describe("a.b").Columns[0]
	j.commit("a.b", `{"price":11}`, `{"price":10.5,"sizes":[0.5],"big":[0.5]}`)

	after, commits := j.describe("a.b").Columns[0], j.requireAnnounced("a.b")
	require.Equal(t, "double", after.Type)
	require.NotEqual(t, before.ID, after.ID)
	require.Len(t, commits, 2)
	require.Equal(t, "overwrite", commits[1].Operation)
	require.EqualValues(t, 2, commits[1].AddedRows)
	added := parseLines[object](t, `{"price":11}`+"\n"+`{"price":10.5,"sizes":[0.5],"_rescued":{"big":[0.5]}}`)
	first := parseLines[object](t, `{"price":10,"sizes":[1,2],"big":[9007199254740993]}`)
	requireRows(t, added, ask[object](j, "scan", "a.b", "--added", commits[1].SnapshotID), false)
	requireRows(t, first, ask[object](j, "scan", "a.b", "--added", commits[0].SnapshotID), false)
	requireRows(t, append(first, added...), ask[object](j, "scan", "a.b"), false)
}

func TestPublishCommand(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h")
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := io.WriteString(zipper, strings.Join(numbered(0, 30_000), "\n"))
	require.NoError(t, errors.Join(err, zipper.Close()))
	require.NoError(t, os.WriteFile(filepath.Join(j.dir, "a.jsonl.gz"), zipped.Bytes(), 0o600))

	j.fails(2, []string{"publish", "t", "a.jsonl.gz", "missing.jsonl"}, "missing.jsonl")
	j.fails(2, []string{"publish", "Bad.Name"}, "not a table name")
	j.fails(1, []string{"flush", "t"}, "no such table")
	require.Contains(t, j.run("publish", "t", "a.jsonl.gz", j.file("b.jsonl", numbered(30_000, 30_002)...)), "30,002 events")

	r := j.tryWith(`{"id":30002}`+"\n"+`{"id":`+"\n"+`{"id":30003}`+"\n", "publish", "t", "--wait")
	require.Equal(t, 1, r.status)
	require.Contains(t, r.stderr, "standard input:2:")
	j.requireIDs("t", 30_004)
	require.Len(t, ask[object](j, "rejects", "list", "t"), 1)
}

func TestAMessageLargerThanOnePull(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.stopBus()
	j.options.MaxPayload = 8 << 20
	j.startBus()
	j.connect(j.url)
	j.up()
	j.commit("a.b", `{"id":0}`, fmt.Sprintf(`{"id":1,"text":%q}`, strings.Repeat("x", 5<<20)), `{"id":2}`)
	j.requireIDs("a.b", 3)
}

func TestStopCommitsWhatIsInHand(t *testing.T) {
	t.Parallel()
	j, port := newJob(t), freePort(t)
	up := j.start("up", j.config("lakemill.commit.interval=1h"), "--http-port", port)
	j.send("a.b", numbered(0, 100)...)
	eventually(t, "the writer to have the events", func() bool {
		_, metrics := httpGet(t, "http://127.0.0.1:"+port+"/metrics")
		return !strings.Contains(metrics, "lakemill_buffered_bytes 0\n")
	})
	up.stop()
	require.Positive(t, j.describe("a.b").Rows)
	j.requireAnnounced("a.b")
	j.start("up")
	j.flush("a.b")
	j.requireIDs("a.b", 100)
}

func TestIntervalCommitsAndAnIdleTableDoesNot(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=20ms")
	j.send("a.idle", `{"id":0}`)
	busy := j.publishSteadily("a.busy", 1)
	j.awaitCommits("a.busy", 20)
	busy.end()
	require.Len(t, j.requireAnnounced("a.idle"), 1)
}

func TestAStreamOfTheUsers(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	orders, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	require.NoError(t, err)
	_, err = j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "JOBS", Subjects: []string{"jobs"}, Retention: jetstream.WorkQueuePolicy})
	require.NoError(t, err)
	j.sendTo("orders.eu", numbered(0, 5)...)
	j.sendTo("orders.us", numbered(5, 8)...)
	j.sendTo("jobs", `{"id":0}`)
	j.up("lakemill.ingest.keep=0", "table.a.all.lakemill.source.stream=ORDERS", "table.a.eu.lakemill.source.stream=ORDERS",
		"table.a.eu.lakemill.source.subjects=orders.eu", "table.a.jobs.lakemill.source.stream=JOBS")

	j.flush("a.eu")
	j.requireIDs("a.eu", 5)
	j.commit("a.all", numbered(8, 10)...)
	j.requireIDs("a.all", 10)
	// A wider filter takes what the table lacks, and nothing twice.
	j.run("config", "set", "table.a.eu.lakemill.source.subjects=orders.*")
	j.flush("a.eu")
	j.requireIDs("a.eu", 8)

	j.fails(1, []string{"flush", "a.jobs"}, "retention", "JOBS takes as its source")
	info, err := orders.Info(j.ctx())
	require.NoError(t, err)
	require.EqualValues(t, 8, info.State.Msgs)
	require.Equal(t, orders.CachedInfo().Config, info.Config)
}

func (j *job) ingestSubjects() map[string]uint64 {
	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(j.t, err)
	info, err := stream.Info(j.ctx(), jetstream.WithSubjectFilter(">"))
	require.NoError(j.t, err)
	return info.State.Subjects
}

func TestPurging(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("up", "--ingest-max-per-subject", "100", j.config("lakemill.ingest.keep=100ms", "lakemill.commit.interval=50ms",
		"table.a.kept.lakemill.ingest.keep=1h", "table.a.capped.lakemill.ingest.keep=1h", "table.a.stuck.lakemill.on-mismatch=fail"))
	j.commit("a.first", numbered(0, 10)...)
	eventually(t, "the head to be purged", func() bool { return len(j.ingestSubjects()) == 0 })

	j.send("a.stuck", `{"id":0}`, `{"id":1,"n":1}`, `{"id":2,"n":"x"}`)
	j.send("Not.Valid", `{}`)
	j.commit("a.kept", numbered(0, 10)...)
	j.commit("a.behind", numbered(0, 10)...)
	// Committed messages go early near the cap, so more than the cap gets through.
	for round := range 2 {
		j.commit("a.capped", numbered(60*round, 60*round+60)...)
		eventually(t, "room under the cap", func() bool { return j.ingestSubjects()["lakemill.ingest.a.capped"] == 0 })
	}
	eventually(t, "a purge behind the stuck table", func() bool { return j.ingestSubjects()["lakemill.ingest.a.behind"] == 0 })
	left := j.ingestSubjects()
	require.EqualValues(t, 10, left["lakemill.ingest.a.kept"])
	require.Equal(t, map[string]int{"lakemill.ingest.Not.Valid": 1}, j.status().Unclaimed)

	// The stuck table's publisher gets an error at the cap, and nothing is dropped.
	sent := 3
	for ; sent < 200; sent++ {
		if _, err := j.js.Publish(j.ctx(), "lakemill.ingest.a.stuck", fmt.Appendf(nil, `{"id":%d}`, sent)); err != nil {
			require.ErrorContains(t, err, "maximum messages per subject")
			break
		}
	}
	require.Less(t, sent, 200)
	j.run("config", "set", "table.a.stuck.lakemill.on-mismatch=rescue")
	j.flush("a.stuck")
	j.requireIDs("a.stuck", sent)
}

func TestWrongCallsGetOneLine(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, takenPort, _ := net.SplitHostPort(taken.Addr().String())
	closed := "127.0.0.1:" + freePort(t)
	j.fakeS3().set(func(w http.ResponseWriter, _ *http.Request, _ func(http.ResponseWriter)) {
		refuse(w, http.StatusForbidden, "SignatureDoesNotMatch")
	})
	up := func(args ...string) []string {
		return append([]string{"up", "--http-port=0", "--start-timeout=0"}, args...)
	}
	for name, c := range map[string]struct {
		env    []string
		args   []string
		status int
		advice string
	}{
		"no bus":         {nil, up("--nats", "nats://user:hunter2@"+closed), 1, "--nats"},
		"client, no bus": {nil, []string{"flush", "t", "--nats", closed}, 1, "lakemill up"},
		"HTTP port":      {nil, up("--http-port", takenPort), 1, "--http-port"},
		"NATS port":      {[]string{"LAKEMILL_NATS="}, up("--nats-port", takenPort), 1, "--nats-port"},
		"wrong keys":     {nil, up("--warehouse", j.warehouse), 1, "AWS_SECRET_ACCESS_KEY"},
		"no keys":        {[]string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="}, up("--warehouse", j.warehouse), 2, "--s3-credentials=iam"},
		"no store":       {[]string{"AWS_ENDPOINT_URL=http://" + closed}, up("--warehouse", j.warehouse), 1, "AWS_ENDPOINT_URL"},
		"scheme":         {nil, up("--warehouse", "gs://x"), 2, "s3://bucket/prefix"},
		"credentials":    {nil, up("--s3-credentials", "x"), 2, "env or iam"},
		"sync":           {[]string{"LAKEMILL_NATS="}, up("--sync", "often"), 2, "always"},
		"variable":       {[]string{"LAKEMILL_MEMORY=much"}, up(), 2, "LAKEMILL_MEMORY"},
		"flag":           {nil, []string{"scan", "t", "--fast"}, 2, "--help"},
		"arguments":      {nil, []string{"scan"}, 2, "lakemill scan TABLE"},
		"no warehouse":   {nil, []string{"table-writer"}, 2, "--warehouse"},
	} {
		t.Run(name, func(t *testing.T) {
			j := j.with(t)
			j.env = append(slices.Clone(j.env), c.env...)
			r := j.fails(c.status, c.args, c.advice)
			require.Equal(t, 1, strings.Count(r.stderr, "\n"), r.stderr)
			require.NotContains(t, r.stderr, "hunter2")
		})
	}
}

func TestInstanceCredentialsOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.fakeS3()
	var asked atomic.Int32
	pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		fmt.Fprintf(w, `{"AccessKeyId":"a","SecretAccessKey":"b","Token":"c","Expiration":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	defer pod.Close()
	j.env = append(j.env, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_CONTAINER_CREDENTIALS_FULL_URI="+pod.URL)
	require.Equal(t, 2, j.launch("up").wait())
	require.Zero(t, asked.Load())
	j.start("up", "--s3-credentials=iam")
	require.Positive(t, asked.Load())
}

func TestATableThatReadsTheWholeStreamTakesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config("table.a.gone.lakemill.on-mismatch=fail"))
	j.send("a.gone", `{"id":0}`, `{"id":"x"}`)
	for first := 0; first < 60_000; first += 10_000 {
		j.send("a.b", numbered(first, first+10_000)...)
		j.send("a.gone", numbered(0, 10)...)
	}
	made, err := j.conn.SubscribeSync("$JS.API.CONSUMER.CREATE." + events.IngestStream + ".>")
	require.NoError(t, errors.Join(err, j.conn.Flush()))
	j.start("table-writer")
	j.flush("a.b")
	j.requireIDs("a.b", 60_000)
	for unfiltered := false; !unfiltered; {
		m, err := made.NextMsg(time.Second)
		require.NoError(t, err, "no consumer was without a filter")
		unfiltered = !strings.Contains(string(m.Data), "filter_subject")
	}
}
