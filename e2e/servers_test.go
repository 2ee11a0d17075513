//go:build interop

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// jobOnServer has one of the programs of scripts/install-tools as its bus.
func jobOnServer(t *testing.T, program string) *job {
	j := bareJob(t)
	port := freePort(t)
	spawn(t, exec.Command(tool(t, "bin/"+program), "-js", "-sd", filepath.Join(j.dir, "bus"), "-a", "127.0.0.1", "-p", port))
	j.connect("nats://127.0.0.1:" + port)
	return j
}

// sendBacklog makes the streams and publishes while no writer runs. The subjects take turns.
// A server passes over messages when few subjects hold many, so a backlog shows that best.
func (j *job) sendBacklog(count int, subjects ...string) {
	j.start("config-resolver").stop()
	j.sendEach(func(i int) string { return subjects[i%len(subjects)] }, numbered(0, count))
}

func (j *job) requireLag(table string, want int) {
	j.t.Helper()
	found := j.awaitState(table, "ok")
	require.Equal(j.t, &want, found.Lag)
}

// The older servers pass over messages of some consumers with several filters.
func TestInteropEveryMessageLandsOnEachServer(t *testing.T) {
	cases := map[string]func(*job){
		"ingest":        ingestOnServer,
		"shards":        shardsOnServer,
		"routed stream": routesOnServer,
		"bucket":        mirrorOnServer,
		"subscription":  subscriptionOnServer,
	}
	for _, program := range []string{"nats-server-2.10.27", "nats-server-2.11.1", "nats-server-2.12.1", "nats-server"} {
		for name, run := range cases {
			t.Run(program+"/"+name, func(t *testing.T) {
				t.Parallel()
				run(jobOnServer(t, program))
			})
		}
	}
}

func ingestOnServer(j *job) {
	const bare = "lakemill.ingest.a.b"
	j.sendBacklog(1002, bare, bare, bare+".eu", bare, bare+".eu.north")
	// A filter that covers the table's two also takes its neighbour's messages.
	j.send("a.other", numbered(0, 50)...)
	resolver := j.start("config-resolver")
	j.requireLag("a.b", 1002)
	resolver.stop()

	j.up()
	j.flush("a.b")
	j.requireIDs("a.b", 1002)
	j.commit("a.b", numbered(1002, 2004)...)
	j.requireIDs("a.b", 2004)
	j.flush("a.other")
	j.requireIDs("a.other", 50)
	j.requireLag("a.b", 0)
	j.requireAnnounced("a.b")
}

func shardsOnServer(j *job) {
	const bare = "lakemill.ingest.a.b"
	j.sendBacklog(1500, bare+".0", bare+".1", bare+".0", bare, bare+".eu.north", bare+".2", bare+".eu")
	j.up("lakemill.shards=3", "hoodie.write.concurrency.mode=optimistic_concurrency_control")
	j.flush("a.b")
	j.requireIDs("a.b", 1500)
	j.commit("a.b", numbered(1500, 1600)...)
	j.requireIDs("a.b", 1600)
	j.requireLag("a.b", 0)
}

func routesOnServer(j *job) {
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}})
	require.NoError(j.t, err)
	// Each table takes a subject, and those that go on from it.
	for _, table := range []string{"orders", "refunds"} {
		j.sendBacklog(1002, "shop."+table, "shop."+table+".eu", "shop."+table)
	}
	j.up("lakemill.source.stream=SHOP", "lakemill.source.route=shop.{table} -> a.{table}, shop.{table}.{region} -> a.{table}")
	for _, table := range []string{"a.orders", "a.refunds"} {
		j.flush(table)
		j.requireIDs(table, 1002)
		j.requireLag(table, 0)
	}
}

// A named subscription keeps its cursor under its name, and its marks under keys that go on from that.
func subscriptionOnServer(j *job) {
	j.up()
	filter := client.Filter{Name: "billing", Table: "a.b", Kinds: []events.Kind{events.KindCommit, events.KindJob}}
	first, err := j.client.Subscribe(j.ctx(), filter)
	require.NoError(j.t, err)
	first.Close()
	for round := range 3 {
		j.commit("a.other", numbered(round, round+1)...)
		j.commit("a.b", numbered(round, round+1)...)
		subscription, err := j.client.Subscribe(j.ctx(), filter)
		require.NoError(j.t, err)
		event, err := subscription.Next(j.ctx())
		require.NoError(j.t, err)
		commit, err := event.Commit()
		require.NoError(j.t, err)
		require.Equal(j.t, fmt.Sprint("a.b ", round+1), fmt.Sprint(commit.Table, " ", commit.SequenceNumber))
		require.NoError(j.t, subscription.Done(j.ctx()))
		subscription.Close()
	}
}
