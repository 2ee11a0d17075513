//go:build interop

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// customers sends upserts of about 110 bytes to the table a.b.
type customers struct {
	*job
	keys   int
	random *rand.Rand
	sent   int
	// details, if set, are JSON objects. Each row then has one of them as a struct.
	details []string
}

func newCustomers(j *job, keys int) *customers {
	return &customers{job: j, keys: keys, random: rand.New(rand.NewPCG(1, 2))}
}

// upsert sends a thousand events a message.
func (c *customers) upsert(count int, id func(i int) int) {
	const event = `{"id":%d,"rev":%d,"name":"customer %d","city":"city %d","balance":%d.%02d,"active":%t`
	var body []byte
	for i := range count {
		n := c.random.IntN(1 << 30)
		body = fmt.Appendf(body, event, id(i), c.sent, n, n%500, n%9000, n%100, n%3 > 0)
		if c.details != nil {
			body = append(body, `,"details":`+c.details[n%len(c.details)]...)
		}
		body = append(body, "}\n"...)
		c.sent++
		if i%1000 == 999 || i == count-1 {
			c.send("a.b", string(body))
			body = body[:0]
		}
	}
}

func (c *customers) update(count int) {
	c.upsert(count, func(int) int { return c.random.IntN(c.keys) })
}

// awaitCommit is a flush with no time limit.
func (c *customers) awaitCommit() { require.NoError(c.t, c.client.Flush(c.t.Context(), "a.b")) }

// load gives every key a row, and compacts the table. It returns the rate before the compaction.
func (c *customers) load() float64 {
	began := time.Now()
	c.upsert(c.keys, func(i int) int { return i })
	c.awaitCommit()
	rate := float64(c.keys) / time.Since(began).Seconds()
	c.run("optimize", "a.b")
	return rate
}

func (c *customers) compactions() int {
	commits := read[events.Commit](c.job, "log", "a.b")
	return len(slices.DeleteFunc(commits, func(commit events.Commit) bool { return commit.Operation != "replace" }))
}

// requireAllKeys needs a table with no delete files, since it counts the rows in the data files.
func (c *customers) requireAllKeys() {
	require.Equal(c.t, c.keys, read[struct{ Rows int }](c.job, "verify", "a.b")[0].Rows)
}

// BenchmarkUpserts loads EVENTS keys, and then sends random upserts. One process runs every service, so its time and
// peak memory include compaction. The backlog is topped up as it drains.
func BenchmarkUpserts(b *testing.B) {
	keys := number("EVENTS", 10_000_000)
	// first is the first run's rate.
	var first float64
	measure := func(name, kind string, updates int) {
		b.Run(name, func(b *testing.B) {
			c := newCustomers(benchJob(b), keys)
			up := c.start("up", "--memory=1GiB", c.config(recordKey+"id", ordering+"rev", kind, "lakemill.ingest.keep=0"))
			loaded := c.load()
			earlier := c.compactions()

			defer profile(up, name)()
			began := time.Now()
			c.update(updates)
			c.awaitCommit()
			rate := float64(updates) / time.Since(began).Seconds()
			compactions := c.compactions() - earlier
			c.run("optimize", "a.b")
			optimized := float64(updates) / time.Since(began).Seconds()
			peak, _ := up.usage()
			c.requireAllKeys()

			if first == 0 {
				first = rate
			}
			fmt.Printf("%s, %d keys: loaded at %.0f/s; %d random upserts at %.0f/s, %.2f of the first run's, beside %d compactions; "+
				"%.0f/s with a last optimize; peak %.0f MiB\n", name, keys, loaded, updates, rate, rate/first, compactions, optimized, peak)
		})
	}

	if baseline := os.Getenv("BASELINE"); baseline != "" {
		own := binary
		binary = baseline
		measure("baseline", keyedKinds["equality deletes"], 3*keys)
		binary = own
	}
	measure("equality", keyedKinds["equality deletes"], 3*keys)
	measure("position", keyedKinds["position deletes"], 3*keys)
	measure("copy-on-write", keyedKinds["copy-on-write"], keys/5)
}

// BenchmarkTrickle adds up the data and delete files that COMMITS small commits to a million keys put into the store, with
// a plan after each commit.
func BenchmarkTrickle(b *testing.B) {
	const updatesPerCommit = 10
	commits := number("COMMITS", 1000)
	j, m := meteredJob(b)
	j.up(recordKey+"id", mergeOnRead, landParquet, "lakemill.commit.interval=1h", "self-optimizing.min-plan-interval=0")
	c := newCustomers(j, 1_000_000)
	c.load()
	earlier := c.compactions()
	m.take()

	for range commits {
		c.update(updatesPerCommit)
		c.awaitCommit()
	}
	var written, byCompaction float64
	for _, request := range m.take() {
		if request.is("PUT /data/") {
			written += float64(request.bytes)
		}
		if request.is("PUT /data/upkeep") {
			byCompaction += float64(request.bytes)
		}
	}
	d := j.describe("a.b")
	fmt.Printf("%d commits of %d updates to %d keys: %.1f kB a commit, of which %d compactions wrote %.1f kB; %d files are live, %d of them deletes\n",
		commits, updatesPerCommit, c.keys, written/1e3/float64(commits), c.compactions()-earlier, byCompaction/1e3/float64(commits),
		len(d.FileList), d.DeleteFiles)
	j.run("optimize", "a.b")
	c.requireAllKeys()
}

// BenchmarkScanUnderUpdates times PyIceberg's full scans of a million keys with position deletes, under the default
// settings: after optimize, after one update, and during MINUTES of UPDATES a second. Wide rows also have an event of FILE.
func BenchmarkScanUnderUpdates(b *testing.B) {
	b.Run("narrow", func(b *testing.B) { scanUnderUpdates(b, nil) })
	b.Run("wide", func(b *testing.B) { scanUnderUpdates(b, benchEvents(b)) })
}

func scanUnderUpdates(b *testing.B, details []string) {
	j, _ := realJob(b)
	up := j.up(recordKey+"id", mergeOnRead, landParquet)
	c := newCustomers(j, 1_000_000)
	c.details = details
	c.load()
	py := newPyIceberg(j)
	program := fmt.Sprintf(timedScan, up.httpURL(), j.endpoint(), accessKey, secretKey, c.keys)
	timeScans := func(length time.Duration, perSecond int) (seconds []float64) {
		began := time.Now()
		sent := 0
		for time.Since(began) < length {
			due := int(time.Since(began).Seconds()*float64(perSecond)) - sent
			c.update(due)
			sent += due
			took, err := strconv.ParseFloat(strings.TrimSpace(py.ask(b, object{"code": program}).Text), 64)
			require.NoError(b, err)
			seconds = append(seconds, took)
			time.Sleep(200 * time.Millisecond)
		}
		return seconds
	}

	optimized := median(timeScans(15*time.Second, 0))
	c.update(1)
	c.awaitCommit()
	oneUpdate := median(timeScans(15*time.Second, 0))
	perSecond := number("UPDATES", 100)
	busy := timeScans(time.Duration(number("MINUTES", 3))*time.Minute, perSecond)
	fmt.Printf("PyIceberg scans %d keys in %.0f ms after optimize; with one row deleted in %.2f times that; "+
		"under %d updates a second in %.2f times (median; %.2f at worst)\n",
		c.keys, 1000*optimized, oneUpdate/optimized, perSecond, median(busy)/optimized, slices.Max(busy)/optimized)
}

// timedScan is a Python program that prints how many seconds it takes to load a.b and read all its rows.
const timedScan = `
import time
from pyiceberg.catalog import load_catalog

keys = {"s3.endpoint": %[2]q, "s3.region": "us-east-1", "s3.access-key-id": %[3]q, "s3.secret-access-key": %[4]q}
catalog = load_catalog("lakemill", type="rest", uri=%[1]q, **keys)
began = time.perf_counter()
rows = catalog.load_table("a.b").scan().to_arrow().num_rows
print(time.perf_counter() - began)
assert rows == %[5]d, rows
`
