//go:build interop

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
)

// builds runs a benchmark on the binary that BASELINE names, if there is one, and then on this one.
func builds(b *testing.B, run func(b *testing.B)) {
	if baseline := os.Getenv("BASELINE"); baseline != "" {
		own := binary
		binary = baseline
		b.Run("baseline", run)
		binary = own
	}
	b.Run("this", run)
}

// meteredJob has nats-server, and MinIO behind a meter.
func meteredJob(b *testing.B) (*job, *meter) {
	j := realBus(b)
	return j, newMeter(j.gateTo(forwardTo(b, newMinIO(b).url())))
}

// byMethod tells how many requests of each method there were for each of so many units.
func byMethod(requests []storeRequest, units float64) string {
	var parts []string
	for _, method := range []string{"PUT", "LIST", "GET", "HEAD", "DELETE"} {
		others := func(r storeRequest) bool { return r.method != method }
		count := len(slices.DeleteFunc(slices.Clone(requests), others))
		parts = append(parts, fmt.Sprintf("%.2f %s", float64(count)/units, method))
	}
	return fmt.Sprintf("%.2f requests (%s)", float64(len(requests))/units, strings.Join(parts, ", "))
}

// fill gives each of so many tables a commit.
func (j *job) fill(tables int, body string) {
	var flushes errgroup.Group
	flushes.SetLimit(50)
	for i := range tables {
		table := fmt.Sprint("a.t", i)
		j.send(table, body)
		flushes.Go(func() error { return j.client.Flush(j.t.Context(), table) })
	}
	require.NoError(j.t, flushes.Wait())
}

// BenchmarkRest counts for MINUTES minutes, from 75 s after the last commit. The two jobs run side by side.
func BenchmarkRest(b *testing.B) {
	builds(b, func(b *testing.B) {
		sizes := []int{1, number("TABLES", 500)}
		var meters []*meter
		for _, tables := range sizes {
			j, m := meteredJob(b)
			j.up()
			j.fill(tables, backlog(b, 1)[0])
			meters = append(meters, m)
		}
		time.Sleep(75 * time.Second)
		for _, m := range meters {
			m.take()
		}
		minutes := number("MINUTES", 15)
		time.Sleep(time.Duration(minutes) * time.Minute)
		for i, m := range meters {
			fmt.Printf("%d tables at rest, a minute: %s\n", sizes[i], byMethod(m.take(), float64(minutes)))
		}
	})
}

// inSequence is the length of the longest chain of requests, each of which began after the one before had ended.
func inSequence(requests []storeRequest) (length int) {
	var free time.Time
	for _, r := range requests {
		if r.began.After(free) {
			length++
			free = r.ended
		}
	}
	return length
}

// commitUntilEvent returns the table's requests from the sending of a message to its commit event, and how long that took.
func commitUntilEvent(j *job, m *meter, table, body string) ([]storeRequest, time.Duration) {
	commits, err := j.conn.SubscribeSync(events.KindCommit.Subject(events.Table(table)))
	require.NoError(j.t, err)
	defer func() { _ = commits.Unsubscribe() }()
	j.send(table, body)
	m.take()
	began := time.Now()
	require.NoError(j.t, j.conn.Publish(events.FlushSubject(events.Table(table)), nil))
	_, err = commits.NextMsg(patience)
	require.NoError(j.t, err)
	took := time.Since(began)
	requests := about(table, m.take())
	j.flush(table)
	time.Sleep(100 * time.Millisecond) // for what follows the event
	return requests, took
}

// BenchmarkTrips makes every request take 40 ms longer. MinIO shares the cores with lakemill, as a distant store does
// not, so the same is measured on a store in memory.
func BenchmarkTrips(b *testing.B) {
	builds(b, func(b *testing.B) {
		b.Run("MinIO", func(b *testing.B) { timeTrips(meteredJob(b)) })
		b.Run("memory", func(b *testing.B) {
			j := realBus(b)
			timeTrips(j, newMeter(j.gateTo(gofakes3.New(s3mem.New()).Server())))
		})
	})
}

func timeTrips(j *job, m *meter) {
	j.up("lakemill.commit.interval=1h", "self-optimizing.enabled=false", "table.a.partitions.lakemill.partition-by=id",
		"table.a.update.hoodie.table.type=MERGE_ON_READ", "table.a.update.hoodie.datasource.write.recordkey.field=id")
	tables := []string{"a.append", "a.update", "a.partitions"}
	body := strings.Join(numbered(0, 200), "\n")
	for _, table := range tables {
		j.commit(table, body)
	}
	m.delay.Store(int64(40 * time.Millisecond))
	f := figures{}
	for range 7 {
		for _, table := range tables {
			requests, took := commitUntilEvent(j, m, table, body)
			f.add(table+" trips", float64(inSequence(requests)))
			f.add(table, took.Seconds()*1000)
		}
	}
	for _, table := range tables {
		fmt.Printf("%-13s %2.0f requests in sequence before the event, %4.0f ms, %.1f times an append\n",
			table, f.of(table+" trips"), f.of(table), f.of(table)/f.of("a.append"))
	}
}

// BenchmarkRequests counts all that a job with one table asks of the store, with its maintenance: over 36 commits of one
// event that are 5 s apart, and then over 300 that follow each other. It takes the bytes of 100 more.
func BenchmarkRequests(b *testing.B) {
	builds(b, func(b *testing.B) {
		j, m := meteredJob(b)
		j.up("lakemill.commit.interval=10ms")
		commits, err := j.conn.SubscribeSync(events.KindCommit.Subject("a.b"))
		require.NoError(b, err)
		sent := 0
		commit := func(count int, pause time.Duration) []storeRequest {
			m.take()
			for range count {
				j.send("a.b", numbered(sent, sent+1)...)
				sent++
				for origin := ""; origin != string(events.OriginWriter); {
					event, err := commits.NextMsg(patience)
					require.NoError(b, err)
					origin = parseLines[struct{ Origin string }](b, string(event.Data))[0].Origin
				}
				time.Sleep(pause)
			}
			return m.take()
		}
		commit(1, 5*time.Second)
		fmt.Printf("a commit, every 5 s: %s\n", byMethod(commit(36, 5*time.Second), 36))
		fmt.Printf("a commit, one after another: %s\n", byMethod(commit(300, 0), 300))
		var bytes int64
		for _, r := range commit(100, 0) {
			bytes += r.bytes
		}
		fmt.Printf("written for each of the next hundred: %.0f kB\n", float64(bytes)/100/1000)
		j.requireIDs("a.b", sent)
	})
}

// BenchmarkRestart stops a job with TABLES tables, sends one of them an event, and starts it again.
func BenchmarkRestart(b *testing.B) {
	builds(b, func(b *testing.B) {
		j, m := meteredJob(b)
		tables := number("TABLES", 500)
		up := j.up("lakemill.commit.interval=100ms")
		j.fill(tables, backlog(b, 1)[0])
		f := figures{}
		for round := range number("ROUNDS", 3) {
			up.stop()
			table := fmt.Sprint("a.t", tables-1-round)
			commits, err := j.conn.SubscribeSync(events.KindCommit.Subject(events.Table(table)))
			require.NoError(b, err)
			j.send(table, backlog(b, 1)[0])
			m.take()
			began := time.Now()
			up = j.start("up")
			saved := profile(up, "restart")
			_, err = commits.NextMsg(5 * time.Minute)
			require.NoError(b, err)
			f.add("restart", time.Since(began).Seconds())
			f.add("requests", float64(len(m.take())))
			saved()

			// `status` is timed once every table is open.
			for time.Sleep(3 * time.Second); len(m.take()) > 40; {
				time.Sleep(3 * time.Second)
			}
			began = time.Now()
			require.Len(b, j.status().Tables, tables)
			f.add("status", time.Since(began).Seconds())
		}
		fmt.Printf("%d tables: %.2f s and %.0f requests to the first commit; status takes %.2f s\n",
			tables, f.of("restart"), f.of("requests"), f.of("status"))
	})
}
