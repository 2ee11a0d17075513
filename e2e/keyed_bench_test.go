//go:build interop

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// BenchmarkUpserts loads EVENTS keys, and then sends random upserts, a thousand a message. One process
// runs every service, so its peak memory includes compaction. The backlog is topped up as it drains.
func BenchmarkUpserts(b *testing.B) {
	keys, _ := strconv.Atoi(cmp.Or(os.Getenv("EVENTS"), "10000000"))
	for _, kind := range []string{"MERGE_ON_READ", "COPY_ON_WRITE"} {
		b.Run(kind, func(b *testing.B) {
			j, random, sent := benchJob(b), rand.New(rand.NewPCG(1, 2)), 0
			up := j.start("up", "--memory=1GiB", j.config(recordKey+"id", ordering+"rev", "hoodie.table.type="+kind, "lakemill.ingest.keep=0"))
			land := func(count int, id func(int) int) float64 {
				began := time.Now()
				var body []byte
				for i := range count {
					n := random.IntN(1 << 30)
					body = fmt.Appendf(body, `{"id":%d,"rev":%d,"name":"customer %d","city":"city %d","balance":%d.%02d,"active":%t}`+"\n", id(i), sent, n, n%500, n%9000, n%100, n%3 > 0)
					if sent++; i%1000 == 999 || i == count-1 {
						j.send("a.b", string(body))
						body = body[:0]
					}
				}
				require.NoError(b, j.client.Flush(b.Context(), "a.b"))
				return float64(count) / time.Since(began).Seconds()
			}
			loaded := land(keys, func(i int) int { return i })
			j.run("optimize", "a.b")
			commits := len(read[events.Commit](j, "log", "a.b"))
			updates := map[string]int{"MERGE_ON_READ": 3 * keys, "COPY_ON_WRITE": keys / 5}[kind]
			updated := land(updates, func(int) int { return random.IntN(keys) })
			rewrites := slices.DeleteFunc(read[events.Commit](j, "log", "a.b")[commits:], func(c events.Commit) bool { return c.Operation != "replace" })
			j.run("optimize", "a.b")
			peak, _ := up.usage()
			// With no delete file left, this counts the rows in the files.
			require.Equal(b, keys, read[struct{ Rows int }](j, "verify", "a.b")[0].Rows)
			fmt.Printf("%s, %d keys: loaded at %.0f/s; %d random upserts at %.0f/s, %.2f of that, beside %d compactions; peak %.0f MiB\n",
				kind, keys, loaded, updates, updated, updated/loaded, len(rewrites), peak)
		})
	}
}
