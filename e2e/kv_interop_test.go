//go:build interop

package e2e

import (
	"math/rand/v2"
	"os/exec"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// nats runs the command of that name on the job's bus, with none of the user's contexts.
func (j *job) nats(args ...string) {
	j.t.Helper()
	cmd := exec.Command(tool(j.t, "bin/nats"), append([]string{"--no-context", "--server", j.url}, args...)...)
	cmd.Env = []string{"HOME=" + j.dir}
	out, err := cmd.CombinedOutput()
	require.NoError(j.t, err, "nats %v: %s", args, out)
}

// mirrorOnServer overwrites a bucket's keys while they are read.
func mirrorOnServer(j *job) {
	const keys = 40
	dice := rand.New(rand.NewPCG(1, 0))
	b := j.newKVBucket(jetstream.KeyValueConfig{})
	j.up(mirrorsB, mirrorKey+"transform.filter=event.n % 2 == 0", "lakemill.commit.interval=20ms")
	for range 4 {
		for range 200 {
			b.changeAtRandom(dice, keys)
		}
		j.requireMirror(b.rowsOf(keys)...)
	}
}

func TestInteropAMirrorFollowsTheNATSCommand(t *testing.T) {
	j := jobOnServer(t, "nats-server")
	j.nats("kv", "add", "B", "--marker-ttl=1m")
	for _, key := range []string{"overwritten", "deleted", "purged", "compacted"} {
		j.nats("kv", "put", "B", key, `{"n":1}`)
	}
	up := j.up(mirrorsB)
	j.flush("a.b")
	require.Len(t, read[object](j, "scan", "a.b"), 4)

	j.nats("kv", "put", "B", "overwritten", `{"n":2}`)
	j.nats("kv", "del", "B", "deleted", "--force")
	j.nats("kv", "purge", "B", "purged", "--force")
	j.requireMirror(`{"_key":"overwritten","_revision":5,"n":2}`, `{"_key":"compacted","_revision":4,"n":1}`)

	up.stop()
	j.nats("kv", "put", "B", "overwritten", `{"n":3}`)
	j.nats("kv", "put", "B", "overwritten", `{"n":4}`)
	j.nats("kv", "del", "B", "compacted", "--force")
	j.nats("kv", "compact", "B", "--force")
	// The command spares a marker for half an hour, and only the library can say otherwise.
	bucket, err := j.js.KeyValue(j.ctx(), "B")
	require.NoError(t, err)
	require.NoError(t, bucket.PurgeDeletes(j.ctx(), jetstream.DeleteMarkersOlderThan(-1)))
	j.up(mirrorsB)
	j.requireMirror(`{"_key":"overwritten","_revision":9,"n":4}`)

	j.nats("kv", "create", "B", "expiring", `{"n":5}`, "--ttl=2s")
	eventually(t, "the marker of the expiry", func() bool {
		stream, err := j.js.Stream(j.ctx(), "KV_B")
		require.NoError(t, err)
		last, err := stream.GetLastMsgForSubject(j.ctx(), "$KV.B.expiring")
		j.flush("a.b")
		return err == nil && last.Header.Get("Nats-Marker-Reason") != ""
	})
	j.requireMirror(`{"_key":"overwritten","_revision":9,"n":4}`)
	require.Empty(t, j.rejectReasons("a.b"))
	require.Contains(t, j.run("audit", "a.b"), "0 missing")
}
