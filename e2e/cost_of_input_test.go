package e2e

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func TestRunawayPartitionsFailTheTableBeforeAnyFileIsWritten(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.partition-by=id")
	j.send("a.b", strings.Join(numbered(0, 10_001), "\n"))
	refused := j.fails(1, []string{"flush", "a.b"}, "more than 10000 partitions", "bucket(16, id)").stderr
	require.Empty(t, j.filesUnder("a/b/data"))

	j.pasteAdvice(refused)
	j.flush("a.b")
	require.Equal(t, 10_001, j.describe("a.b").Rows)
}

func TestRejectsAreStoredSmallAndOnlyAgainIfAReplayChangesThem(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.on-mismatch=reject")
	body := strings.Repeat("x\n", 3000) + `{"id":0}`
	j.commit("a.b", body)
	j.commit("a.b", `{"id":"one"}`)

	require.Contains(t, j.run("rejects", "replay", "a.b"), "0 rows landed, 3,001 rejects refused again")
	files := j.filesUnder("_lakemill/rejects/a/b")
	require.Len(t, files, 2)
	for _, file := range files {
		info, err := os.Stat(file)
		require.NoError(t, err)
		require.Less(t, int(info.Size()), len(body))
	}

	j.run("config", "set", "lakemill.on-mismatch=rescue")
	require.Contains(t, j.run("rejects", "replay", "a.b"), "1 row landed, 3,000 rejects refused again")
	require.Len(t, ask[reject](j, "rejects", "list", "a.b"), 3000)
}

func TestBrokenLinesShareMessages(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver")
	const pairs = 160
	for broken, messages := range map[string]uint64{`oops`: 1, `{"text":"cut of`: 1, `{"a":1,}`: 1, "{\"a\":\"\xff\"}": 1, `{"a":`: 10} {
		stream, err := j.js.Stream(j.ctx(), events.IngestStream)
		require.NoError(t, err)
		before := stream.CachedInfo().State.LastSeq

		lines := slices.Repeat([][]byte{[]byte(broken), []byte(`{"id":1}`)}, pairs)
		require.ErrorIs(t, j.client.Publish(j.ctx(), "a.b", lines...), client.ErrNotJSON)
		info, err := stream.Info(j.ctx())
		require.NoError(t, err)
		require.Equal(t, 1+messages, info.State.LastSeq-before, broken)
	}
}

func TestEachBrokenLineIsOneRejectWhateverItsNeighbours(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	broken := []string{
		`oops`, `{"a":`, `{"a"`, `{"a":[`, `{"a":1`, `{"a":"cut`, `{"a":1,}`, `{"a":1}}`, `1}`, `:1}`, `}`, `]}`, `,"b":2}`, ` x`, `x `,
		`[1,`, `"cut`, `12 monkeys`, `# {"a":1}`, `tru`, "{\"a\":\"\xff\"}", "Obj\x01", ``,
	}
	random := rand.New(rand.NewPCG(1, 2))
	publisher, err := j.client.Publisher("a.b")
	require.NoError(t, err)
	var want []string
	const count = 3000
	for _, good := range numbered(0, count) {
		line := broken[random.IntN(len(broken))]
		want = append(want, line)
		require.ErrorIs(t, publisher.Add(j.ctx(), []byte(line)), client.ErrNotJSON)
		require.NoError(t, publisher.Add(j.ctx(), []byte(good)))
	}
	require.NoError(t, publisher.Sync(j.ctx()))
	require.EqualValues(t, 2*count, publisher.Stored())

	j.flush("a.b")
	j.requireIDs("a.b", count)
	var got []string
	for _, r := range ask[reject](j, "rejects", "list", "a.b") {
		got = append(got, string(r.Body))
	}
	require.Equal(t, want, got)

	// Read alone, each is refused for the same reason, so the replay stores nothing.
	files := j.filesUnder("_lakemill/rejects/a/b")
	j.run("rejects", "replay", "a.b")
	require.Equal(t, files, j.filesUnder("_lakemill/rejects/a/b"))
}
