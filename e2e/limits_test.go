package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// configuredJob has a server with these lines in its jetstream block, and the others beside that block.
func configuredJob(t *testing.T, jetStream string, others ...string) *job {
	j := bareJob(t)
	lines := []string{"listen: 127.0.0.1:" + freePort(t)}
	if jetStream != "off" {
		lines = append(lines, fmt.Sprintf("jetstream {\nstore_dir: %q\n%s\n}", filepath.Join(j.dir, "bus"), jetStream))
	}
	var err error
	j.options, err = server.ProcessConfigFile(j.file("nats.conf", append(lines, others...)...))
	require.NoError(t, err)
	j.options.NoSigs = true
	j.options.NoLog = true
	j.startBus()
	t.Cleanup(j.stopBus)
	j.connect(j.server.ClientURL())
	return j
}

// accountWith puts every client into an account with these limits.
func accountWith(limits string) string {
	return fmt.Sprintf("accounts { A { jetstream { %s }, users: [{user: a, password: a}] } }\nno_auth_user: a", limits)
}

// awaitWarning waits until `status` has a warning with the words.
func (j *job) awaitWarning(words string) {
	j.t.Helper()
	eventually(j.t, "a warning with "+words, func() bool {
		return slices.ContainsFunc(j.status().Warnings, func(warning string) bool { return strings.Contains(warning, words) })
	})
}

func awaitReadiness(t *testing.T, p *process, want int) {
	t.Helper()
	eventually(t, fmt.Sprint("/readyz to give ", want), func() bool {
		status, _ := httpGet(t, p.httpURL()+"/readyz")
		return status == want
	})
}

// requireWorks takes a running job through ingest, a change of settings, a subscription and `status`.
func (j *job) requireWorks(up *process) {
	j.t.Helper()
	commits, err := j.client.Subscribe(j.ctx(), client.Filter{Name: "billing", Table: "a.b"})
	require.NoError(j.t, err)
	defer commits.Close()
	j.run("config", "set", "lakemill.commit.interval=100ms")
	j.commit("a.b", numbered(0, 1200)...)
	j.requireIDs("a.b", 1200)
	for event := (client.Event{}); event.Kind != events.KindCommit; {
		event, err = commits.Next(j.ctx())
		require.NoError(j.t, err)
	}
	found := j.status()
	require.Empty(j.t, found.Warnings)
	require.Equal(j.t, "ok", found.Tables[0].State)
	require.Equal(j.t, new(0), found.Tables[0].Lag)
	up.stop()
	require.NotContains(j.t, up.stderr.String(), "level=WARN")
}

func TestWorksWithinTheLimitsOfAServerAndAnAccount(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ server, account string }{
		"few consumers":            {"", "max_consumers: 4"},
		"sizes are required":       {"", "max_bytes_required: true, max_file: 64MB, max_mem: 1MB, disk_max_stream_bytes: 10MB"},
		"sizes on a small server":  {"max_file_store: 32MB", "max_bytes_required: true"},
		"no memory on the server":  {"max_memory_store: 0", "max_streams: 5"},
		"no memory in the account": {"", "max_mem: 0, max_file: 64MB, max_bytes_required: true"},
		"few acknowledgements":     {"limits { max_ack_pending: 10 }", "max_ack_pending: 5"},
		"small pulls":              {"limits { max_request_batch: 100 }", "max_streams: 5"},
		"short duplicate window":   {`limits { duplicate_window: "1m" }`, "max_streams: 5"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := configuredJob(t, c.server, accountWith(c.account))
			j.requireWorks(j.up())
		})
	}
}

func TestWorksWithinTheConsumerLimitsOfItsStreams(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver").stop()
	for _, name := range []string{events.IngestStream, events.EventStream} {
		j.editStream(name, func(c *jetstream.StreamConfig) {
			c.ConsumerLimits = jetstream.StreamConsumerLimits{InactiveThreshold: 3 * time.Second, MaxAckPending: 5}
		})
	}
	j.requireWorks(j.up())
}

func (j *job) editStream(name string, edit func(*jetstream.StreamConfig)) {
	stream, err := j.js.Stream(j.ctx(), name)
	require.NoError(j.t, err)
	config := stream.CachedInfo().Config
	edit(&config)
	_, err = j.js.UpdateStream(j.ctx(), config)
	require.NoError(j.t, err)
}

func TestWorksInADomainBehindALeafNode(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	hub := configuredJob(t, "domain: hub", "leafnodes { listen: 127.0.0.1:"+port+" }")
	j := configuredJob(t, "off", fmt.Sprintf(`leafnodes { remotes: [{url: "nats://127.0.0.1:%s"}] }`, port))
	inHub, err := jetstream.NewWithDomain(j.conn, "hub")
	require.NoError(t, err)
	eventually(t, "the leaf node to reach the hub", func() bool { _, err := inHub.AccountInfo(j.ctx()); return err == nil })

	j.fails(1, []string{"up", "--http-port=0", "--start-timeout=0"}, "--nats-domain")
	j.fails(1, []string{"watch"}, "--nats-domain")
	j.fails(2, []string{"status", "--nats-domain=a.b"}, "no dot")

	j.env = append(j.env, "LAKEMILL_NATS_DOMAIN=hub")
	j.client, err = client.NewInDomain(j.conn, "hub")
	require.NoError(t, err)
	up := j.up()
	watch := spawn(t, j.command("watch", "a.b"))
	watch.says("watching")
	j.requireWorks(up)
	watch.says("commit")
	require.NotEmpty(t, hub.stored(events.KindCommit.Subject("a.b")))
}

func TestAnIngestStreamThatDiscardsIsRefusedAndAnEditShows(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	j.editStream(events.IngestStream, func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour })
	j.awaitWarning("max_age")
	awaitReadiness(t, up, http.StatusServiceUnavailable)
	j.commit("a.b", numbered(0, 3)...)
	j.editStream(events.IngestStream, func(c *jetstream.StreamConfig) { c.MaxAge = 0 })
	awaitReadiness(t, up, http.StatusOK)
	up.stop()

	require.NoError(t, j.js.DeleteStream(j.ctx(), events.IngestStream))
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: events.IngestStream, Subjects: []string{events.KindIngest.All()}, MaxMsgs: 5})
	require.NoError(t, err)
	j.fails(1, []string{"up", "--http-port=0"}, events.IngestStream, "max_msgs 5 with discard old", "set discard to new")
}

func TestPurgingLeavesMessagesThatAreNotLakemills(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.ingest.keep=100ms")
	j.editStream(events.IngestStream, func(c *jetstream.StreamConfig) { c.Subjects = append(c.Subjects, "orders") })
	j.sendTo("orders", "mine")
	j.commit("a.b", numbered(0, 3)...)
	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(t, err)
	eventually(t, "the purge", func() bool {
		_, err := stream.GetLastMsgForSubject(j.ctx(), events.KindIngest.All())
		return err != nil
	})
	_, err = stream.GetLastMsgForSubject(j.ctx(), "orders")
	require.NoError(t, err)
}

func paddedEvent(id int) []byte {
	return fmt.Appendf(nil, `{"id":%d,"padding":%q}`, id, strings.Repeat("x", 20_000))
}

func TestAFullServerShowsAndIsDrained(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ server, account string }{
		"server":                 {"max_file_store: 2MB", "max_streams: 5"},
		"server with no memory":  {"max_file_store: 2MB, max_memory_store: 0", "max_streams: 5"},
		"account with no memory": {"", "max_file: 2MB, max_mem: 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := configuredJob(t, c.server, accountWith(c.account))
			resolver := j.start("config-resolver", j.config("lakemill.commit.interval=100ms"))
			gateway := j.start("gateway")
			sent := 0
			for ; ; sent++ {
				if _, err := j.js.Publish(j.ctx(), "lakemill.ingest.a.b", paddedEvent(sent)); err != nil {
					break
				}
			}
			j.awaitWarning("refuses writes")
			awaitReadiness(t, resolver, http.StatusServiceUnavailable)
			awaitReadiness(t, gateway, http.StatusOK)

			// Twice as much again goes through, long before lakemill.ingest.keep has passed.
			// The publisher never pauses, so it takes the room that announcements need too.
			j.start("table-writer")
			ctx := j.ctx()
			for end := 3 * sent; sent < end; {
				_, err := j.js.Publish(ctx, "lakemill.ingest.a.b", paddedEvent(sent))
				require.NoError(t, ctx.Err(), "the bus stays full")
				if err == nil {
					sent++
				}
			}
			j.flush("a.b")
			j.requireIDs("a.b", sent)
			awaitReadiness(t, resolver, http.StatusOK)
		})
	}
}

func TestAFullSubjectAndAShortDuplicateWindowShow(t *testing.T) {
	t.Parallel()
	j := configuredJob(t, `limits { duplicate_window: "5s" }`)
	resolver := j.start("config-resolver", "--ingest-max-per-subject=2")
	j.send("a.b", numbered(0, 2)...)
	j.awaitWarning("refuses writes to lakemill.ingest.a.b")
	j.awaitWarning("duplicate_window of 5s")
	// One table's backlog stops no other.
	awaitReadiness(t, resolver, http.StatusOK)
}
