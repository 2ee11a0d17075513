package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// The announcement needs room, and only the table's next commit can make any.
func TestACommitThatIsNotAnnouncedDoesNotKeepTheBusFull(t *testing.T) {
	t.Parallel()
	j := configuredJob(t, "max_file_store: 2MB")
	up := j.up("lakemill.commit.interval=100ms")
	j.commit("a.b", numbered(0, 1)...)
	up.stop()
	for _, name := range []string{events.IngestStream, events.EventStream} {
		require.NoError(t, j.js.DeleteStream(j.ctx(), name))
	}
	j.start("config-resolver", j.config("lakemill.commit.interval=100ms"))
	sent := 1
	for ; ; sent++ {
		if _, err := j.js.Publish(j.ctx(), "lakemill.ingest.a.b", paddedEvent(sent)); err != nil {
			break
		}
	}
	j.start("table-writer")
	j.flush("a.b")
	j.requireIDs("a.b", sent)
}
