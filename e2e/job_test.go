package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// job is a bus and a warehouse, and the means to run lakemill on them.
type job struct {
	t              testing.TB
	dir            string
	url, warehouse string
	env            []string
	server         *server.Server
	options        *server.Options
	conn           *nats.Conn
	js             jetstream.JetStream
	client         *client.Client
	// catalog stands before the outside catalog, if the job has one.
	catalog *gate
}

// newJob has a NATS server inside the test's process, and a directory warehouse.
func newJob(t testing.TB) *job {
	j := bareJob(t)
	port, _ := strconv.Atoi(freePort(t))
	j.options = &server.Options{Host: "127.0.0.1", Port: port, NoSigs: true, NoLog: true, JetStream: true, StoreDir: filepath.Join(j.dir, "bus")}
	j.startBus()
	t.Cleanup(j.stopBus)
	j.connect(j.server.ClientURL())
	return j
}

func bareJob(t testing.TB) *job {
	noteSources()
	dir := t.TempDir()
	return &job{t: t, dir: dir, warehouse: filepath.Join(dir, "warehouse")}
}

func (j *job) startBus() {
	// A child that another test is starting holds a copy of the closed socket for a moment.
	eventually(j.t, "the port of the bus", func() bool {
		var err error
		j.server, err = server.NewServer(j.options.Clone())
		require.NoError(j.t, err)
		if j.server.Start(); j.server.Addr() != nil {
			return true
		}
		j.stopBus()
		return false
	})
	require.True(j.t, j.server.ReadyForConnections(patience))
}

func (j *job) stopBus() {
	j.server.Shutdown()
	j.server.WaitForShutdown()
}

// wipeBus restarts the server with no streams.
func (j *job) wipeBus() {
	j.stopBus()
	require.NoError(j.t, os.RemoveAll(j.options.StoreDir))
	j.startBus()
	j.awaitConnection()
}

func (j *job) awaitConnection() {
	eventually(j.t, "the connection", func() bool { return j.conn.FlushTimeout(time.Second) == nil })
}

func (j *job) connect(url string, options ...nats.Option) {
	var err error
	options = append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	eventually(j.t, "the bus", func() bool { j.conn, err = nats.Connect(url, options...); return err == nil })
	j.t.Cleanup(j.conn.Close)
	j.js, err = jetstream.New(j.conn)
	require.NoError(j.t, err)
	j.client, err = client.New(j.conn)
	require.NoError(j.t, err)
	j.url = url
}

// with is the job as a subtest sees it.
func (j *job) with(t testing.TB) *job {
	clone := *j
	clone.t = t
	return &clone
}

func (j *job) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	j.t.Cleanup(cancel)
	return ctx
}

func (j *job) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = j.dir, environment(append([]string{"LAKEMILL_NATS=" + j.url}, j.env...)...)
	return cmd
}

func (j *job) file(name string, lines ...string) string {
	path := filepath.Join(j.dir, name)
	require.NoError(j.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(j.t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o755))
	return path
}

// launch starts `up` or one service, without waiting for it.
func (j *job) launch(name string, args ...string) *process {
	return spawn(j.t, j.command(append([]string{name, "--warehouse", j.warehouse, "--http-port", "0", "--data", filepath.Join(j.dir, "data")}, args...)...))
}

func (j *job) start(name string, args ...string) *process {
	j.t.Helper()
	p := j.launch(name, args...)
	p.says(map[bool]string{true: "is up", false: "msg=ready"}[name == "up"])
	return p
}

// config gives the flag for a file with these settings.
func (j *job) config(settings ...string) string {
	return "--config=" + j.file("job.properties", settings...)
}

func (j *job) up(settings ...string) *process {
	j.t.Helper()
	return j.start("up", j.config(settings...))
}

type result struct {
	status         int
	stdout, stderr string
}

func (j *job) tryWith(stdin string, args ...string) result {
	j.t.Helper()
	cmd := j.command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	p := spawn(j.t, cmd)
	return result{p.wait(), p.stdout.String(), p.stderr.String()}
}

func (j *job) try(args ...string) result { j.t.Helper(); return j.tryWith("", args...) }

// run must succeed.
func (j *job) run(args ...string) string {
	j.t.Helper()
	r := j.try(args...)
	require.Zero(j.t, r.status, "%v: %s", args, r.stderr)
	return r.stdout
}

// fails must end with the status, and say all the words.
func (j *job) fails(status int, args []string, words ...string) result {
	j.t.Helper()
	r := j.try(args...)
	require.Equal(j.t, status, r.status, "%v: %s", args, r.stderr)
	for _, word := range words {
		require.Contains(j.t, r.stdout+r.stderr, word)
	}
	return r
}

func parseLines[T any](t testing.TB, text string) (all []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&value), line)
		all = append(all, value)
	}
	return all
}

type object = map[string]any

func objects(t testing.TB, texts ...string) []object {
	return parseLines[object](t, strings.Join(texts, "\n"))
}

func ask[T any](j *job, args ...string) []T {
	j.t.Helper()
	return parseLines[T](j.t, j.run(append(args, "--json")...))
}

// read asks the warehouse directly.
func read[T any](j *job, args ...string) []T {
	j.t.Helper()
	return ask[T](j, append(args, "--warehouse", j.warehouse)...)
}

type description struct {
	MetadataLocation        string
	Rows                    int
	Partitions, DeleteFiles int
	SnapshotID              string
	PartitionBy             []string
	Columns                 []struct {
		Name, Type string
		ID         int
		Required   bool
	}
	Formats  map[string]struct{ Files, Bytes int }
	FileList []struct {
		Path, Format string
		Partition    map[string]*string
		Rows, Bytes  int
	}
}

func (j *job) describe(table string) description {
	j.t.Helper()
	return read[description](j, "describe", table, "--files")[0]
}

type tableStatus struct {
	Table, State, Error, Hint, Upkeep string
	Lag                               *int
	CompleteThrough                   *time.Time
	Rows, Rejects                     int
	Notices                           []string
}

type report struct {
	Halted            bool
	Reason            string
	Tables            []tableStatus
	Services          map[string]int
	Missing, Warnings []string
	Unclaimed         map[string]int
}

func (j *job) status() report {
	j.t.Helper()
	r := j.try("status", "--json")
	found := parseLines[report](j.t, r.stdout)
	require.Len(j.t, found, 1, r.stderr)
	require.Equal(j.t, map[bool]int{true: 3}[found[0].Halted], r.status)
	return found[0]
}

// awaitState waits for a table's state in `status`.
func (j *job) awaitState(table, state string) (found tableStatus) {
	j.t.Helper()
	eventually(j.t, table+" to be "+state, func() bool {
		return slices.ContainsFunc(j.status().Tables, func(t tableStatus) bool { found = t; return t.Table == table && t.State == state })
	})
	return found
}

// send publishes with a plain NATS client, one message for each body.
func (j *job) send(table string, bodies ...string) {
	j.t.Helper()
	j.sendTo("lakemill.ingest."+table, bodies...)
}

func (j *job) sendTo(subject string, bodies ...string) {
	j.t.Helper()
	j.sendEach(func(int) string { return subject }, bodies)
}

func (j *job) sendEach(subject func(i int) string, bodies []string) {
	j.t.Helper()
	sent := 0
	for chunk := range slices.Chunk(bodies, 2000) {
		acks := make([]jetstream.PubAckFuture, len(chunk))
		for i, body := range chunk {
			var err error
			acks[i], err = j.js.PublishAsync(subject(sent), []byte(body))
			sent++
			require.NoError(j.t, err)
		}
		late := time.After(patience)
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				j.t.Fatal(err)
			case <-late:
				j.t.Fatal("no acknowledgement")
			}
		}
	}
}

func (j *job) flush(table string) {
	j.t.Helper()
	require.NoError(j.t, j.client.Flush(j.ctx(), table))
}

func (j *job) commit(table string, bodies ...string) {
	j.t.Helper()
	j.send(table, bodies...)
	j.flush(table)
}

// numbered are the events with ids from first up to, and not including, end.
func numbered(first, end int) []string {
	var bodies []string
	for id := first; id < end; id++ {
		bodies = append(bodies, fmt.Sprintf(`{"id":%d,"group":%d,"text":"event %d"}`, id, id%3, id))
	}
	return bodies
}

// checkIDs is the checker of promise 1: the rows have each id below end once, and no other.
func checkIDs(rows []object, end int) error {
	seen := make([]int, end)
	for _, row := range rows {
		id, err := strconv.Atoi(fmt.Sprint(row["id"]))
		if err != nil || id < 0 || id >= end {
			return fmt.Errorf("the row %v was never published", row)
		}
		seen[id]++
	}
	for id, times := range seen {
		if times != 1 {
			return fmt.Errorf("id %d is in the table %d times", id, times)
		}
	}
	return nil
}

func (j *job) requireIDs(table string, end int) {
	j.t.Helper()
	require.NoError(j.t, checkIDs(read[object](j, "scan", table), end))
}

// stored returns the messages that the event stream has on a subject.
func (j *job) stored(subject string) (all []*jetstream.RawStreamMsg) {
	j.t.Helper()
	stream, err := j.js.Stream(j.ctx(), events.EventStream)
	require.NoError(j.t, err)
	for sequence := uint64(1); ; {
		m, err := stream.GetMsg(j.ctx(), sequence, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return all
		}
		require.NoError(j.t, err)
		all, sequence = append(all, m), m.Sequence+1
	}
}

func announced[T any](j *job, kind events.Kind, table string) (all []T) {
	j.t.Helper()
	for _, m := range j.stored(kind.Subject(events.Table(table))) {
		all = append(all, parseLines[T](j.t, string(m.Data))...)
	}
	return all
}

// requireAnnounced is the checker of promise 4: the commit events are the table's log, in order.
func (j *job) requireAnnounced(table string) []events.Commit {
	j.t.Helper()
	var log, got []events.Commit
	eventually(j.t, "the last commit's event", func() bool {
		log, got = read[events.Commit](j, "log", table), announced[events.Commit](j, events.KindCommit, table)
		return len(got) >= len(log)
	})
	for i := 0; j.catalog != nil && i < len(log); i++ {
		got[i].MetadataLocation = log[i].MetadataLocation // an outside catalog tells only the newest
	}
	require.Equal(j.t, log, got[:len(log)])
	previous := int64(0)
	for _, c := range got {
		require.Equal(j.t, previous, c.PreviousSequenceNumber)
		previous = c.SequenceNumber
	}
	return log
}

// filesUnder lists a folder of a directory warehouse.
func (j *job) filesUnder(folder string) []string {
	names, err := filepath.Glob(filepath.Join(j.warehouse, folder, "*"))
	require.NoError(j.t, err)
	return names
}

func (j *job) metadata(table string) (metadata object) {
	data, err := os.ReadFile(strings.TrimPrefix(j.describe(table).MetadataLocation, "file://"))
	require.NoError(j.t, err)
	return parseLines[object](j.t, string(data))[0]
}

// publisher sends numbered events until it is stopped, repeating each until it is acknowledged.
type publisher struct {
	stop chan struct{}
	sent chan int
}

// The suffixes of the subject, if there are any, take turns.
func (j *job) publishSteadily(table string, perMessage int, suffixes ...string) *publisher {
	p := &publisher{make(chan struct{}), make(chan int, 1)}
	life := j.t.Context()
	go func() {
		for next := 0; ; next += perMessage {
			select {
			case <-p.stop:
				p.sent <- next
				return
			case <-time.After(2 * time.Millisecond):
			}
			body := []byte(strings.Join(numbered(next, next+perMessage), "\n"))
			subject := table
			if len(suffixes) > 0 {
				subject += suffixes[next%len(suffixes)]
			}
			for stored := false; !stored; {
				ctx, cancel := context.WithTimeout(life, time.Second)
				_, err := j.js.Publish(ctx, "lakemill.ingest."+subject, body, jetstream.WithMsgID(fmt.Sprint(subject, next)))
				if cancel(); life.Err() != nil {
					return
				}
				if stored = err == nil; !stored {
					time.Sleep(20 * time.Millisecond)
				}
			}
		}
	}()
	return p
}

// end returns how many events were acknowledged.
func (p *publisher) end() int {
	close(p.stop)
	return <-p.sent
}

// awaitCommits returns once the table has so many more commit events.
func (j *job) awaitCommits(table string, count int) {
	j.t.Helper()
	subscription, err := j.client.Subscribe(j.ctx(), client.Filter{Table: table, Kinds: []events.Kind{events.KindCommit}})
	require.NoError(j.t, err)
	defer subscription.Close()
	for range count {
		_, err := subscription.Next(j.ctx())
		require.NoError(j.t, err)
	}
}
