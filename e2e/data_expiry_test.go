package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// keep90Days leaves the level at its default.
var keep90Days = []string{"data-expire.enabled=true", "data-expire.field=ts", "data-expire.retention-time=90d"}

// onlyWhenAsked leaves expiry to `lakemill optimize`.
const onlyWhenAsked = "hoodie.table.services.enabled=false"

func daysAgo(days int) time.Time { return time.Now().UTC().AddDate(0, 0, -days) }

func aged(id, days int, part string) string {
	return fmt.Sprintf(`{"id":%d,"rev":1,"part":%q,"ts":%q}`, id, part, daysAgo(days).Format(time.RFC3339))
}

func TestEachLevelOfExpiryTakesItsRowsAndSparesNulls(t *testing.T) {
	t.Parallel()
	for level, left := range map[string]string{"partition": "2 3 4 6", "file": "3 4 6", "row": "4 6"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.up(append([]string{"data-expire.level=" + level, "lakemill.partition-by=part", onlyWhenAsked}, keep90Days...)...)
			j.commit("a.b", aged(1, 100, "old"), aged(2, 100, "mixed"), aged(5, 91, "with null"), `{"id":6,"part":"with null"}`)
			j.commit("a.b", aged(3, 100, "mixed"), aged(4, 89, "mixed"))

			require.Contains(t, j.run("optimize", "a.b", "--dry-run"), "expired: the whole file")
			j.requireOnly("1 2 3 4 5 6")
			require.Contains(t, j.run("optimize", "a.b"), "rows expired")
			j.requireOnly(left)
			j.requireChangesGive("a.b")
		})
	}
}

func TestDroppingAPartitionTouchesNoDataFile(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"plain", "copy-on-write", "position deletes"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			requests := newMeter(j.fakeS3())
			j.up(append([]string{"lakemill.partition-by=day(ts)"}, kindsOfTable[kind]...)...)
			j.commit("a.b", aged(1, 100, ""), aged(2, 95, ""), aged(3, 1, ""), `{"id":4,"rev":1}`)

			requests.take()
			j.run(append([]string{"config", "set"}, keep90Days...)...)
			eventually(t, "the old partitions to go", func() bool { return j.describe("a.b").Rows == 2 })
			made := requests.take()
			require.True(t, slices.ContainsFunc(made, func(r storeRequest) bool { return r.is("PUT .metadata.json") }))
			for _, request := range made {
				require.NotContains(t, request.key, "/data/", request.method)
			}
			require.EqualValues(t, 2, j.lastWithCause(events.CauseExpire).RemovedRows)
			require.Equal(t, 2, j.describe("a.b").Partitions)
			j.commit("a.b", aged(1, 2, ""))
			j.requireOnly("1 3 4")
		})
	}
}

func TestRowsExpireByTheClockOnlyUnderCurrentTime(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("data-expire.enabled=true", "data-expire.field=ts", "data-expire.retention-time=3s", "data-expire.level=row",
		"table.a.b.data-expire.base-on-rule=CURRENT_TIME", mergeOnRead)
	for _, table := range []string{"a.written", "a.b"} {
		j.commit(table, fmt.Sprintf(`{"id":1,"ts":%d}`, time.Now().UnixMilli()), `{"id":2}`)
	}
	eventually(t, "a row of a table with no events to expire", func() bool { return j.describe("a.b").Rows == 1 })
	j.requireOnly("2")
	eventually(t, "the view to move", func() bool { return strings.Contains(j.run("describe", "a.b"), "a.b_ro: up to date") })

	j.run("optimize", "a.written")
	require.Equal(t, 2, j.describe("a.written").Rows)
	j.commit("a.written", `{"id":3}`)
	eventually(t, "a write to let the row expire", func() bool {
		return slices.Equal(idsIn(read[object](j, "scan", "a.written")), []string{"2", "3"})
	})
}

func TestStatusTellsWhyRowsDoNotExpire(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(append([]string{"data-expire.level=row"}, keep90Days...)...)
	j.commit("a.b", `{"id":1,"flag":true,"day":"31/01/2020"}`, `{"id":2,"day":"soon"}`)
	awaitUpkeep := func(words string) {
		eventually(t, "status to say "+words, func() bool {
			return slices.ContainsFunc(j.status().Tables, func(table tableStatus) bool { return strings.Contains(table.Upkeep, words) })
		})
	}
	awaitUpkeep("there is no column ts")
	j.fails(1, []string{"optimize", "a.b"}, "there is no column ts")
	j.fails(2, []string{"config", "set", "data-expire.field=flag"}, "a.b", "of type boolean")

	j.run("config", "set", "data-expire.field=day", "data-expire.datetime-string-pattern=dd/MM/yyyy")
	awaitUpkeep("not of the pattern dd/MM/yyyy")
	j.requireOnly("2")
	j.run("config", "set", "data-expire.enabled=false")
	eventually(t, "the failure to be withdrawn", func() bool { return j.status().Tables[0].Upkeep == "" })
}

// A release of format version 1 stored nothing of a file whose keys it all ignored.
func TestAnUpgradeExpiresNothingByAFileOfIgnoredKeys(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.newBucket().put("_lakemill/format.json", []byte(`{"formatVersion":1,"content":{}}`))
	j.start("table-writer")
	j.start("avro-optimizer")
	j.start("config-resolver", j.config(keep90Days...)).says("data-expire.enabled can change the rows, and is not in force")
	j.commit("a.b", aged(1, 100, ""))
	j.run("optimize", "a.b")
	j.requireOnly("1")

	j.run(append([]string{"config", "set"}, keep90Days...)...)
	j.run("optimize", "a.b")
	j.requireOnly("")
}

func TestAMirrorRefusesToLoseRows(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	bucket, err := j.js.CreateKeyValue(j.ctx(), jetstream.KeyValueConfig{Bucket: "users"})
	require.NoError(t, err)
	_, err = bucket.PutString(j.ctx(), "ana", `{"id":1}`)
	require.NoError(t, err)
	j.up("table.a.b.lakemill.source.kv=users")
	j.flush("a.b")
	j.fails(1, []string{"delete", "a.b", "--where", "row.id == 1", "--yes"}, "a.b is a mirror of the bucket users")
	j.fails(2, append([]string{"config", "set"}, keep90Days...), "the bucket users")
	j.requireOnly("1")
}
