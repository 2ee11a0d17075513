package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

// replica is a writer whose metrics say which tables it has.
type replica struct {
	*process
	port string
}

func (j *job) replica() replica {
	port := freePort(j.t)
	return replica{j.start("table-writer", "--http-port", port), port}
}

func (r replica) metrics() string {
	_, text := httpGet(r.t, "http://127.0.0.1:"+r.port+"/metrics")
	return text
}

func (r replica) tables() int {
	return strings.Count(r.metrics(), `lakemill_table_state{origin="writer"`)
}

func TestWritersShareTheTables(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	const tables = 24
	j.start("config-resolver", j.config("lakemill.commit.interval=1h"))
	first := j.replica()
	round := func(n int) {
		j.sendEach(func(i int) string { return fmt.Sprintf("lakemill.ingest.a.t%d", i) }, slices.Repeat(numbered(n, n+1), tables))
		for i := range tables {
			j.flush(fmt.Sprintf("a.t%d", i))
		}
	}
	round(0)
	second, third := j.replica(), j.replica()
	round(1)
	eventually(t, "each table to have one writer", func() bool { return first.tables()+second.tables()+third.tables() == tables })
	require.Less(t, first.tables(), tables)
	first.kill()
	round(2)
	second.stop()
	round(3)
	require.Equal(t, tables, third.tables())
	for _, table := range read[description](j, "tables") {
		require.Equal(t, 4, table.Rows)
	}

	visitor := j.replica()
	eventually(t, "the visitor's share", func() bool { return visitor.tables() > 0 })
	visitor.stop()
	eventually(t, "idle tables to come back with their state", func() bool { return third.tables() == tables })

	j.send("a.t0", numbered(4, 9)...)
	eventually(t, "the lag metric", func() bool { return strings.Contains(third.metrics(), `lakemill_lag_messages{table="a.t0"} 5`) })
}

func TestShards(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// Each shard's first commit waits here for the other's, so both add a column under the same id.
	var meeting sync.WaitGroup
	var calls atomic.Int32
	meeting.Add(2)
	requests := j.serveHook("meet", func(context.Context, hook.Request) (map[string]string, error) {
		if calls.Add(1) <= 2 {
			meeting.Done()
			meeting.Wait()
		}
		return nil, nil
	})
	j.start("config-resolver", j.config("lakemill.commit.interval=50ms", "lakemill.ingest.keep=0", "table.a.wide.qbeast.preCommitHook.h=meet"))
	j.start("hook-runner")
	writers := []replica{j.replica(), j.replica()}
	j.fails(2, []string{"config", "set", "lakemill.shards=2"}, "hoodie.write.concurrency.mode")
	j.run("config", "set", "lakemill.shards=2", "hoodie.write.concurrency.mode=optimistic_concurrency_control")

	j.send("a.wide", `{"left":1}`)
	j.send("a.wide.1", `{"right":2}`)
	j.flush("a.wide")
	requireRows(t, parseLines[object](t, `{"left":1}`+"\n"+`{"right":2}`), read[object](j, "scan", "a.wide"), false)
	log := j.requireAnnounced("a.wide")
	require.ElementsMatch(t, []int{0, 1}, []int{log[0].Shard, log[1].Shard})
	require.Len(t, requests(), 3, "the loser's files changed, so its hook ran again")
	require.Contains(t, []string{requests()[0].CommitID, requests()[1].CommitID}, requests()[2].CommitID)
	for _, writer := range writers {
		require.Contains(t, writer.metrics(), `lakemill_rows_total{table="a.wide"} 1`)
	}

	subjects, sent := []string{"", ".0", ".1", ".2", ".3", ".eu", ".1.deep"}, 0
	for _, shards := range []int{4, 1, 3, 2} {
		for range 2 {
			j.sendEach(func(i int) string { return "lakemill.ingest.a.b" + subjects[i%len(subjects)] }, numbered(sent, sent+70))
			sent += 70
			j.run("config", "set", fmt.Sprint("lakemill.shards=", shards))
		}
		j.flush("a.b")
		j.requireIDs("a.b", sent)
	}
	j.requireAnnounced("a.b")
	require.Zero(t, *j.awaitState("a.b", "ok").Lag)
	eventually(t, "every subject to be purged", func() bool { return len(j.ingestSubjects()) == 0 })
}

func TestAUsersStreamDropsMessages(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "SHORT", Subjects: []string{"short"}, MaxMsgs: 5})
	require.NoError(t, err)
	aging, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "AGING", Subjects: []string{"aging.*"}, MaxAge: 500 * time.Millisecond})
	require.NoError(t, err)
	up := j.up("lakemill.commit.interval=20ms", "table.a.short.lakemill.source.stream=SHORT",
		"table.a.quiet.lakemill.source.stream=AGING", "table.a.quiet.lakemill.source.subjects=aging.quiet")
	j.flush("a.short")
	j.flush("a.quiet")
	j.sendTo("short", numbered(0, 3)...)
	j.sendTo("aging.quiet", numbered(0, 1)...)
	j.flush("a.short")
	j.flush("a.quiet")
	j.sendTo("aging.busy", numbered(0, 50)...)
	eventually(t, "the stream to trim all, and the writer to note it", func() bool {
		info, err := aging.Info(j.ctx())
		record, _ := os.ReadFile(filepath.Join(j.warehouse, "_lakemill/scanned/a/quiet/AGING.json"))
		return err == nil && info.State.Msgs == 0 && strings.Contains(string(record), `"through":51`)
	})

	up.stop()
	j.sendTo("short", append(slices.Repeat([]string{`{"lost":true}`}, 4), numbered(3, 8)...)...)
	j.start("up")
	j.fails(1, []string{"flush", "a.short"}, "at most 4, from sequence 4 to 7", "lakemill accept-gap a.short")
	require.Contains(t, j.run("accept-gap", "a.short"), "at most 4 messages")
	j.flush("a.short")
	j.requireIDs("a.short", 8)
	require.Contains(t, j.run("accept-gap", "a.short"), "no gap")

	j.flush("a.quiet")
	require.Empty(t, announced[events.Failure](j, events.KindFailure, "a.quiet"), "a quiet table raises no alarm")
}

func TestAStreamOvertakesARunningWriter(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "SHORT", Subjects: []string{"short"}, MaxMsgs: 100})
	require.NoError(t, err)
	up := j.up("table.a.b.lakemill.source.stream=SHORT")
	j.sendTo("short", `{}`)
	j.flush("a.b")
	// More comes than the pull that is waiting takes.
	up.signal(syscall.SIGSTOP)
	j.sendTo("short", numbered(0, 6000)...)
	up.signal(syscall.SIGCONT)
	require.Contains(t, j.awaitState("a.b", "failed").Error, "dropped messages before they were read")
}

func TestTheStreamIsDeletedAndMadeAgain(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h")
	j.commit("a.b", numbered(0, 10)...)
	require.NoError(t, j.js.DeleteStream(j.ctx(), events.IngestStream))
	eventually(t, "a new stream", func() bool { _, err := j.js.Stream(j.ctx(), events.IngestStream); return err == nil })
	j.commit("a.b", numbered(10, 25)...)
	j.requireIDs("a.b", 25)
	j.requireAnnounced("a.b")
}

func TestTheDiskAndThenTheStreamAreFull(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	var full atomic.Bool
	j.fakeS3().set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if full.Load() && r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/a/b/") {
			refuse(w, http.StatusInsufficientStorage, "XMinioStorageFull")
		} else {
			pass(w)
		}
	})
	j.start("up", "--ingest-max-bytes", "20KB", "--events-max-bytes", "1MB", j.config("lakemill.commit.interval=20ms"))
	full.Store(true)
	sent := 0
	for ; ; sent++ {
		if _, err := j.js.Publish(j.ctx(), "lakemill.ingest.a.b", []byte(numbered(sent, sent+1)[0])); err != nil {
			require.ErrorContains(t, err, "maximum bytes")
			break
		}
	}
	require.Contains(t, j.awaitState("a.b", "retrying").Hint, "free some space")
	more := j.file("more.jsonl", numbered(sent, sent+20)...)
	j.fails(1, []string{"publish", "a.b", more}, "the ingest stream is full")

	full.Store(false)
	j.flush("a.b")
	j.run("publish", "a.b", more, "--wait")
	j.requireIDs("a.b", sent+20)
	stream, err := j.js.Stream(j.ctx(), events.EventStream)
	require.NoError(t, err)
	require.EqualValues(t, 1_000_000, stream.CachedInfo().Config.MaxBytes)
}

func TestServicesStartBeforeTheBusAndTheStore(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	g := j.fakeS3()
	g.set(func(http.ResponseWriter, *http.Request, func(http.ResponseWriter)) { panic(http.ErrAbortHandler) })
	j.stopBus()
	var services []*process
	for _, name := range []string{"table-writer", "hook-runner", "avro-optimizer", "failure-monitor", "config-resolver"} {
		services = append(services, j.launch(name))
	}
	for _, step := range []struct {
		waitsFor string
		start    func()
	}{{"--nats", j.startBus}, {"AWS_ENDPOINT_URL", func() { g.set(nil) }}} {
		for _, service := range services {
			service.says(step.waitsFor)
		}
		step.start()
	}
	j.awaitConnection()
	j.commit("a.b", numbered(0, 3)...)
	j.requireIDs("a.b", 3)
}

func TestTwoJobsOnOneWarehouse(t *testing.T) {
	t.Parallel()
	first, second := newJob(t), newJob(t)
	second.warehouse = first.warehouse
	first.up("lakemill.commit.interval=20ms")
	up := second.start("up")
	for round := range 4 {
		first.commit("a.b", numbered(10*round, 10*round+3)...)
		second.commit("a.b", numbered(10*round+3, 10*round+10)...)
	}
	up.says("a second job shares the warehouse")
	up.kill()
	second.start("up")
	second.flush("a.b")
	first.requireIDs("a.b", 40)
}

// selfSigned writes a certificate for 127.0.0.1 that is its own authority, and its key.
func (j *job) selfSigned() (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(j.t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	require.NoError(j.t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(j.t, err)
	return j.file("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		j.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
}

func TestCredentialsFilesAndTLS(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	pair := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		keys, err := create()
		require.NoError(t, err)
		public, err := keys.PublicKey()
		require.NoError(t, err)
		return keys, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		require.NoError(t, err)
		return token
	}
	operator, operatorID := pair(nkeys.CreateOperator)
	_, systemID := pair(nkeys.CreateAccount)
	account, accountID := pair(nkeys.CreateAccount)
	user, userID := pair(nkeys.CreateUser)
	accountClaims := jwt.NewAccountClaims(accountID)
	accountClaims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	seed, err := user.Seed()
	require.NoError(t, err)
	creds, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	require.NoError(t, err)
	cert, key := j.selfSigned()
	j.options, err = server.ProcessConfigFile(j.file("nats.conf", fmt.Sprintf(
		"listen: 127.0.0.1:%s\njetstream {store_dir: %q}\ntls {cert_file: %q, key_file: %q, ca_file: %[3]q, verify: true}\n"+
			"operator: %[5]q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[6]s: %[7]q, %s: %q}",
		freePort(t), filepath.Join(j.dir, "bus"), cert, key, sign(jwt.NewOperatorClaims(operatorID), operator),
		systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(accountClaims, operator))))
	require.NoError(t, err)
	j.options.NoSigs, j.options.NoLog = true, true
	j.startBus()
	t.Cleanup(j.stopBus)
	j.url = j.server.ClientURL()

	j.fails(1, []string{"tables"}, "--nats-ca")
	j.env = []string{"LAKEMILL_NATS_CA=" + cert, "LAKEMILL_NATS_CERT=" + cert, "LAKEMILL_NATS_KEY=" + key}
	j.fails(1, []string{"tables"}, "--nats-creds")
	j.env = append(j.env, "LAKEMILL_NATS_CREDS="+j.file("user.creds", string(creds)))
	j.start("up")
	j.run("publish", "a.b", j.file("events.jsonl", numbered(0, 3)...), "--wait")
	require.NoError(t, checkIDs(ask[object](j, "scan", "a.b"), 3))
	require.Empty(t, j.status().Missing)
}

func TestTheEmbeddedServerAsksForItsToken(t *testing.T) {
	t.Parallel()
	j, port := bareJob(t), freePort(t)
	j.fails(2, []string{"up", "--nats-host", "0.0.0.0", "--nats-port=0", "--http-port=0"}, "--nats-token")
	up := j.start("up", "--nats-port", port, "--nats-token", "hunter2")
	j.url = "nats://127.0.0.1:" + port
	j.fails(1, []string{"tables"}, "--nats-token")
	j.run("tables", "--nats-token", "hunter2")
	require.NotContains(t, up.stdout.String()+up.stderr.String(), "hunter2")
}
