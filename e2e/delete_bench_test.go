//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkDelete deletes from tables of EVENTS rows and of a quarter as many, which are sorted by their key. It gives the
// share of a table's bytes that deleting one key reads, and the peak memory of that and of a delete that changes every file.
//
// It does so with files of the default size, and with files so small that the larger table has over a hundred. The share of
// a plain table is at least that of the one file that has the key, since this is rewritten.
func BenchmarkDelete(b *testing.B) {
	rows := number("EVENTS", 10_000_000)
	smallFiles := fmt.Sprint("self-optimizing.target-size=", number("TARGET_SIZE", rows/10))
	kinds := []struct {
		name     string
		settings []string
	}{
		{"plain, default files", nil},
		{"plain, small files", []string{smallFiles}},
		{"position deletes, default files", []string{recordKey + "id", mergeOnRead, landParquet}},
		{"position deletes, small files", []string{recordKey + "id", mergeOnRead, landParquet, smallFiles}},
	}
	for _, kind := range kinds {
		for _, size := range []int{rows / 4, rows} {
			b.Run(fmt.Sprint(kind.name, "/", size), func(b *testing.B) {
				fmt.Printf("%s, %d rows: %s\n", kind.name, size, measureDeletes(b, size, kind.settings))
			})
		}
	}
}

func measureDeletes(b *testing.B, rows int, settings []string) string {
	j := realBus(b)
	var bytesRead atomic.Int64
	j.fakeS3().set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/a/b/") {
			w = countingWriter{w, &bytesRead}
		}
		pass(w)
	})
	up := j.start("up", "--memory=1GiB", j.config(append([]string{
		"hoodie.clustering.plan.strategy.sort.columns=id", "self-optimizing.enabled=false", "lakemill.ingest.keep=0",
	}, settings...)...))
	c := newCustomers(j, rows)
	shuffled := c.random.Perm(rows)
	c.upsert(rows, func(i int) int { return shuffled[i] })
	c.awaitCommit()
	j.runUnhurried("optimize", "a.b", "--full")
	stored := j.describe("a.b").Formats["parquet"]
	up.stop()

	// Each delete has a new process, so that the peak is its own. The command's dry run counts too.
	measure := func(where string, left int) (read int64, text string) {
		up := j.start("up", "--memory=1GiB")
		defer up.stop()
		j.flush("a.b")
		bytesRead.Store(0)
		began := time.Now()
		j.runUnhurried("delete", "a.b", "--where", where, "--yes")
		took := time.Since(began)
		read = bytesRead.Load()
		peak, _ := up.usage()
		require.Equal(b, left, j.describe("a.b").Rows)
		return read, fmt.Sprintf("%.2f s, peak %.0f MiB", took.Seconds(), peak)
	}
	read, oneKey := measure(fmt.Sprint("row.id == ", rows/2/100*100+1), rows-1)
	_, everyFile := measure("row.id % 100 == 0", rows-1-(rows+99)/100)
	return fmt.Sprintf("%d files of %.1f MB in all; one key reads %.2f%% of that, %s; each 100th row %s",
		stored.Files, float64(stored.Bytes)/1e6, 100*float64(read)/float64(stored.Bytes), oneKey, everyFile)
}

// runUnhurried is run with no time limit.
func (j *job) runUnhurried(args ...string) {
	said, err := j.command(args...).CombinedOutput()
	require.NoError(j.t, err, "%s", said)
}

// countingWriter adds up the bytes of a reply's body.
type countingWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}
