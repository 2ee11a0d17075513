package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

type paddedRow struct {
	ID   int
	N    float64
	Text string
}

// Open batches get 32 MiB here, and the rows are twice that.
func TestManyTablesWithMoreRowsThanMemoryCommitOnceEach(t *testing.T) {
	t.Parallel()
	const tables, messages, perMessage = 20, 16, 100
	j := newJob(t)
	// The size up to which a batch is packed follows the number of cores.
	j.env = append(j.env, "GOMAXPROCS=2")
	up := j.start("up", "--memory=128MiB", j.config("lakemill.commit.interval=1h",
		"table.a.t1.lakemill.partition-by=group", "table.a.t2.lakemill.write.format=avro"))
	padding := strings.Repeat("padding ", 250)
	for message := range messages {
		var lines []string
		for id := message * perMessage; id < (message+1)*perMessage; id++ {
			lines = append(lines, fmt.Sprintf(`{"id":%d,"group":%d,"n":%[1]d,"text":%[3]q}`, id, id%3, padding))
		}
		for i := range tables {
			j.send(fmt.Sprint("a.t", i), strings.Join(lines, "\n"))
		}
	}

	const rows = messages * perMessage
	for i := range tables {
		table := fmt.Sprint("a.t", i)
		// The fraction widens a column of the rows that are packed.
		j.commit(table, fmt.Sprintf(`{"id":%d,"group":0,"n":0.5}`, rows))
		require.Len(t, announced[events.Commit](j, events.KindCommit, table), 1)
	}
	for _, table := range []string{"a.t0", "a.t1", "a.t2"} {
		j.requireIDs(table, rows+1)
		for _, row := range read[paddedRow](j, "scan", table) {
			if row.ID < rows {
				require.Equal(t, paddedRow{ID: row.ID, N: float64(row.ID), Text: padding}, row)
			}
		}
	}
	up.stop()
}

func TestStatusLoadsOnlyThoseOfManyTablesThatHaveMessagesWaiting(t *testing.T) {
	t.Parallel()
	const tables = 52
	j := newJob(t)
	m := newMeter(j.fakeS3())
	a := j.upWithAPI("lakemill.commit.interval=1h", "self-optimizing.enabled=false")
	for i := range tables {
		j.commit(fmt.Sprint("a.t", i), numbered(0, 2)...)
	}
	j.send("a.t0", numbered(2, 3)...)
	j.sendTo("lakemill.ingest.a.t1.token", numbered(2, 4)...)
	a.ok("DELETE "+tableRoute("a.t2"), "")

	m.take()
	report := j.status()
	loaded := 0
	for _, r := range m.take() {
		if r.is("HEAD .metadata.json") {
			loaded++
		}
	}
	require.Less(t, loaded, tables/2)

	require.Len(t, report.Tables, tables-1)
	waiting := map[string]int{"a.t0": 1, "a.t1": 2}
	for _, table := range report.Tables {
		require.NotEqual(t, "a.t2", table.Table)
		require.EqualValues(t, 2, table.Rows, table.Table)
		require.EqualValues(t, waiting[table.Table], *table.Lag, table.Table)
	}
}
