//go:build interop

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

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
	d := load(j, lines, 1, 1).drain("lakemill.partition-by=part", "lakemill.commit.interval=1h", "self-optimizing.enabled=false")
	fmt.Printf("%d events in 5,000 partitions: %.0f events/s, peak %.0f MiB\n", len(lines), d.rate, d.peak)
}

// BenchmarkCommitCost makes small commits to 20 tables in turn, and reads the CPU time that they take.
func BenchmarkCommitCost(b *testing.B) { builds(b, commitCost) }

func commitCost(b *testing.B) {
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
	defer profile(up, "commit-cost")()
	commit(commits)
	_, own := up.usage()
	_, stores := store.usage()
	fmt.Printf("CPU for a commit: lakemill %.1f ms, MinIO %.1f ms\n", (own-ownBefore).Seconds()*1000/commits, (stores-storeBefore).Seconds()*1000/commits)
}
