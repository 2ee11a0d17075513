package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestManyLastTokensDoNotGrowAShardedTable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("lakemill.commit.interval=50ms", "lakemill.shards=2", "hoodie.write.concurrency.mode=optimistic_concurrency_control")
	sent := 0
	// send gives most events a token of their own. Some of the rest are another shard's, depending on the number of shards.
	send := func(count int) {
		first := sent
		j.sendEach(func(i int) string {
			if i%10 == 0 {
				return fmt.Sprint("lakemill.ingest.a.b.", i/10%4)
			}
			return fmt.Sprint("lakemill.ingest.a.b.device", first+i)
		}, numbered(first, first+count))
		sent += count
	}

	for _, shards := range []int{3, 1, 2} {
		send(25)
		j.flush("a.b")
		send(25)
		j.run("config", "set", fmt.Sprint("lakemill.shards=", shards))
	}
	// All the messages are still on the stream, so only the checkpoints keep them from landing again.
	up.kill()
	j.start("up")
	j.flush("a.b")
	send(1)
	j.flush("a.b")

	j.requireIDs("a.b", sent)
	require.Zero(t, *j.awaitState("a.b", "ok").Lag)
	j.run("audit", "a.b")
	state := j.metadata("a.b")["properties"].(object)["lakemill.state"].(string)
	require.LessOrEqual(t, strings.Count(state, `"filter"`), 8, state)
}
