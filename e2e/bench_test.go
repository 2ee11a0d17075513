//go:build interop

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
)

// benchJob has nats-server as a process of its own, and MinIO if that is installed.
func benchJob(b *testing.B) *job {
	if _, err := os.Stat(filepath.Join(os.Getenv("LAKEMILL_TOOLS"), "bin/minio")); err != nil {
		fmt.Println("MinIO is not installed, so the warehouse is a directory.")
		return realBus(b)
	}
	j, _ := realJob(b)
	return j
}

// backlog repeats the events of FILE, or generated ones, up to EVENTS or the given count.
func backlog(b *testing.B, count int) []string {
	if asked, err := strconv.Atoi(os.Getenv("EVENTS")); err == nil {
		count = asked
	}
	lines := generated(min(count, 200_000))
	if path := os.Getenv("FILE"); path != "" {
		lines = readLines(b, path)
	}
	return slices.Repeat(lines, count/len(lines)+1)[:count]
}

// usage is a running process's peak memory in MiB, and its CPU time. It needs Linux.
func (p *process) usage() (peak float64, cpu time.Duration) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(after, &peak)
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	var user, system time.Duration
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		_, _ = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	}
	return peak / 1024, (user + system) * 10 * time.Millisecond
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// idleRate is how fast a consumer that does nothing drains the backlog.
func idleRate(j *job, count int) float64 {
	began, done := time.Now(), make(chan struct{})
	consumer, err := j.js.CreateConsumer(j.ctx(), events.IngestStream, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true})
	require.NoError(j.t, err)
	left := count
	consuming, err := consumer.Consume(func(jetstream.Msg) {
		if left--; left == 0 {
			close(done)
		}
	}, jetstream.PullMaxMessages(10_000))
	require.NoError(j.t, err)
	defer consuming.Stop()
	<-done
	return float64(count) / time.Since(began).Seconds()
}

// drained is one writer's run through the backlog, from its start to the last commit.
type drained struct{ rate, ratio, peak, cpuMicros, storedBytes float64 }

func drain(j *job, run string, tables []string, count int, settings ...string) drained {
	own := *j
	own.warehouse += "-" + run
	resolver := own.start("config-resolver", "--ingest-max-per-subject=1000000000", own.config(settings...))
	defer resolver.stop()
	began := time.Now()
	writer := own.start("table-writer", "--memory", cmp.Or(os.Getenv("MEMORY"), "512MiB"))
	defer writer.stop()
	var flushes errgroup.Group
	flushes.SetLimit(100)
	for _, table := range tables {
		flushes.Go(func() error { return j.client.Flush(j.t.Context(), table) })
	}
	require.NoError(j.t, flushes.Wait())
	took := time.Since(began)
	peak, cpu := writer.usage()
	rows, bytes := 0, 0
	for _, table := range read[struct{ Rows, Bytes int }](&own, "tables") {
		rows, bytes = rows+table.Rows, bytes+table.Bytes
	}
	require.Equal(j.t, count, rows)
	n := float64(count)
	return drained{rate: n / took.Seconds(), peak: peak, cpuMicros: float64(cpu.Microseconds()) / n, storedBytes: float64(bytes) / n}
}

func printDrained(name string, runs []drained) {
	of := func(field func(drained) float64) float64 {
		values := make([]float64, len(runs))
		for i, run := range runs {
			values[i] = field(run)
		}
		return median(values)
	}
	fmt.Printf("%-14s %9.0f events/s  %.2f of idle  peak %3.0f MiB  %5.2f µs CPU/event  %4.0f stored bytes/event\n", name,
		of(func(d drained) float64 { return d.rate }), of(func(d drained) float64 { return d.ratio }), of(func(d drained) float64 { return d.peak }),
		of(func(d drained) float64 { return d.cpuMicros }), of(func(d drained) float64 { return d.storedBytes }))
}

// BenchmarkBacklog spreads its events over TABLES tables, one event a message.
func BenchmarkBacklog(b *testing.B) {
	j, lines := benchJob(b), backlog(b, 2_000_000)
	tableCount, _ := strconv.Atoi(cmp.Or(os.Getenv("TABLES"), "1"))
	rounds, _ := strconv.Atoi(cmp.Or(os.Getenv("ROUNDS"), "3"))
	tables := make([]string, tableCount)
	for i := range tables {
		tables[i] = fmt.Sprintf("bench.t%d", i)
	}
	j.start("config-resolver", "--ingest-max-per-subject=1000000000").stop()
	j.sendEach(func(i int) string { return "lakemill.ingest." + tables[i%len(tables)] }, lines)
	var idle []float64
	results := map[string][]drained{}
	for round := range rounds {
		idle = append(idle, idleRate(j, len(lines)))
		for _, format := range []string{"parquet", "avro"} {
			d := drain(j, fmt.Sprint(format, round), tables, len(lines), "lakemill.write.format="+format)
			d.ratio = d.rate / idle[round]
			results[format] = append(results[format], d)
		}
	}
	fmt.Printf("%d events in %d tables, medians of %d rounds\n%-14s %9.0f events/s\n", len(lines), len(tables), rounds, "idle consumer", median(idle))
	printDrained("as Parquet", results["parquet"])
	printDrained("as Avro", results["avro"])
}

// BenchmarkConvert times one optimizer core, and one ClickHouse query before and after.
func BenchmarkConvert(b *testing.B) {
	j, _ := realJob(b)
	lines, ch := backlog(b, 3_000_000), newClickHouse(j)
	j.start("config-resolver", j.config("hoodie.table.type=MERGE_ON_READ", "self-optimizing.enabled=false"))
	writer := j.start("table-writer")
	for part := range slices.Chunk(lines, 1000) {
		j.send("a.b", strings.Join(part, "\n"))
	}
	j.flush("a.b")
	writer.stop()
	column := "status"
	if strings.Contains(lines[0], `"qtype_name"`) {
		column = "qtype_name"
	}
	query := func() (seconds float64, rows []object) {
		var times []float64
		for range 3 {
			r := ch.query(j, "a.b", "SELECT "+column+", count() FROM %s GROUP BY 1 ORDER BY 1")
			times, rows = append(times, r.Seconds), r.Rows
		}
		return median(times), rows
	}
	before, want := query()
	j.env = append(j.env, "GOMAXPROCS=1")
	optimizer, began := j.start("avro-optimizer"), time.Now()
	j.run("optimize", "a.b")
	took := time.Since(began)
	peak, cpu := optimizer.usage()
	after, got := query()
	require.Equal(b, want, got)
	require.Zero(b, j.describe("a.b").Formats["avro"].Files)
	fmt.Printf("%d events converted at %.0f events/s (%.0f a CPU second), peak %.0f MiB\n", len(lines), float64(len(lines))/took.Seconds(), float64(len(lines))/cpu.Seconds(), peak)
	fmt.Printf("ClickHouse, count by %s: %.3f s on Avro, %.3f s on Parquet, %.1f times as fast\n", column, before, after, before/after)
}

// BenchmarkTableAge makes 10,000 commits in a minute or two. To give the table the upkeep that it
// would get over as many commits at the default interval, plans come that much more often.
func BenchmarkTableAge(b *testing.B) {
	j := realBus(b)
	j.up("lakemill.commit.interval=1h", "self-optimizing.min-plan-interval=100")
	window := func(from int) (seconds, bytes float64) {
		began := time.Now()
		for id := from; id < from+100; id++ {
			j.commit("a.b", numbered(id, id+1)...)
		}
		seconds = time.Since(began).Seconds()
		for _, name := range j.filesUnder("a/b/metadata") {
			if info, err := os.Stat(name); err == nil && !info.ModTime().Before(began) {
				bytes += float64(info.Size())
			}
		}
		return seconds, bytes
	}
	var youngTime, youngBytes float64
	for id := 0; id < 9900; id++ {
		if id == 500 {
			youngTime, youngBytes = window(id)
			id += 100
		}
		j.commit("a.b", numbered(id, id+1)...)
	}
	oldTime, oldBytes := window(9900)
	j.requireIDs("a.b", 10_000)
	fmt.Printf("commits 501-600: %.1f ms and %.0f KiB of metadata each; the last hundred: %.2f times the time, %.2f times the bytes\n",
		youngTime*10, youngBytes/102400, oldTime/youngTime, oldBytes/youngBytes)
}

// BenchmarkHooks commits to three tables in turn. One has a check, and the third is the first again,
// to show the noise. The requests to hook-runner are counted on the bus.
func BenchmarkHooks(b *testing.B) {
	j, lines := benchJob(b), backlog(b, 100)
	j.up("lakemill.commit.interval=1h", "hoodie.table.services.enabled=false", "table.a.check.qbeast.preCommitHook.h=check",
		`table.a.check.qbeast.preCommitHook.h.expr=addedRows < 1000000 && columns.all(c, columns[c].nulls <= addedRows)`)
	calls, err := j.conn.SubscribeSync("lakemill.request.hooks")
	require.NoError(b, err)
	const commits = 200
	millis := map[string][]float64{}
	for range commits {
		for _, table := range []string{"a.none", "a.check", "a.again"} {
			j.send(table, strings.Join(lines, "\n"))
			began := time.Now()
			j.flush(table)
			millis[table] = append(millis[table], float64(time.Since(began).Microseconds())/1000)
		}
	}
	requests, _, err := calls.Pending()
	require.NoError(b, err)
	none := median(millis["a.none"])
	fmt.Printf("no hooks: %.1f ms a commit (again: %+.1f ms), %d requests to hook-runner; check: %+.1f ms, %.2f times as long\n",
		none, median(millis["a.again"])-none, requests-commits, median(millis["a.check"])-none, median(millis["a.check"])/none)
}

// BenchmarkPartitions lands one batch that touches 5,000 partitions.
func BenchmarkPartitions(b *testing.B) {
	j, lines := benchJob(b), backlog(b, 100_000)
	for i, line := range lines {
		lines[i] = fmt.Sprintf(`{"part":%d,%s`, i%5000, line[1:])
	}
	j.start("config-resolver").stop()
	j.send("a.b", lines...)
	d := drain(j, "parts", []string{"a.b"}, len(lines), "lakemill.partition-by=part", "lakemill.commit.interval=1h", "self-optimizing.enabled=false")
	fmt.Printf("%d events in 5,000 partitions: %.0f events/s, peak %.0f MiB\n", len(lines), d.rate, d.peak)
}

// BenchmarkCommitCost makes small commits to 20 tables in turn, and reads the CPU time that they take.
func BenchmarkCommitCost(b *testing.B) {
	j, store := realJob(b)
	up, body := j.up("lakemill.commit.interval=1h", "self-optimizing.enabled=false"), strings.Join(backlog(b, 100), "\n")
	const tables, commits = 20, 600
	commit := func(count int) {
		for i := range count {
			j.commit(fmt.Sprint("a.t", i%tables), body)
		}
	}
	commit(tables)
	_, ownBefore := up.usage()
	_, storeBefore := store.usage()
	commit(commits)
	_, own := up.usage()
	_, stores := store.usage()
	fmt.Printf("CPU for a commit: lakemill %.1f ms, MinIO %.1f ms\n", (own-ownBefore).Seconds()*1000/commits, (stores-storeBefore).Seconds()*1000/commits)
}
