//go:build !race

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// peakMiB is the most memory that a running process has had.
func (p *process) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	require.NoError(p.t, err)
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(after, &kibibytes)
	require.NoError(p.t, err)
	return kibibytes >> 10
}

// sendLarge sends a body as one message, with gzip if the bus would not take it as it is.
func (j *job) sendLarge(table, body string) {
	m := nats.NewMsg("lakemill.ingest." + table)
	m.Data = []byte(body)
	if int64(len(body)) > j.conn.MaxPayload() {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(m.Data)
		require.NoError(j.t, err)
		require.NoError(j.t, w.Close())
		m.Data = packed.Bytes()
		m.Header.Set(events.EncodingHeader, "gzip")
	}
	_, err := j.js.PublishMsg(j.ctx(), m)
	require.NoError(j.t, err)
}

// The race detector multiplies a process's memory, so `make test-interop` runs this test too.
func TestPeakMemoryHoldsWhateverTheMessages(t *testing.T) {
	t.Parallel()
	j := configuredJob(t, "", "max_payload: 8MB")
	up := j.start("up", "--memory=256MiB")

	var keys []string
	for i := range 1900 {
		keys = append(keys, fmt.Sprintf(`"k%d":1`, i))
	}
	noise := make([]byte, 6_000_000)
	_, _ = rand.Read(noise)
	longString := `{"s":"` + base64.StdEncoding.EncodeToString(noise) + `"}`
	const ordinary = `{"id":1,"at":"2026-01-01T00:00:00Z","name":"the name of a thing","price":12.5,"tags":["a","b"],"user":{"id":7}}`

	// All tables get their messages at once.
	tables := []struct {
		name          string
		bodies        []string
		rows, rejects int
	}{
		{"a.lines", []string{strings.Repeat("x\n", 3_900_000)}, 0, 1},
		{"a.list", []string{`{"a":[` + strings.Repeat("1,", 30_000_000) + "1]}"}, 0, 1},
		{"a.sparse", []string{`{"l":[{` + strings.Join(keys, ",") + "}" + strings.Repeat(`,{"k0":1}`, 800_000) + "]}"}, 0, 1},
		{"a.strings", slices.Repeat([]string{longString}, 8), 8, 0},
		{"a.ordinary", []string{"[" + strings.Repeat(ordinary+",", 549_999) + ordinary + "]"}, 550_000, 0},
	}
	for _, table := range tables {
		for _, body := range table.bodies {
			j.sendLarge(table.name, body)
		}
	}
	for _, table := range tables {
		j.flush(table.name)
		require.Equal(t, table.rows, j.describe(table.name).Rows, table.name)
		require.Len(t, ask[reject](j, "rejects", "list", table.name), table.rejects, table.name)
	}
	require.Less(t, up.peakMiB(), 400)
}

func TestPeakMemoryHoldsWhenSmallUpdatesLeaveOutLargeValues(t *testing.T) {
	t.Parallel()
	const rows = 300
	j := configuredJob(t, "", "max_payload: 8MB")
	up := j.start("up", "--memory=256MiB", j.config(debezium, recordKey+"id", "hoodie.table.type=MERGE_ON_READ",
		"lakemill.commit.interval=1h", "self-optimizing.enabled=false"))
	large := strings.Repeat("x", 1<<20)
	var updates []string
	for id := range rows {
		j.send("a.b", change("c", "", fmt.Sprintf(`{"id":%d,"n":0,"body":"%[1]d%s"}`, id, large)))
		updates = append(updates, change("u", "", fmt.Sprintf(`{"id":%d,"n":1,"body":"__debezium_unavailable_value"}`, id)))
	}
	j.flush("a.b")

	j.commit("a.b", updates...)
	updated := read[struct {
		ID, N int
		Body  string
	}](j, "scan", "a.b")
	require.Len(t, updated, rows)
	for _, row := range updated {
		require.Equal(t, 1, row.N)
		require.True(t, row.Body == fmt.Sprint(row.ID, large), "the body of row %d", row.ID)
	}

	j.send("a.b", strings.Join(updates, "\n"))
	j.fails(1, []string{"flush", "a.b"}, "64 MiB of values as unchanged")
	require.Contains(t, j.awaitState("a.b", "failed").Hint, "raise --memory")
	require.Less(t, up.peakMiB(), 400)
}

func TestPeakMemoryHoldsForABacklogOfMoreHoursThanACommitMayHave(t *testing.T) {
	t.Parallel()
	// With so many columns, a commit may have about 520 partitions.
	const columns, messages, perMessage = 1000, 4, 150
	j := newJob(t)
	up := j.start("up", "--memory=256MiB", j.config("lakemill.partition-by=hour(at)", "lakemill.commit.interval=1h",
		"self-optimizing.enabled=false", "lakemill.write.format=avro"))
	var wide strings.Builder
	for i := range columns {
		fmt.Fprintf(&wide, `,"k%d":1`, i)
	}
	j.commit("a.b", `{"id":0,"at":"2020-01-01T00:00:00Z"`+wide.String()+"}")
	for message := range messages {
		var lines []string
		for id := 1 + message*perMessage; id <= (message+1)*perMessage; id++ {
			at := time.Date(2020, 1, 1, id, 0, 0, 0, time.UTC)
			lines = append(lines, fmt.Sprintf(`{"id":%d,"at":%q}`, id, at.Format(time.RFC3339)))
		}
		j.send("a.b", strings.Join(lines, "\n"))
	}
	j.flush("a.b")
	j.requireIDs("a.b", 1+messages*perMessage)
	require.Len(t, announced[events.Commit](j, events.KindCommit, "a.b"), 3)
	require.Less(t, up.peakMiB(), 400)
}
