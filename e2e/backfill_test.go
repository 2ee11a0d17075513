package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

type published struct {
	Events, Skipped, Broken int
	Rejected                *int
}

func (j *job) publishOnce(args ...string) published {
	j.t.Helper()
	outcome := ask[published](j, append([]string{"publish", "a.t", "--once"}, args...)...)[0]
	outcome.Rejected = nil
	return outcome
}

func TestPublishTakesAFolderInOrderAndSkipsMarkers(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("table.a.t." + recordKey + "id")
	j.file("in/1.csv", "id,from", "0,first", "1,first")
	j.file("in/2/_day=1/part.jsonl", `{"id":1,"from":"second"}`, `{"from":"no key"}`)
	for _, hidden := range []string{"_SUCCESS", ".part.crc", "_temporary/0/part.jsonl", "2/Thumbs.db"} {
		j.file("in/"+hidden, `{"id":9}`)
	}
	require.NoError(t, os.Symlink("nowhere", filepath.Join(j.dir, "in/3.jsonl")))
	j.fails(2, []string{"publish", "a.t", "in"}, "in/3.jsonl is not a file that can be read", "nothing was sent")
	j.fails(2, []string{"publish", "a.t", t.TempDir()}, "has no file to publish")
	require.NoError(t, os.Remove(filepath.Join(j.dir, "in/3.jsonl")))

	j.fails(1, []string{"publish", "a.t", "in", "--wait"}, "skipped 4 hidden names", "a.t rejected 1 event meanwhile")
	j.requireTable("a.t", `{"id":0,"from":"first"}`, `{"id":1,"from":"second"}`)
	require.Equal(t, 0, *ask[published](j, "publish", "a.t", "in/1.csv", "--wait")[0].Rejected)
}

func TestPublishTakesAPrefixOfS3(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newBucket()
	j.up()
	lines := func(first, end int) []byte { return []byte(strings.Join(numbered(first, end), "\n")) }
	b.put("_in/2024/a b.jsonl", lines(0, 2))
	b.put("_in/2024/_SUCCESS", []byte("{}"))
	b.put("_in/2024-late.jsonl", lines(2, 3))
	b.put("_in/2025-01.jsonl", lines(3, 4))
	const in = "s3://lake/warehouse/_in/"

	require.Equal(t, published{Events: 2}, j.publishOnce(in+"2024"))
	require.Equal(t, published{Events: 1}, j.publishOnce(in+"2024-late.jsonl"))
	require.Equal(t, published{Events: 1, Skipped: 3}, j.publishOnce(in+"202"))
	j.requireIDs("a.t", 4)
	j.fails(2, []string{"publish", "a.t", in + "none"}, "has no file to publish")
	require.NotContains(t, j.fails(2, []string{"publish", "a.t", "s3://b/x"}, "not a bucket").stderr, "warehouse")
	require.NotContains(t, j.fails(1, []string{"publish", "a.t", "s3://absent/x"}, "s3://absent/x").stderr, "--warehouse")
}

func TestOnceKnowsAFileByItsEvents(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	j.file("in/a.jsonl", numbered(0, 3)...)
	j.file("in/b.jsonl", numbered(3, 4)[0], "not JSON", numbered(4, 5)[0])
	j.fails(1, []string{"publish", "a.t", "in", "--once"}, "committed 5 events; 1 broken")
	require.Equal(t, 2, j.tryWith("{}", "publish", "a.t", "--once").status)

	up.kill()
	j.wipeBus()
	j.start("up")
	require.Equal(t, published{Skipped: 6}, j.publishOnce("in"))

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = fmt.Fprintln(packer, strings.Join(numbered(0, 3), "\n"))
	require.NoError(t, packer.Close())
	require.NoError(t, os.WriteFile(filepath.Join(j.dir, "copy.gz"), packed.Bytes(), 0o644))
	j.file("in/a.jsonl", append(numbered(0, 3), numbered(5, 7)...)...)
	require.Equal(t, published{Events: 2, Skipped: 9}, j.publishOnce("in", "copy.gz"), "a file has grown, and an earlier copy is packed")

	require.NoError(t, os.Rename(filepath.Join(j.dir, "in/a.jsonl"), filepath.Join(j.dir, "in/a.jsonl.1")))
	j.file("in/a.jsonl", numbered(7, 9)...)
	require.Equal(t, published{Events: 2, Skipped: 8}, j.publishOnce("in"), "a log was rotated")

	j.file("in/b.jsonl", numbered(3, 4)[0], "mended", numbered(4, 5)[0])
	j.file("in/c.jsonl", numbered(9, 10)...)
	j.fails(1, []string{"publish", "a.t", "in", "--once"}, "in/b.jsonl: not sent, since it has changed", "committed 1 event;")
	j.requireIDs("a.t", 10)
	require.Len(t, j.rejectReasons("a.t"), 1)

	j.run("drop", "a.t", "--yes")
	require.Equal(t, published{Events: 3}, j.publishOnce("copy.gz"))
	j.requireIDs("a.t", 3)
}

func TestOncePassesOverAnEventThatIsTooLarge(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	large := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 2<<20))
	path := j.file("a.jsonl", numbered(0, 1)[0], large, numbered(1, 2)[0])
	j.fails(1, []string{"publish", "a.t", path, "--once"}, "a.jsonl:2: not sent", "committed 2 events; 1 too large")
	require.Zero(t, j.publishOnce(path).Events)
	j.requireIDs("a.t", 2)
}

func TestOnceTellsApartFilesThatBeginAlike(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	// So many files do not fit the table's metadata.
	const files = 150
	for i := range files {
		j.file(fmt.Sprintf("in/%d.jsonl", i), `{"header":true}`, fmt.Sprintf(`{"id":%d}`, i))
	}
	require.Equal(t, published{Events: 2 * files}, j.publishOnce("in"))
	require.NotEmpty(t, j.filesUnder("_lakemill/published/a/t"))
	j.run("config", "set", "lakemill.commit.interval=2s")
	j.file("in/0.jsonl", `{"header":true}`, `{"id":0}`, `{"more":true}`)
	require.Equal(t, published{Events: 1, Skipped: 2 * files}, j.publishOnce("in"))
	require.Equal(t, 2*files+1, j.describe("a.t").Rows)

	j.run("drop", "a.t", "--purge", "--yes")
	require.Empty(t, j.filesUnder("_lakemill/published/a/t"))
}

func TestOnceSurvivesRunsAtOnceKillsAndALostBus(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	store := j.gateTo(gofakes3.New(s3mem.New()).Server())
	up := j.up(optimistic, "lakemill.shards=2", "lakemill.commit.interval=10ms")
	const rows = 60_000
	j.file("in/a.jsonl", numbered(0, rows/2)...)
	j.file("in/b.jsonl", numbered(rows/2, rows)...)
	publish := func() *process { return spawn(t, j.command("publish", "a.t", "in", "--once", "--json")) }

	store.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		pass(w)
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "v1.metadata.json") {
			up.kill()
		}
	})
	killed := publish()
	survivor := publish()
	up.wait()
	killed.kill()
	store.set(nil)
	j.wipeBus()
	j.start("up")

	for _, run := range []*process{survivor, publish(), publish()} {
		require.Zero(t, run.wait(), run.stderr.String())
		outcome := parseLines[published](t, run.stdout.String())[0]
		require.Equal(t, rows, outcome.Events+outcome.Skipped)
	}
	j.requireIDs("a.t", rows)
	j.run("audit", "a.t")
	require.Empty(t, announced[events.Failure](j, events.KindFailure, "a.t"))
}

func TestABackfillLandsOnceAgainAfterARewind(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	path := j.file("a.jsonl", numbered(0, 2)...)
	j.publishOnce(path)
	mark := j.describe("a.t").SnapshotID
	j.file("a.jsonl", numbered(0, 5)...)
	j.publishOnce(path)

	j.run("pause", "a.t")
	j.run("rewind", "a.t", "--to", mark, "--yes")
	j.requireIDs("a.t", 2)
	j.run("resume", "a.t")
	require.Equal(t, published{Skipped: 5}, j.publishOnce(path))
	j.requireIDs("a.t", 5)
}
