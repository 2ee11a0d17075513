package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func TestRunawayPartitionsFailTheTableBeforeAnyFileIsWritten(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.partition-by=id")
	j.send("a.b", strings.Join(numbered(0, 10_001), "\n"))
	j.fails(1, []string{"flush", "a.b"}, "more than 10000 partitions", "bucket(", "truncate(")
	require.Empty(t, j.filesUnder("a/b/data"))

	j.run("config", "set", "lakemill.partition-by=bucket(4, id)")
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

func TestBrokenLinesNeitherSplitTheGoodOnesNorWaitForEachOther(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	const pairs = 1500
	publisher, err := j.client.Publisher("a.b")
	require.NoError(t, err)
	var want []string
	for id, good := range numbered(0, pairs) {
		want = append(want, fmt.Sprintf(`{"id":%d,"text":`, id))
		require.Error(t, publisher.Add(j.ctx(), []byte(want[id])))
		require.NoError(t, publisher.Add(j.ctx(), []byte(good)))
		if id == 1000 {
			require.Zero(t, publisher.Stored(), "no acknowledgement has been awaited")
		}
	}
	require.NoError(t, publisher.Sync(j.ctx()))
	require.EqualValues(t, 2*pairs, publisher.Stored())

	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(t, err)
	require.EqualValues(t, pairs+2, stream.CachedInfo().State.LastSeq)
	j.flush("a.b")
	j.requireIDs("a.b", pairs)
	var got []string
	for _, r := range ask[reject](j, "rejects", "list", "a.b") {
		got = append(got, string(r.Body))
	}
	require.Equal(t, want, got)
}
