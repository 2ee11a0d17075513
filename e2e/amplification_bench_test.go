//go:build interop

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// BenchmarkAmplification compares the bytes that compaction writes with those that were ingested. A plan follows
// each commit. COMMITS sets how many appends there are.
func BenchmarkAmplification(b *testing.B) {
	eager := []string{"lakemill.commit.interval=1h", "self-optimizing.min-plan-interval=0"}

	b.Run("appends", func(b *testing.B) {
		const eventsPerCommit = 200
		commits := number("COMMITS", 6000)
		j := benchJob(b)
		j.up(eager...)
		done := 0
		for batch := range slices.Chunk(backlog(b, commits*eventsPerCommit), eventsPerCommit) {
			j.commit("a.b", strings.Join(batch, "\n"))
			done++
			if done == commits/10 || done == commits {
				printAmplification(j, fmt.Sprintf("%d commits of %d events", done, eventsPerCommit), 0)
			}
		}
		require.Equal(b, commits*eventsPerCommit, read[struct{ Rows int }](j, "verify", "a.b")[0].Rows)
	})

	b.Run("updates", func(b *testing.B) {
		const keys, commits, updatesPerCommit = 100_000, 600, 10
		j := benchJob(b)
		j.up(append(eager, recordKey+"id", mergeOnRead)...)
		random := rand.New(rand.NewPCG(1, 2))
		upserts := func(count int, id func(i int) int) string {
			var body []byte
			for i := range count {
				body = fmt.Appendf(body, `{"id":%d,"name":"customer %d"}`+"\n", id(i), random.Uint32())
			}
			return string(body)
		}
		for first := 0; first < keys; first += 1000 {
			j.send("a.b", upserts(1000, func(i int) int { return first + i }))
		}
		j.flush("a.b")
		j.run("optimize", "a.b")
		loaded := len(announced[events.FileAdded](j, events.KindFileAdded, "a.b"))

		for range commits {
			j.commit("a.b", upserts(updatesPerCommit, func(int) int { return random.IntN(keys) }))
		}
		printAmplification(j, fmt.Sprintf("%d commits of %d updates to %d keys", commits, updatesPerCommit, keys), loaded)
		require.Len(b, read[object](j, "scan", "a.b"), keys)
	})
}

// printAmplification adds up the table's file-added events, less the first few.
func printAmplification(j *job, title string, skipped int) {
	var ingested, rewritten float64
	for _, file := range announced[events.FileAdded](j, events.KindFileAdded, "a.b")[skipped:] {
		if file.Operation == "replace" {
			rewritten += float64(file.Bytes)
		} else {
			ingested += float64(file.Bytes)
		}
	}
	fmt.Printf("%s: %.1f MB ingested, compaction wrote %.2f times that, %d files are live\n",
		title, ingested/1e6, rewritten/ingested, len(j.describe("a.b").FileList))
}
