package e2e

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestRoutesOfSeveralStreams(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	streams := map[string]jetstream.Stream{}
	for _, name := range []string{"WEB", "App", "LOGS"} {
		stream, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: name, Subjects: []string{strings.ToLower(name) + ".>"}})
		require.NoError(t, err)
		streams[name] = stream
	}
	j.sendTo("web.eu.orders", `{"id":0}`)
	j.sendTo("app.ios.orders", `{"id":1}`)
	j.sendTo("app.ios.installs", `{"id":0}`)
	j.sendTo("logs.errors", `{"id":"before its route"}`)
	settings := []string{
		"lakemill.source.stream=WEB", "lakemill.source.route=web.{region}.{type} -> shop.{type}",
		"lakemill.source.route.App=app.{os}.{type} -> shop.{type}",
		"lakemill.source.route.MISSING=missing.{type} -> other.{type}", "lakemill.commit.interval=20ms",
	}
	up := j.up(settings...)
	j.awaitCommitted("shop.installs")
	j.flush("shop.orders")
	j.requireTable("shop.orders", `{"region":"eu","id":0}`, `{"os":"ios","id":1}`)
	require.Contains(t, strings.Join(j.status().Warnings, "\n"), "MISSING")

	// Each stream has a beginning of its own.
	j.run("config", "set", "lakemill.source.start=new", "lakemill.source.route.LOGS=logs.{level} -> logs.{level}")
	j.sendTo("logs.errors", `{"id":0}`)
	j.flush("logs.errors")
	j.requireIDs("logs.errors", 1)

	// A gap on the second stream of a table is reported, and can be accepted.
	up.stop()
	j.sendTo("app.ios.orders", `{"id":"lost"}`)
	require.NoError(t, streams["App"].Purge(j.ctx()))
	j.sendTo("app.ios.orders", `{"id":2}`)
	j.sendTo("web.us.orders", `{"id":3}`)
	j.up(settings...)
	require.Contains(t, j.awaitState("shop.orders", "failed").Error, "the stream App dropped messages")
	j.run("accept-gap", "shop.orders")
	j.flush("shop.orders")
	j.requireIDs("shop.orders", 4)
	require.Contains(t, j.run("audit", "shop.orders"), "0 missing")
}

// awaitCommitted waits for a table that nobody flushes.
func (j *job) awaitCommitted(table string) {
	eventually(j.t, "a commit of "+table, func() bool { return j.try("describe", table).status == 0 })
}
