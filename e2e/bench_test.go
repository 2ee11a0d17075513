//go:build interop

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
)

// benchJob has nats-server as a process of its own, and MinIO if that is installed.
func benchJob(b *testing.B) *job {
	if installed("minio") == "" {
		fmt.Println("MinIO is not installed, so the warehouse is a directory.")
		return realBus(b)
	}
	j, _ := realJob(b)
	return j
}

// backlog repeats the events of FILE, or generated ones, up to EVENTS or the given count.
func backlog(b *testing.B, count int) []string {
	return repeated(benchEvents(b), number("EVENTS", count))
}

func benchEvents(b *testing.B) []string {
	if path := os.Getenv("FILE"); path != "" {
		return readLines(b, path)
	}
	return generated(200_000)
}

func repeated(lines []string, count int) []string {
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

// number reads an environment variable.
func number(name string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return otherwise
}

// figures gathers one value of each name in each round.
type figures map[string][]float64

func (f figures) add(name string, value float64) { f[name] = append(f[name], value) }

func (f figures) of(name string) float64 { return median(f[name]) }

func (f figures) addRun(name string, d drained) {
	for field, value := range map[string]float64{"rate": d.rate, "peak": d.peak, "cpu": d.cpuMicros, "allocations": d.allocations, "stored": d.storedBytes} {
		f.add(name+" "+field, value)
	}
}

func (f figures) printRun(name string) {
	allocations := ""
	if n := f.of(name + " allocations"); n > 0 {
		allocations = fmt.Sprintf(", %.2f allocations", n)
	}
	fmt.Printf("%-22s %8.0f events/s, peak %3.0f MiB; an event: %.2f µs of CPU%s, %.1f stored bytes\n", name,
		f.of(name+" rate"), f.of(name+" peak"), f.of(name+" cpu"), allocations, f.of(name+" stored"))
}

// printRatios leaves out those that were not taken.
func (f figures) printRatios(names ...string) {
	for _, name := range names {
		if values := f[name]; len(values) > 0 {
			fmt.Printf("%6.2f (%.2f to %.2f)  %s\n", median(values), slices.Min(values), slices.Max(values), name)
		}
	}
}

// loaded is a backlog on a job's bus, which any number of writers can drain.
type loaded struct {
	*job
	tables, sample []string
	count, runs    int
	// eventBytes is the mean size of an event.
	eventBytes float64
}

func load(j *job, lines []string, perMessage, tables int) *loaded {
	l := &loaded{job: j, count: len(lines), sample: lines[:min(len(lines), 10_000)]}
	for i := range tables {
		l.tables = append(l.tables, fmt.Sprintf("bench.t%d", i))
	}
	j.start("config-resolver", "--ingest-max-per-subject=1000000000").stop()
	sent := 0
	for part := range slices.Chunk(lines, 20_000/perMessage*perMessage) {
		var bodies []string
		for events := range slices.Chunk(part, perMessage) {
			bodies = append(bodies, strings.Join(events, "\n"))
			l.eventBytes += float64(len(bodies[len(bodies)-1])) / float64(len(lines))
		}
		j.sendEach(func(i int) string { return "lakemill.ingest." + l.tables[(sent+i)%tables] }, bodies)
		sent += len(bodies)
	}
	syscall.Sync() // or the first run would wait for the disk
	return l
}

// drained is one run through a backlog, from the start of the process to its last commit.
type drained struct {
	rate, peak, cpuMicros, allocations, storedBytes float64
	// counting is the part of the run's time that commits waited for the server to count their messages.
	counting float64
}

// drain writes into a new warehouse.
func (l *loaded) drain(settings ...string) drained {
	own := *l.job
	l.runs++
	own.warehouse += fmt.Sprint("-", l.runs)
	// The commit events of the run before would tell the writer that its tables have no work.
	announcements, err := l.js.Stream(l.ctx(), events.EventStream)
	require.NoError(l.t, err)
	require.NoError(l.t, announcements.Purge(l.ctx()))
	resolver := own.start("config-resolver", "--ingest-max-per-subject=1000000000", own.config(settings...))
	defer resolver.stop()
	began := time.Now()
	writer := own.start("table-writer", "--memory", cmp.Or(os.Getenv("MEMORY"), "512MiB"))
	defer writer.stop()
	defer profile(writer, fmt.Sprintf("%s-%d-%d-%d", l.t.Name(), l.count, len(l.tables), l.runs))()
	var flushes errgroup.Group
	flushes.SetLimit(100)
	for _, table := range l.tables {
		flushes.Go(func() error { return l.client.Flush(l.t.Context(), table) })
	}
	require.NoError(l.t, flushes.Wait())
	took := time.Since(began)
	peak, cpu := writer.usage()
	allocations := writer.metric("go_memstats_mallocs_total")
	counting := writer.metric("lakemill_count_seconds_total") / took.Seconds()
	rows, bytes := 0, 0
	for _, table := range read[struct{ Rows, Bytes int }](&own, "tables") {
		rows, bytes = rows+table.Rows, bytes+table.Bytes
	}
	require.Equal(l.t, l.count, rows)
	n := float64(l.count)
	return drained{
		rate: n / took.Seconds(), peak: peak, cpuMicros: float64(cpu.Microseconds()) / n, allocations: allocations / n,
		storedBytes: float64(bytes) / n, counting: counting,
	}
}

func (p *process) get(path string) []byte {
	response, err := http.Get(p.httpURL() + path)
	if !assert.NoError(p.t, err) {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(p.t, err)
	return body
}

// profile saves a CPU profile of the next PROFILE_SECONDS if PROFILES names a folder. The result waits for it.
func profile(p *process, name string) func() {
	var saving sync.WaitGroup
	if folder := os.Getenv("PROFILES"); folder != "" {
		saving.Go(func() {
			data := p.get(fmt.Sprint("/debug/pprof/profile?seconds=", number("PROFILE_SECONDS", 5)))
			assert.NoError(p.t, os.WriteFile(filepath.Join(folder, name+".pprof"), data, 0o644))
		})
	}
	return saving.Wait
}
