//go:build interop

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/pkg/hook"
)

func passwordVariable(user string) string {
	return strings.ToUpper(strings.ReplaceAll(user, "-", "_")) + "_PASSWORD"
}

// guardedBus is a real nats-server that includes deployments/nats/permissions.conf.
type guardedBus struct {
	*process
	job               *job
	port, permissions string
}

func newGuardedBus(t testing.TB) *guardedBus {
	permissions, err := os.ReadFile("../deployments/nats/permissions.conf")
	require.NoError(t, err)
	b := &guardedBus{job: bareJob(t), port: freePort(t), permissions: string(permissions)}
	b.job.file("permissions.conf", b.permissions)
	// The small payload makes requests and replies travel in parts.
	config := b.job.file("nats.conf", "listen: 127.0.0.1:"+b.port, "max_payload: 16KB",
		fmt.Sprintf("jetstream {store_dir: %q}", filepath.Join(b.job.dir, "bus")), "include permissions.conf")
	cmd := exec.Command(tool(t, "bin/nats-server"), "--config", config)
	for _, user := range append([]string{"hook", "operator", "publisher", "postgres-source"}, deployedServices...) {
		cmd.Env = append(cmd.Env, passwordVariable(user)+"=secret-of-"+user)
	}
	b.process = spawn(t, cmd)
	b.says("Server is ready")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(b.stderr.String())
		}
	})
	return b
}

// as is the job as one user sees it.
func (b *guardedBus) as(user string) *job {
	j := b.job.with(b.t)
	j.connect(fmt.Sprintf("nats://%s:secret-of-%[1]s@127.0.0.1:%s", user, b.port), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	return j
}

// requireNoViolation looks at the server's log, which has those of every client.
func (b *guardedBus) requireNoViolation(others ...*process) {
	b.t.Helper()
	for _, p := range append(others, b.process) {
		require.NotContains(b.t, p.stderr.String(), "Violation")
	}
}

// startServices starts each service as its own user. The first makes the streams, and each later
// one changes their limits.
func (b *guardedBus) startServices(names []string, settings ...string) (all []*process) {
	for i, name := range names {
		args := []string{fmt.Sprintf("--events-max-bytes=%dMiB", 64+i), fmt.Sprintf("--ingest-max-bytes=%dMiB", 64+i)}
		if name == "config-resolver" {
			args = append(args, b.job.config(settings...))
		}
		all = append(all, b.as(name).start(name, args...))
	}
	return all
}

func TestInteropPermissionsAllowTheWholePath(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	services := b.startServices(append(deployedServices, "table-writer"), failing(
		"hoodie.streamer.table.a.vital.criticalTable=true", "lakemill.ingest.keep=0", "hoodie.write.lock.provider=nats",
		"table.a.b.hoodie.table.type=MERGE_ON_READ", "table.a.b."+optimistic, "table.a.b.lakemill.partition-by=id", "table.a.b.lakemill.commit.interval=1h")...)
	operator, publisher := b.as("operator"), b.as("publisher")
	b.as("hook").serveHook("stamp", func(_ context.Context, r hook.Request) (map[string]string, error) {
		return map[string]string{"operation": r.Operation}, nil
	})
	watch := spawn(t, operator.command("watch", "--name", "w"))

	operator.run("config", "set", "qbeast.preCommitHook.h=stamp")
	require.Contains(t, operator.run("config", "explain", "a.b"), "stamp")
	publisher.run("publish", "a.b", publisher.file("events.jsonl", numbered(0, 60)...), "--wait")
	operator.run("optimize", "a.b")
	log := operator.requireAnnounced("a.b")
	require.Len(t, log, 2)
	for _, c := range log {
		require.Equal(t, c.Operation, c.CommitInfo.Tags["qbeast.preCommitHook.h.operation"])
	}
	require.NoError(t, checkIDs(ask[object](operator, "scan", "a.b"), 60))
	operator.run("verify", "a.b")
	operator.run("describe", "a.b", "--sql", "trino")
	gateway := api{t: t, url: services[5].httpURL()}
	gateway.ok("POST /v1/namespaces/a/tables/b", `{"updates":[{"action":"set-properties","updates":{"owner":"shop"}}]}`)
	gateway.ok("POST /ingest/a.c", `{"id":0}`)
	require.Len(t, gateway.ok("GET /page/data/job", "")["warnings"], 1, "only that the critical table has no event yet")
	require.Empty(t, gateway.ok("GET /page/data/tables/a.b", "")["problems"])
	require.Empty(t, gateway.ok("GET /page/data/tables/a.b/audit", "")["differences"])
	operator.commit("a.c", "not json")
	operator.run("optimize", "a.c", "--full")
	operator.fails(1, []string{"accept-gap", "a.c"}, "no gap")
	require.Len(t, ask[object](operator, "rejects", "list", "a.c"), 1)
	require.Empty(t, operator.status().Missing)
	// `status` and the page make this request only in a job of many tables.
	for _, user := range []*job{operator, b.as("gateway")} {
		_, err := user.conn.RequestWithContext(user.ctx(), "lakemill.request.quiet-tables", []byte("{}"))
		require.NoError(t, err)
	}

	publisher.misfit("a.vital")
	for _, worker := range []*process{services[1], services[3], services[6]} {
		require.Equal(t, 3, worker.wait())
	}
	watch.says("a.vital")
	require.ErrorIs(t, publisher.client.Flush(publisher.ctx(), "a.b"), client.ErrHalted)
	require.True(t, operator.status().Halted)
	restarted := b.startServices([]string{"table-writer", "avro-optimizer"})
	operator.run("config", "set", "lakemill.on-mismatch=rescue")
	require.Contains(t, operator.run("resume"), "Resumed")
	operator.awaitState("a.vital", "ok")
	publisher.run("flush", "a.vital")
	operator.requireIDs("a.vital", 2)
	eventually(t, "the ingest stream to be purged", func() bool {
		stream, err := operator.js.Stream(operator.ctx(), events.IngestStream)
		return err == nil && stream.CachedInfo().State.FirstSeq > 1
	})

	for _, p := range append(restarted, services[5], services[4], services[2], services[0]) {
		p.stop()
	}
	b.requireNoViolation(append(append(services, restarted...), watch)...)
}

func TestInteropPermissionsForAStreamOfYourOwn(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	b.job.file("permissions.conf", strings.NewReplacer(
		`# "$JS`, `"$JS`, "LAKEMILL_USERS: [", "LAKEMILL_USERS: [\n{user: owner, password: secret-of-owner}").Replace(b.permissions))
	b.signal(syscall.SIGHUP)
	b.says("Reloaded server configuration")
	owner := b.as("owner")
	_, err := owner.js.CreateStream(owner.ctx(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	require.NoError(t, err)
	owner.sendTo("orders.new", numbered(0, 5)...)

	services := b.startServices(deployedServices[:3], "table.a.b.lakemill.source.stream=ORDERS", "table.a.b.lakemill.commit.interval=1h")
	operator := b.as("operator")
	operator.flush("a.b")
	operator.run("wait", "a.b", "--through", "now")
	operator.requireIDs("a.b", 5)
	owner.sendTo("orders.new", numbered(5, 7)...)
	require.Equal(t, 2, *operator.awaitState("a.b", "ok").Lag)
	services[1].stop()
	b.requireNoViolation(services...)
}

func TestInteropPermissionsForABucket(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	permissions := strings.NewReplacer(`# "$JS`, `"$JS`, "ORDERS", "KV_B",
		"LAKEMILL_USERS: [", "LAKEMILL_USERS: [\n{user: owner, password: secret-of-owner}").Replace(b.permissions)
	b.job.file("permissions.conf", permissions)
	b.signal(syscall.SIGHUP)
	b.says("Reloaded server configuration")
	bucket := b.as("owner").newKVBucket(jetstream.KeyValueConfig{})
	bucket.put("kept", `{"n":1}`, "wiped", `{"n":2}`, "filtered", `{"n":0}`)

	services := b.startServices(deployedServices[:3], mirrorsB, mirrorKey+"transform.filter=event.n > 0")
	operator := b.as("operator")
	operator.flush("a.b")
	bucket.wipe("wiped")
	operator.run("config", "unset", mirrorKey+"transform.filter")
	operator.flush("a.b")
	rows := objects(t, `{"_key":"kept","_revision":1,"n":1}`, `{"_key":"filtered","_revision":3,"n":0}`)
	requireRows(t, rows, ask[object](operator, "scan", "a.b"), false)
	operator.requireLagOfMirror()
	require.Contains(t, operator.run("audit", "a.b"), "0 missing")

	// A reader asks about its consumer only if messages are removed under it.
	for _, user := range []*job{operator, b.as("table-writer")} {
		_, err := user.js.Consumer(user.ctx(), "KV_B", "absent")
		require.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
	}
	services[1].stop()
	b.requireNoViolation(services...)
}

func TestInteropPermissionsConfineAPublisher(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	b.startServices(deployedServices[:2])
	operator, publisher := b.as("operator"), b.as("publisher")
	inboxes, err := publisher.conn.SubscribeSync("_INBOX.>")
	require.NoError(t, err)
	require.NoError(t, publisher.conn.Flush())
	operator.commit("a.b", numbered(0, 1)...)
	settings := operator.run("config", "explain", "a.b")
	require.NoError(t, publisher.conn.Flush())
	overheard, _, err := inboxes.Pending()
	require.NoError(t, err)
	require.Zero(t, overheard, "the services' inboxes are in another account")

	commits := events.KindCommit.Subject("a.b")
	forged := operator.stored(commits)[0].Data
	for _, subject := range []string{
		commits, events.KindFileAdded.Subject("a.b"), events.KindFailure.Subject("a.b"), events.KindConfig.Subject("a.b"), events.HaltedSubject,
		"lakemill.request.config.change", "lakemill.request.job.resume", "lakemill.request.accept-gap.a.b", "lakemill.request.warehouse",
		"$JS.API.STREAM.PURGE." + events.IngestStream, "$KV.lakemill_leases.table-writer.a.b",
	} {
		require.NoError(t, publisher.conn.Publish(subject, forged))
		b.says(fmt.Sprintf("Publish Violation - Subject %q", subject))
	}
	change := spawn(t, publisher.command("config", "set", "lakemill.commit.interval=1h"))
	change.says("Permissions Violation")
	change.kill()

	// The acknowledgement of this event goes to the subject of commits, but in the publishers' account.
	require.NoError(t, publisher.conn.PublishRequest(events.KindIngest.Subject("a.b"), commits, []byte(numbered(1, 2)[0])))
	publisher.commit("a.b", numbered(2, 3)...)
	operator.requireIDs("a.b", 3)
	require.Len(t, operator.stored(commits), len(operator.requireAnnounced("a.b")))
	require.Equal(t, settings, operator.run("config", "explain", "a.b"))
}

func TestInteropOnlyAnOperatorMayTakeRowsOut(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	services := b.startServices(append(deployedServices, "table-writer"), "table.a.b."+recordKey+"id", "lakemill.partition-by=id",
		"table.a.sharded.lakemill.shards=2", "table.a.sharded."+optimistic, "table.a.sharded.hoodie.write.lock.provider=nats")
	operator := b.as("operator")
	operator.commit("a.b", numbered(0, 4)...)

	report := operator.erase("a.b", "row.id == 0")
	want := erasure{Matched: true, Rows: 1, Keys: 1, Messages: 1, FileEvents: 1, Replicas: 2, Unreached: []string{}, Stored: report.Stored}
	require.Equal(t, want, report)
	requireRowsLeaveAndComeBack(operator, b.as("publisher"))
	operator.run("pause", "a.b")
	operator.run("resume", "a.b")
	operator.run("drop", "a.b", "--purge", "--yes")
	b.requireNoViolation(services...)

	for _, user := range append([]string{"hook", "publisher", "postgres-source"}, deployedServices...) {
		conn := b.as(user).conn
		for _, kind := range []string{"erase", "delete", "rewind", "drop"} {
			subject := "lakemill.request.order.a.b." + kind
			require.NoError(t, conn.Publish(subject, []byte("{}")))
			require.NoError(t, conn.Flush())
			require.ErrorIs(t, conn.LastError(), nats.ErrPermissionViolation, user)
			require.ErrorContains(t, conn.LastError(), subject, user)
		}
	}
}

// requireRowsLeaveAndComeBack runs a backfill, a delete, an expiry and a rewind on a table with shards.
func requireRowsLeaveAndComeBack(operator, publisher *job) {
	const table = "a.sharded"
	operator.run(append([]string{"config", "set"}, prefixed("table."+table+".", append(keep90Days, onlyWhenAsked))...)...)
	operator.commit(table, aged(0, 1, ""))
	target := operator.lastCommit(table)
	backfill := []string{"publish", table, publisher.file("backfill.jsonl", aged(1, 1, ""), aged(2, 100, "")), "--once"}
	publisher.run(backfill...)
	publisher.sendTo("lakemill.ingest."+table+".1", aged(3, 1, ""))
	publisher.flush(table)

	operator.run("delete", table, "--where", "row.id == 3", "--yes")
	require.Contains(operator.t, operator.run("optimize", table), "expired")
	operator.requireIDs(table, 2)
	operator.run(rewindTo(table, target, "--yes", "--force")...)
	operator.flush(table)
	publisher.run(backfill...)
	operator.flush(table)
	operator.requireIDs(table, 4)
}

func prefixed(prefix string, settings []string) (all []string) {
	for _, setting := range settings {
		all = append(all, prefix+setting)
	}
	return all
}
