package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// changedAt is a change event with its schema, whose LSN and time in the database are both place.
func changedAt(place int, columns, op, before, after string) string {
	source := fmt.Sprintf(`"lsn":%d,"ts_ms":%[1]d`, place)
	return withSchema(columns, strings.Replace(change(op, before, after), `"lsn":1`, source, 1))
}

func TestEventsFromBeforeAnAlterTableDoNotUndoIt(t *testing.T) {
	t.Parallel()
	const before, after = "id date, at date, doc bytes, old int", "id timestamp, at timestamp, doc text"
	j := newJob(t)
	up := j.up(debezium, recordKey+"id", ordering+"source.lsn", "self-optimizing.enabled=false")
	j.commit("a.b", changedAt(1, before, "c", "", `{"id":1,"at":1}`))
	j.commit("a.b", changedAt(3, after, "c", "", `{"id":1000,"at":1000,"doc":"text"}`))
	types := j.types("a.b")
	notices := j.noticesOf("a.b")

	up.kill()
	j.start("up")
	j.commit("a.b", changedAt(1, before, "c", "", `{"id":1,"at":1}`), changedAt(2, before, "c", "", `{"id":2,"at":2}`))
	require.Equal(t, types, j.types("a.b"))
	require.Equal(t, notices, j.noticesOf("a.b"))
	j.requireTable("a.b",
		`{"id":"1970-01-02T00:00:00","at":"1970-01-02T00:00:00","source":{"lsn":1}}`,
		`{"id":"1970-01-03T00:00:00","at":"1970-01-03T00:00:00","source":{"lsn":2}}`,
		`{"id":"1970-01-01T00:00:01","at":"1970-01-01T00:00:01","doc":"text","source":{"lsn":3}}`)

	// A later ALTER TABLE may well go back to an earlier type.
	j.commit("a.b", changedAt(4, "id timestamp, at timestamp, doc bytes", "c", "", `{"id":2000}`))
	require.Contains(t, j.types("a.b"), "doc binary")
}

func TestADeleteKeepsLateEventsOutAfterAChangeOfType(t *testing.T) {
	eachKeyedKind(t, func(t *testing.T, j *job, kind string) {
		j.up(debezium, recordKey+"id", kind, "table.a.key."+ordering+"source.lsn", "table.a.own."+ordering+"at")
		j.commit("a.key", changedAt(1, "id int", "c", "", `{"id":1}`), changedAt(5, "id int", "d", `{"id":1}`, ""))
		j.commit("a.key", changedAt(6, "id text", "c", "", `{"id":"A"}`))
		j.commit("a.key", changedAt(2, "id int", "u", "", `{"id":1}`))
		j.requireTable("a.key", `{"id":"A","source":{"lsn":6}}`)

		const before, after = "id int, at date", "id int, at timestamp"
		j.commit("a.own", created(before, `{"id":1,"at":5}`), withSchema(before, change("d", `{"id":1}`, "")))
		j.commit("a.own", created(after, `{"id":2,"at":0}`), created(after, `{"id":1,"at":1000}`))
		j.requireTable("a.own", `{"id":2,"at":"1970-01-01T00:00:00"}`)
	})
}

func TestEraseFindsTheRowOfALastDelete(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(debezium, recordKey+"id", "self-optimizing.enabled=false")
	const before, after = "id date, code int, name text, tags text[]", "id timestamp, code text, name text, tags text[]"
	conditions := map[string]string{"zanzibar": `row.code == "1"`, "timbuktu": `"two" in row.tags`, "samarkand": `row.code == "3"`}
	passThrough := func(day int, fields string) {
		key := fmt.Sprintf(`{"id":%d`, day)
		j.commit("a.b", created(before, key+","+fields+"}")+withSchema(before, change("d", key+"}", "")))
	}
	passThrough(1, `"code":1,"name":"zanzibar"`)
	// Only the history has the version of this row that matches, and only the key tells that the other is the same person's.
	j.commit("a.b", created(before, `{"id":3,"code":3}`))
	passThrough(3, `"code":4,"name":"samarkand"`)
	passThrough(2, `"name":"timbuktu","tags":["two"]`)
	j.commit("a.b", created(after, `{"id":0,"code":"A"}`))

	for _, name := range []string{"zanzibar", "samarkand", "timbuktu"} {
		require.Contains(t, strings.Join(j.traces(name), " "), "-row.avro")
		j.erase("a.b", conditions[name])
		require.NotContains(t, strings.Join(j.traces(name), " "), "-row.avro", name)
	}
	j.run("verify", "a.b")
}
