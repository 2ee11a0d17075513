package e2e

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// limitFiles makes each write of the process fail that would take a file past a size, as if the disk were full.
func (p *process) limitFiles(size uint64) {
	var limit unix.Rlimit
	require.NoError(p.t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(size, limit.Max)
	require.NoError(p.t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
}

func TestTheEmbeddedBusShowsAFullDiskAndRecovers(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	port := freePort(t)
	up := j.start("up", "--nats-port", port)
	j.connect("nats://127.0.0.1:" + port)
	publish := func(id int) error {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		return j.client.PublishOnce(ctx, "a.b", string(rune('A'+id)), paddedEvent(id))
	}

	up.limitFiles(200_000)
	sent := 0
	for publish(sent) == nil {
		sent++
		require.Less(t, sent, 20, "the limit has no effect")
	}
	j.awaitWarning("free space on the disk")
	awaitReadiness(t, up, http.StatusServiceUnavailable)

	up.limitFiles(unix.RLIM_INFINITY)
	eventually(t, "the bus to take writes", func() bool { return publish(sent) == nil })
	j.flush("a.b")
	j.requireIDs("a.b", sent+1)
	awaitReadiness(t, up, http.StatusOK)
	require.Empty(t, j.status().Warnings)
}
