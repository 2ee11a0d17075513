package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

const placeholder = `"__debezium_unavailable_value"`

// connectTypes has Kafka Connect's schema for some types of a database.
var connectTypes = map[string]string{
	"int":       `"type":"int32"`,
	"text":      `"type":"string"`,
	"bool":      `"type":"boolean"`,
	"point":     `"type":"struct","fields":[{"field":"x","type":"double"}]`,
	"bytes":     `"type":"bytes"`,
	"int[]":     `"type":"array","items":{"type":"int32"}`,
	"text[]":    `"type":"array","items":{"type":"string"}`,
	"counts":    `"type":"map","keys":{"type":"string"},"values":{"type":"int32"}`,
	"date":      `"type":"int32","name":"io.debezium.time.Date"`,
	"isodate":   `"type":"string","name":"io.debezium.time.IsoDate"`,
	"timestamp": `"type":"int64","name":"io.debezium.time.Timestamp"`,
	"cents":     `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"6"}`,
	"mills":     `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"3","connect.decimal.precision":"9"}`,
}

// withSchema wraps a change event. The columns are as in "id int, name text".
func withSchema(columns, event string) string {
	var fields []string
	for column := range strings.SplitSeq(columns, ", ") {
		name, typ, _ := strings.Cut(column, " ")
		fields = append(fields, fmt.Sprintf(`{"field":%q,"optional":true,%s}`, name, connectTypes[typ]))
	}
	row := `"type":"struct","fields":[` + strings.Join(fields, ",") + `]`
	return `{"schema":{"type":"struct","fields":[{"field":"before",` + row + `},{"field":"after",` + row + `}]},"payload":` + event + `}`
}

func created(columns, row string) string { return withSchema(columns, change("c", "", row)) }

// sendWithOldKey sends the second half of a change of key.
func (j *job) sendWithOldKey(table, oldKey, event string) {
	header := nats.Header{"__debezium.oldkey": {oldKey}}
	_, err := j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: "lakemill.ingest." + table, Header: header, Data: []byte(event)})
	require.NoError(j.t, err)
}

func (j *job) noticesOf(table string) string {
	for _, each := range j.status().Tables {
		if each.Table == table {
			return strings.Join(each.Notices, "\n")
		}
	}
	require.Fail(j.t, "status does not show "+table)
	return ""
}

func TestDebeziumKeepsALargeValueWhenACommitSplitsAChangeOfKey(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		up := j.up(debezium, recordKey+"id", kind, "lakemill.commit.interval=1h")
		moved := func(id int) string { return change("c", "", fmt.Sprintf(`{"id":%d,"body":%s}`, id, placeholder)) }
		j.commit("a.b", change("c", "", `{"id":1,"body":"stored"}`), change("c", "", `{"id":2,"body":"stale"}`),
			change("c", "", `{"id":9}`))

		// The row is in no live file once the table is compacted.
		j.commit("a.b", change("d", `{"id":1}`, ""), "")
		j.run("optimize", "a.b", "--full")
		j.sendWithOldKey("a.b", `{"id":1}`, moved(10))
		// The last version of this row never reaches a file.
		j.commit("a.b", change("u", "", `{"id":2,"body":"fresh"}`), change("d", `{"id":2}`, ""), "")
		up.kill()
		j.start("up")
		j.sendWithOldKey("a.b", `{"id":2}`, moved(20))
		j.commit("a.b", change("c", "", `{"id":3,"body":"new"}`), change("d", `{"id":3}`, ""))
		// Some sinks send no headers.
		j.commit("a.b", moved(30))
		j.requireTable("a.b", `{"id":9}`, `{"id":10,"body":"stored"}`, `{"id":20,"body":"fresh"}`, `{"id":30,"body":"new"}`)

		j.commit("a.b", change("c", "", `{"id":4,"body":"zanzibar"}`), change("d", `{"id":4}`, ""))
		j.erase("a.b", `row.body == "zanzibar"`)
		require.Empty(t, j.traces("zanzibar"))
		j.run("verify", "a.b")
	})
}

func TestDebeziumColumnsFollowTheirTypes(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		const before, after = "id int, fee cents, at date, code text, tags int[]", "id text, fee mills, at timestamp, code int, tags text[]"
		up := j.up(debezium, recordKey+"id", kind, "lakemill.commit.interval=1h", "self-optimizing.enabled=false")
		j.commit("a.b", created(before, `{"id":1,"fee":"BOI=","at":1,"code":"7","tags":[1]}`),
			created(before, `{"id":2}`), created(before, `{"id":3}`))
		j.commit("a.b", withSchema(before, change("u", "", `{"id":2,"code":"x"}`)))
		// One message has events from both sides of the ALTER TABLE.
		j.commit("a.b", created(before, `{"id":4,"fee":"AQ=="}`)+withSchema(after, change("d", `{"id":"3"}`, "")),
			created(after, `{"id":"A-5","fee":"AQ==","at":1000,"code":8,"tags":["y"]}`))
		require.Equal(t, "id string, fee decimal(9,3), at timestamp, code long, tags list<string>, _rescued string", j.types("a.b"))
		require.Contains(t, j.noticesOf("a.b"), `"code" changed from string to long`)
		require.NotContains(t, j.noticesOf("a.b"), `"fee"`)

		up.kill()
		j.start("up")
		j.commit("a.b", withSchema(after, change("u", "", `{"id":"4","fee":"Ag=="}`)))
		j.requireTable("a.b", `{"id":"1","fee":"12.500","at":"1970-01-02T00:00:00","code":7,"tags":["1"]}`,
			`{"id":"2","_rescued":{"code":"x"}}`,
			`{"id":"4","fee":"0.002"}`, `{"id":"A-5","fee":"0.001","at":"1970-01-01T00:00:01","code":8,"tags":["y"]}`)
		require.Empty(t, j.rejectReasons("a.b"))
		j.run("verify", "a.b")
	})
}

func TestDebeziumWarnsOfWhatItCannotFollow(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(debezium, recordKey+"id", "table.a.parted.lakemill.partition-by=zone", "table.a.pinned.lakemill.column.n=long")

	j.commit("a.b", created("id int, name text, old int", `{"id":1,"name":"a","old":1}`))
	require.Empty(t, j.noticesOf("a.b"))
	j.commit("a.b", created("id int, name text, old int, rank int", `{"id":2}`), created("id int, name text, rank int", `{"id":3}`),
		created("id int, title text, rank int", `{"id":4}`))
	for _, words := range []string{`gained the column "rank"`, `lost the column "old"; it stays`, `"name" and gained "title"`} {
		require.Contains(t, j.noticesOf("a.b"), words)
	}

	j.commit("a.key", created("id text", `{"id":"007"}`))
	j.commit("a.key", created("id int", `{"id":8}`))
	j.requireTable("a.key", `{"id":"007"}`, `{"id":"8"}`)
	require.Contains(t, j.noticesOf("a.key"), `"id" stays string though the database has made it long, since it is in the key`)

	j.commit("a.parted", created("id int, zone int", `{"id":1,"zone":1}`))
	j.commit("a.parted", created("id int, zone text", `{"id":2,"zone":"north"}`))
	j.requireTable("a.parted", `{"id":1,"zone":1}`, `{"id":2,"_rescued":{"zone":"north"}}`)
	require.Contains(t, j.noticesOf("a.parted"), "since it partitions the table")
	j.commit("a.parted", created("id int, zone int", `{"id":2,"zone":2}`))
	require.Empty(t, j.noticesOf("a.parted"))

	j.commit("a.struct", created("id int, at int", `{"id":1,"at":1}`), created("id int, at point", `{"id":2,"at":{"x":1}}`))
	require.Contains(t, j.noticesOf("a.struct"), `"at" stays long though the database has made it a struct`)

	j.commit("a.exact", created("id int, on int, n bool, day timestamp", `{"id":1,"on":1,"n":false,"day":86400000}`),
		created("id int, on int, n bool, day timestamp", `{"id":2,"on":2,"day":1000}`))
	j.commit("a.exact", created("id int, on bool, n int, day date", `{"id":3}`))
	j.requireTable("a.exact", `{"id":1,"on":true,"n":0,"day":"1970-01-02"}`,
		`{"id":2,"_rescued":{"on":2,"day":"1970-01-01T00:00:01"}}`, `{"id":3}`)

	j.commit("a.rounded", created("id int, fee mills", `{"id":1,"fee":"AQ=="}`), created("id int, fee cents", `{"id":2,"fee":"AQ=="}`))
	j.requireTable("a.rounded", `{"id":1,"fee":"0.001"}`, `{"id":2,"fee":"0.010"}`)
	require.Contains(t, j.noticesOf("a.rounded"), "may have rounded")

	// A type that a user has chosen stays.
	j.commit("a.pinned", created("id int, n text, m text", `{"id":1,"n":"1","m":"1"}`))
	j.run("retype", "a.pinned", "m", "long")
	j.commit("a.pinned", created("id int, n text, m text", `{"id":2,"n":"2","m":"2"}`))
	j.requireTable("a.pinned", `{"id":1,"n":1,"m":1}`, `{"id":2,"n":2,"m":2}`)

	// The base64 of this decimal looks like a number.
	j.commit("a.bare", change("c", "", `{"id":1,"fee":"1234"}`))
	require.Contains(t, j.noticesOf("a.bare"), "schemas.enable=true")
	j.commit("a.bare", created("id int, fee cents", `{"id":2,"fee":"BOI="}`))
	j.requireTable("a.bare", `{"id":1,"_rescued":{"fee":"1234"}}`, `{"id":2,"fee":"12.50"}`)
	require.NotContains(t, j.noticesOf("a.bare"), "schemas.enable=true")
}

func TestChangeEventsThatLandAsTheyAreGetAWarning(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("table.a.log.lakemill.source.envelope=plain")
	for table, event := range map[string]string{"a.bare": change("c", "", `{"id":1}`), "a.wrapped": created("id int", `{"id":1}`)} {
		j.commit(table, event)
		require.Contains(t, j.noticesOf(table), "look like Debezium's")
	}
	j.commit("a.log", change("c", "", `{"id":1}`))
	require.Empty(t, j.noticesOf("a.log"))
}

func TestADatabasesKeyIsUniqueInTheWholeTable(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		up := j.up(debezium, recordKey+"id", kind, "hoodie.datasource.write.partitionpath.field=state")
		j.commit("a.b", change("c", "", `{"id":1,"state":"new"}`), change("c", "", `{"id":2,"state":"new"}`))
		up.kill()
		j.start("up")
		// Debezium fills the NOT NULL columns of a delete.
		j.commit("a.b", change("d", `{"id":1,"state":""}`, ""), change("u", "", `{"id":2,"state":"paid"}`))
		j.requireTable("a.b", `{"id":2,"state":"paid"}`)
		require.NotContains(t, j.noticesOf("a.b"), "partition")
	})
}

// Plain events leave a table as an earlier release left one of Debezium's: with rows, and no record of the database.
func TestDebeziumGoesOnInATableThatHasRows(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey+"id", "table.a.parted.hoodie.datasource.write.partitionpath.field=state")
	j.commit("a.parted", `{"id":1,"state":"new"}`)
	j.commit("a.b", `{"id":1,"day":"2026-03-04Z","stock":{"ab":1},"chosen":"5"}`)
	j.run("retype", "a.b", "chosen", "long")
	j.run("config", "set", debezium)

	j.commit("a.b", created("id int, day isodate, stock counts, chosen text", `{"id":2,"day":"2026-03-05Z","stock":{"cd":2},"chosen":"6"}`))
	require.Equal(t, "id long, day date, stock map<string,long>, chosen long, _rescued string", j.types("a.b"))
	j.requireTable("a.b", `{"id":1,"day":"2026-03-04","stock":{"ab":1},"chosen":5}`,
		`{"id":2,"day":"2026-03-05","stock":{"cd":2},"chosen":6}`)

	j.commit("a.parted", change("c", "", `{"id":1,"state":"paid"}`))
	j.requireTable("a.parted", `{"id":1,"state":"new"}`, `{"id":1,"state":"paid"}`)
	require.Contains(t, j.noticesOf("a.parted"), "unique only within a partition")
}

func TestDebeziumsRoutedTablesFollowTheirTypes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(debezium, "table.db.*."+recordKey+"id", "table.db.*."+ordering+"source.lsn", `table.a.hub.lakemill.route-by="db.orders"`,
		"table.a.hub.lakemill.source.placeholder=N/A")
	unordered := strings.Replace(change("r", "", `{"id":2,"code":2}`), `"lsn":1`, `"lsn":null`, 1)
	j.commit("a.hub", created("id int, code int, body text", `{"id":1,"code":1,"body":"long"}`),
		withSchema("id int, code int, body text", unordered))
	j.flush("db.orders")
	j.commit("a.hub", withSchema("id int, code text, body text", change("u", "", `{"id":1,"code":"A","body":"N/A"}`)))
	j.flush("db.orders")
	j.requireTable("db.orders", `{"id":1,"code":"A","body":"long","source":{"lsn":1}}`, `{"id":2,"code":"2"}`)
}

func TestDebeziumFollowsAChangeOfTypeAgainAfterARewind(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(debezium, recordKey+"id", "self-optimizing.enabled=false")
	j.commit("a.b", created("id int, code int", `{"id":1,"code":7}`))
	before := j.describe("a.b").SnapshotID
	j.commit("a.b", created("id text, code text", `{"id":"A","code":"x"}`))
	j.run("rewind", "a.b", "--to", before, "--yes", "--force")
	j.flush("a.b")
	j.requireTable("a.b", `{"id":"1","code":"7"}`, `{"id":"A","code":"x"}`)
}
