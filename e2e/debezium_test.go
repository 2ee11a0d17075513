package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

const debezium = "lakemill.source.format=debezium"

// unavailable is what _rescued has for an unchanged value that the table never had.
const unavailable = `{"_unavailable":"an update left this value out as unchanged, and the table had no earlier one"}`

func change(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"lsn":1},"op":%q,"ts_ms":1}`, cmp.Or(before, "null"), cmp.Or(after, "null"), op)
}

func TestDebeziumChanges(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		const same = `"__debezium_unavailable_value"`
		j.up(debezium, recordKey+"id", kind, "self-optimizing.enabled=false")
		j.commit("a.b", change("r", "", `{"id":1,"body":"one","tags":["x"]}`), change("c", "", `{"id":2,"body":"two"}`), change("c", "", `{"id":3,"body":"three"}`))
		j.commit("a.b",
			// Twice from the table, from the batch, and from nowhere.
			change("u", "", `{"id":1,"n":1,"body":`+same+`,"tags":[`+same+`]}`), change("u", "", `{"id":1,"n":2,"body":`+same+`,"tags":["y"]}`),
			change("c", "", `{"id":4,"body":"four"}`), change("u", "", `{"id":4,"n":1,"body":`+same+`}`),
			change("u", "", `{"id":5,"body":`+same+`}`),
			// A key changes in one event, and in two.
			change("u", `{"id":2}`, `{"id":20,"body":`+same+`}`), change("d", `{"id":3,"body":null}`, ""), "", "null", `{"schema":null,"payload":null}`)
		j.commit("a.other", change("c", "", `{"id":3,"body":"three"}`))
		j.send("a.other", change("d", `{"id":3}`, ""))
		_, err := j.js.PublishMsg(j.ctx(), &nats.Msg{
			Subject: "lakemill.ingest.a.other", Header: nats.Header{"__debezium.oldkey": {`{"id":3}`}}, Data: []byte(change("c", "", `{"id":30,"body":`+same+`}`)),
		})
		require.NoError(t, err)
		j.flush("a.other")
		j.requireTable("a.other", `{"id":30,"body":"three"}`)
		j.requireTable("a.b", `{"id":1,"n":2,"body":"one","tags":["y"]}`, `{"id":20,"body":"two"}`, `{"id":4,"n":1,"body":"four"}`, `{"id":5,"_rescued":{"body":`+unavailable+`}}`)
		require.Empty(t, j.rejectReasons("a.b"))

		j.commit("a.b", change("c", "", `{"id":6}`), change("t", "", ""), change("c", "", `{"id":7}`),
			`{"id":8}`, change("m", "", ""), change("d", "", ""), change("c", "", ""), change("c", "", `{"n":1}`))
		j.requireTable("a.b", `{"id":7}`)
		require.Len(t, j.rejectReasons("a.b"), 5)
		var changes []string
		for _, row := range read[object](j, "scan", "a.b", "--added", j.describe("a.b").SnapshotID) {
			changes = append(changes, fmt.Sprint(row["id"], " ", row["_hoodie_is_deleted"] == true))
		}
		require.ElementsMatch(t, []string{"1 true", "20 true", "4 true", "5 true", "7 false"}, changes)
		j.commit("a.b", change("c", "", `{"id":1}`), change("u", `{"id":7,"n":null}`, `{"id":7,"n":3}`))
		j.requireTable("a.b", `{"id":1}`, `{"id":7,"n":3}`)
		require.Equal(t, 2, j.describe("a.b").Rows)
		j.requireChangesGive("a.b")
	})
}

func TestDebeziumOrdering(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(debezium, recordKey+"id", "table.a.row."+ordering+"rev", "table.a.log."+ordering+"source.lsn")
	// PostgreSQL fills the columns of a delete that are not its key with zeros.
	j.commit("a.row", change("c", "", `{"id":1,"rev":5}`))
	j.commit("a.row", change("d", `{"id":1,"rev":0}`, ""), change("u", "", `{"id":1,"rev":4}`))
	j.requireTable("a.row")
	at := func(lsn, event string) string { return strings.Replace(event, `"lsn":1`, `"lsn":`+lsn, 1) }
	j.commit("a.log", at("5", change("c", "", `{"id":1}`)), at("4", change("d", `{"id":1}`, "")), at("7", change("d", `{"id":2}`, "")), at("6", change("c", "", `{"id":2}`)))
	j.requireTable("a.log", `{"id":1,"source":{"lsn":5}}`)
}

func TestADatabaseByOneRouteWithItsTypes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: "DebeziumStream", Subjects: []string{"db.>"}})
	require.NoError(t, err)
	j.up(debezium, "lakemill.source.stream=DebeziumStream", "lakemill.source.route=db.{schema}.{table} -> {schema}.{table}", "table.shop.orders."+recordKey+"id")
	var fields, values []string
	want, types := object{}, map[string]string{}
	for _, c := range []struct{ name, schema, value, typ, read string }{
		{"id", `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"0"}`, `"Bw=="`, "decimal(38,0)", "7"},
		{"total", `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}`, `"+y4="`, "decimal(9,2)", `"-12.34"`},
		{"any", `"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":3,"value":"BQ=="}`, "string", `"0.005"`},
		{"day", `"type":"int32","name":"io.debezium.time.Date"`, "-1", "date", `"1969-12-31"`},
		{"clock", `"type":"int64","name":"io.debezium.time.MicroTime"`, "3600000001", "time", `"01:00:00.000001"`},
		{"milli", `"type":"int64","name":"io.debezium.time.Timestamp"`, "-1", "timestamp", `"1969-12-31T23:59:59.999"`},
		{"micro", `"type":"int64","name":"io.debezium.time.MicroTimestamp"`, "1772359200000001", "timestamp", `"2026-03-01T10:00:00.000001"`},
		{"zoned", `"type":"string","name":"io.debezium.time.ZonedTimestamp"`, `"2026-03-01T11:00:00+01:00"`, "timestamptz", `"2026-03-01T10:00:00Z"`},
		{"days", `"type":"array","items":{"type":"int32","name":"io.debezium.time.Date"}`, "[0,null]", "list<date>", `["1970-01-01",null]`},
		{"text", `"type":"string"`, `"2026-03-01"`, "string", `"2026-03-01"`},
		{"ratio", `"type":"double"`, "1", "double", "1"},
		{"raw", `"type":"bytes"`, `"AAE="`, "binary", `"AAE="`},
	} {
		fields, values = append(fields, fmt.Sprintf(`{"field":%q,%s}`, c.name, c.schema)), append(values, fmt.Sprintf(`%q:%s`, c.name, c.value))
		want[c.name], types[c.name] = objects(t, `{"v":`+c.read+`}`)[0]["v"], c.typ
	}
	wrapped := func(event string) string {
		row := `"type":"struct","fields":[` + strings.Join(fields, ",") + `]`
		return `{"schema":{"type":"struct","fields":[{"field":"before",` + row + `},{"field":"after",` + row + `}]},"payload":` + event + `}`
	}
	j.sendTo("db.shop.orders", wrapped(change("r", "", "{"+strings.Join(values, ",")+"}")), wrapped(change("c", "", `{"id":"CA=="}`)), wrapped(change("d", `{"id":"CA=="}`, "")))
	j.flush("shop.orders")
	requireRows(t, []object{want}, read[object](j, "scan", "shop.orders"), false)
	for _, column := range j.describe("shop.orders").Columns {
		require.Equal(t, types[column.Name], column.Type, column.Name)
	}

	// A table whose key is not set waits, and loses nothing.
	j.sendTo("db.shop.Users", change("c", "", `{"name":"a"}`))
	j.fails(1, []string{"flush", "shop.users"}, "table.shop.users.hoodie.datasource.write.recordkey.field")
	j.run("config", "set", "table.shop.users."+recordKey+"name")
	j.flush("shop.users")
	j.requireTable("shop.users", `{"name":"a"}`)
}
