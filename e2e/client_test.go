package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func TestANamedSubscriptionResumesAndHidesRepeats(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.partition-by=group", "hoodie.table.services.enabled=false")
	filter := client.Filter{Name: "job-1", Table: "a.b", Kinds: []events.Kind{events.KindCommit, events.KindFileAdded}}
	subscribe := func() *client.Subscription {
		s, err := j.client.Subscribe(j.ctx(), filter)
		require.NoError(t, err)
		t.Cleanup(s.Close)
		return s
	}
	take := func(s *client.Subscription, count int) (got string) {
		for range count {
			event, err := s.Next(j.ctx())
			require.NoError(t, err)
			body := parseLines[object](t, string(event.Body))[0]
			got += fmt.Sprintf("%s%v%s ", event.Kind[:1], body["sequenceNumber"], map[bool]string{true: "!"}[event.Gap])
		}
		return got
	}
	// repeat announces all again, as if outside JetStream's duplicate window.
	repeat := func(messages []*jetstream.RawStreamMsg) {
		for _, m := range messages {
			j.sendTo(m.Subject, string(m.Data))
		}
	}
	j.commit("a.b", numbered(0, 1)...)
	subscribe().Close()
	j.commit("a.b", numbered(1, 4)...)
	first := subscribe()
	require.Equal(t, "f2 f2 ", take(first, 2))

	// The second file was not done, and comes again.
	all := j.stored("lakemill.*.a.b")[3:]
	repeat(all)
	second := subscribe()
	require.ErrorIs(t, first.Done(j.ctx()), client.ErrNameTaken)
	require.Equal(t, "f2 f2 c2 ", take(second, 3))
	require.NoError(t, second.Done(j.ctx()))
	second.Close()
	repeat(all)
	j.commit("a.b", numbered(4, 5)...)
	third := subscribe()
	require.Equal(t, "f3 c3 ", take(third, 2))
	require.NoError(t, third.Done(j.ctx()))
	third.Close()

	j.commit("a.b", numbered(5, 6)...)
	stream, err := j.js.Stream(j.ctx(), events.EventStream)
	require.NoError(t, err)
	j.commit("a.b", numbered(6, 7)...)
	require.NoError(t, stream.Purge(j.ctx(), jetstream.WithPurgeKeep(2)))
	require.Equal(t, "f5 c5! ", take(subscribe(), 2))
	filter.Name = "a.b"
	_, err = j.client.Subscribe(j.ctx(), filter)
	require.ErrorContains(t, err, "not a subscription's name")
}

func TestIngestByPost(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.start("up", "--http-token", "s3cret", "--ingest-max-per-subject", "6")
	open := api{t: t, url: up.httpURL()}
	a := open.with("Authorization", "Bearer s3cret")
	open.refuses(401, "POST /ingest/a.b", `{"id":99}`)
	a.with("Origin", "https://example.com").refuses(403, "POST /ingest/a.b", `{"id":99}`)
	for _, name := range []string{"A.b", "a.b.c.d", "a.b.%3E", "a.*", "_lakemill.x", "a.b%20c"} {
		a.refuses(400, "POST /ingest/"+name, `{"id":99}`)
	}
	a.refuses(413, "POST /ingest/a.b", strings.Repeat(" ", 2<<20), "Content-Encoding")

	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err := zipper.Write([]byte(`[{"id":2},{"id":3}]`))
	require.NoError(t, errors.Join(err, zipper.Close()))
	require.Equal(t, object{"table": "a.b", "stream": events.IngestStream, "sequence": json.Number("1"), "duplicate": false},
		a.with("Lakemill-Types", `{"id":"int"}`).ok("POST /ingest/a.b", "{\"id\":0}\n{\"id\":1}\nnot json"))
	a.with("Content-Encoding", "gzip").ok("POST /ingest/a.b.1", packed.String())
	once := a.with("Idempotency-Key", "k")
	for i, table := range []string{"a.b", "a.b", "other"} {
		require.Equal(t, i == 1, once.ok("POST /ingest/"+table, `{"id":4}`)["duplicate"])
	}
	j.flush("a.b")
	j.requireIDs("a.b", 5)
	require.Equal(t, "int", j.describe("a.b").Columns[0].Type)
	require.Len(t, j.rejectReasons("a.b"), 1)

	// A table that cannot commit fills its share of the stream.
	j.file("warehouse/a/blocked")
	for range 6 {
		a.ok("POST /ingest/a.blocked", "{}")
	}
	a.refuses(503, "POST /ingest/a.blocked", "{}", "not stored")
}
