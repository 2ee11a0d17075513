package e2e

// Erasures from tables with other formats, transforms and keys than the plain ones.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (e erasure) unreached() string { return strings.Join(e.Unreached, "\n") }

func TestEraseReadsEachKindOfMessage(t *testing.T) {
	t.Parallel()
	const (
		proto = `syntax = "proto3"; message User { string email = 1; int32 rev = 2; }`
		avsc  = `{"type":"record","name":"User","fields":[{"name":"email","type":"string"},{"name":"rev","type":"int"}]}`
		own   = "table.a.b.lakemill."
		sane  = own + "transform.require.sane=event.rev < 100"
	)
	asProtobuf := protobufOf(t, proto)
	asJSON := func(user string, rev int) string {
		const text = `{"who":{"id":%q,"realm":1},"rev":%d,"tags":["x",%[1]q],"seen":{"by":%[1]q},"at":"2026-01-%02[3]dT00:00:00Z"}`
		return fmt.Sprintf(text, user, rev, len(user))
	}
	for name, kind := range map[string]struct {
		settings []string
		event    func(user string, rev int) string
		where    string
	}{
		"Protobuf": {
			[]string{sane, own + "source.format=protobuf", own + "source.schema=user.proto", own + "source.message=User"},
			func(user string, rev int) string {
				return asProtobuf(fmt.Sprintf(`email: "%s@a.io" rev: %d`, user, rev))
			}, personsEmail,
		},
		"Avro": {
			[]string{sane, own + "source.format=avro", own + "source.schema=user.avsc"},
			func(user string, rev int) string { return avroOf(t, avsc, object{"email": user + "@a.io", "rev": rev}) }, personsEmail,
		},
		"Debezium": {
			[]string{sane, debezium, recordKey + "user"},
			func(user string, rev int) string { return change("c", "", eventOf(user, rev, "")) }, personsEmail,
		},
		"unnested": {
			[]string{sane, own + "transform.unnest=items", own + "transform.set.email=parent.email"},
			func(user string, rev int) string { return eventOf(user, 0, fmt.Sprintf(`,"items":[{"rev":%d}]`, rev)) }, personsEmail,
		},
		"hashed key": {
			[]string{sane, own + "transform.hash=email", recordKey + "email"},
			func(user string, rev int) string { return eventOf(user, rev, "") }, fmt.Sprintf("row.email == %q", hashOf("zzelda@a.io")),
		},
		"nested, composite key": {[]string{sane, mergeOnRead, recordKey + "who.realm,who.id"}, asJSON, `"zzelda" in row.tags`},
		"map":                   {[]string{sane, own + "column.seen=map<string,string>"}, asJSON, `row.seen["by"] == "zzelda"`},
		"timestamp":             {[]string{sane, own + "partition-by=day(at)"}, asJSON, `row.at > timestamp("2026-01-05T00:00:00Z")`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
			j.file("user.proto", proto)
			j.file("user.avsc", avsc)
			j.up(kind.settings...)
			j.commit("a.b", kind.event("ana", 1), kind.event(person, 1), kind.event("bo", 100), kind.event(person, 100))
			before := j.history("a.b")
			requireTraceIn(t, j.traces(person), "b/data/", "_lakemill/rejects", "bus/")

			report := j.erase("a.b", kind.where)
			require.Equal(t, []int{1, 1, 2}, []int{report.Rows, report.Rejects, report.Messages})
			require.Empty(t, j.traces(person))
			require.Len(t, j.rejectReasons("a.b"), 1)
			j.requireHistory("a.b", before)
		})
	}
}

func TestEraseSaysThatAColumnIsHashed(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	j.up("table.a.b.lakemill.transform.hash=Email")
	j.commit("a.b", eventOf(person, 1, ""))

	require.Contains(t, j.erase("a.b", personsEmail).unreached(), "email is hashed")
	require.Empty(t, j.erase("a.b", `row.user == "zzelda"`).Unreached)
}

// A masked table keeps no body that it cannot read, so a replay needs the message.
func TestEraseKeepsTheMessagesThatOtherPeoplesRejectsStandFor(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.transform.drop=card", "lakemill.transform.unnest=items")
	hers := `{"items":[` + eventOf(person, 1, "") + `]}`
	j.commit("a.b", hers, `{"batch":[{"id":0}]}`, hers, `{"batch":[{"id":1}]}`)

	noMatch := j.erase("a.b", `row.email == "nobody"`)
	report := j.erase("a.b", personsEmail)
	require.Empty(t, j.traces(person))
	j.run("config", "set", "lakemill.transform.unnest=batch")
	j.run("rejects", "replay", "a.b")
	j.requireIDs("a.b", 2)
	require.Contains(t, report.unreached(), "that a replay of its rejects needs (2)")
	require.Contains(t, noMatch.unreached(), "messages of a.b that cannot be parsed or judged (2)")
}

// The table has never had the rows that these changes replace.
func TestEraseLooksAtTheOldRowOfAChange(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(debezium, recordKey+"id", "lakemill.transform.require.sane=event.id < 100")
	j.commit("a.b",
		change("d", `{"id":1,"email":"zzelda@a.io"}`, ""), change("c", "", `{"id":1,"email":"ana@a.io"}`),
		change("u", `{"id":2,"email":"zzelda@a.io"}`, `{"id":2,"email":"bo@a.io"}`))

	report := j.erase("a.b", personsEmail)
	require.Empty(t, j.traces(person))
	require.Equal(t, 2, report.Messages)
	require.Equal(t, 2, j.describe("a.b").Rows)

	j.commit("a.b", change("u", `{"id":100,"email":"zzelda@a.io"}`, `{"id":100,"email":"cy@a.io"}`))
	require.Contains(t, j.erase("a.b", personsEmail).unreached(), "rejects that also hold other events (1)")
	require.Len(t, j.rejectReasons("a.b"), 1)
}

func TestEraseNamesTheSubjectsInCheckpoints(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.shards=2", optimistic)
	j.send("a.b.1", eventOf("ana", 1, ""))
	j.flush("a.b")
	require.Empty(t, j.erase("a.b", `row.user == "ana"`).Unreached)

	j.send("a.b."+person, eventOf(person, 1, ""))
	j.flush("a.b")
	report := j.erase("a.b", personsEmail)
	requireTraceIn(t, j.traces(person), "metadata.json")
	require.Contains(t, report.unreached(), "the last tokens of the subjects of a.b")
}
