//go:build interop

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	s3 "github.com/minio/minio-go/v7"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// BenchmarkLatency publishes 10,000 events a second for ten seconds, one a message, to all services in
// one process. An event's time runs from when it was due until the event of its commit arrives.
func BenchmarkLatency(b *testing.B) {
	const count, gap, interval = 100_000, 100 * time.Microsecond, 100 * time.Millisecond
	j, _ := realJob(b)
	lines, f := repeated(benchEvents(b), count), figures{}
	up := j.up("lakemill.commit.interval=" + interval.String())
	defer profile(up, b.Name())()
	type arrival struct {
		at     time.Time
		commit events.Commit
	}
	arrivals := make(chan arrival, count)
	_, err := j.conn.Subscribe("lakemill.commit.a.b", func(m *nats.Msg) {
		if commit := parseLines[events.Commit](b, string(m.Data))[0]; commit.Source != nil {
			arrivals <- arrival{time.Now(), commit}
		}
	})
	require.NoError(b, err)
	j.commit("a.b", lines[0])
	<-arrivals
	for range number("ROUNDS", 5) {
		put := median(timePuts(j, 21, 0))
		// PUTs beside the load tell a store that stalls from a writer that does.
		beside, began := make(chan []float64, 1), time.Now()
		go func() { beside <- timePuts(j, int(count*gap/interval), interval) }()
		for i, line := range lines {
			time.Sleep(time.Until(began.Add(time.Duration(i) * gap)))
			_, err := j.js.PublishAsync("lakemill.ingest.a.b", []byte(line))
			require.NoError(b, err)
		}
		var millis []float64
		for len(millis) < count {
			select {
			case a := <-arrivals:
				for range a.commit.AddedRows {
					millis = append(millis, a.at.Sub(began.Add(time.Duration(len(millis))*gap)).Seconds()*1000)
				}
			case <-time.After(patience):
				b.Fatalf("only %d events were committed", len(millis))
			}
		}
		require.Len(b, millis, count)
		slices.Sort(millis)
		f.add("p50, ms", millis[count/2])
		f.add("p99, ms", millis[count*99/100])
		f.add("a small PUT, ms", put)
		f.add("the slowest small PUT beside the load, ms", slices.Max(<-beside))
		f.add("p99 / the greater of 250 ms and the interval plus ten PUTs", millis[count*99/100]/max(250, interval.Seconds()*1000+10*put))
	}
	fmt.Printf("from publish to commit event, at 10,000 events/s and an interval of %v\n", interval)
	f.printRatios(slices.Sorted(maps.Keys(f))...)
}

// timePuts makes PUTs of 1 KiB with a pause after each, and gives their times in milliseconds.
func timePuts(j *job, count int, pause time.Duration) (millis []float64) {
	store := j.s3Client()
	bucket, _, _ := strings.Cut(strings.TrimPrefix(j.warehouse, "s3://"), "/")
	for i := range count {
		began := time.Now()
		_, err := store.PutObject(j.ctx(), bucket, fmt.Sprint("small/", i), strings.NewReader(strings.Repeat("x", 1024)), 1024, s3.PutObjectOptions{})
		assert.NoError(j.t, err)
		millis = append(millis, time.Since(began).Seconds()*1000)
		time.Sleep(pause)
	}
	return millis
}
