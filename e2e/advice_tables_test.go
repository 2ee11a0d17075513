package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// adviceCase brings one table into trouble, pastes the advice that it gets, and sees the table recover.
type adviceCase struct {
	table    string
	settings []string
	run      func(j *job, a api, table string)
}

func TestPastedAdviceMendsItsTable(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	settings := []string{"lakemill.commit.interval=20ms", optimistic}
	cases := adviceCases()
	for _, c := range cases {
		for _, setting := range c.settings {
			settings = append(settings, "table."+c.table+"."+setting)
		}
	}
	a := j.upWithAPI(settings...)
	for _, c := range cases {
		t.Run(c.table, func(t *testing.T) {
			t.Parallel()
			c.run(j.with(t), api{t: t, url: a.url}, c.table)
		})
	}
}

// mendFailed pastes the hint of a table that the events have failed, and expects so many rows after that.
func (j *job) mendFailed(table string, rows int, events ...string) {
	j.t.Helper()
	j.send(table, events...)
	j.pasteAdvice(j.awaitState(table, "failed").Hint)
	j.requireRecovered(table, rows)
}

func (j *job) requireRecovered(table string, rows int) {
	j.t.Helper()
	j.flush(table)
	require.Equal(j.t, rows, j.awaitState(table, "ok").Rows)
}

func (j *job) awaitNotice(table string) string {
	j.t.Helper()
	notices := j.awaitState(table, "ok").Notices
	require.Len(j.t, notices, 1)
	return notices[0]
}

func adviceCases() []adviceCase {
	oneEvent := func(event string) func(*job, api, string) {
		return func(j *job, _ api, table string) { j.mendFailed(table, 1, event) }
	}
	renamedID := func(j *job, a api, table string) {
		j.commit(table, `{"id":1}`)
		a.ok("POST "+tableRoute(table), a.alter(table, `"name":"id"`, `"name":"key"`))
		j.mendFailed(table, 2, `{"key":1}`, `{"key":2}`)
	}
	decimals := []string{"lakemill.partition-by=m, n", "lakemill.column.m=decimal(5,2)", "lakemill.column.n=decimal(5,2)"}
	expiring := []string{"data-expire.enabled=true", "data-expire.field=at", "data-expire.retention-time=1d", "data-expire.level=row"}
	return []adviceCase{
		{"partition.numbers", []string{"lakemill.partition-by=day(ts)"}, oneEvent(`{"ts":1700000000000}`)},
		{"partition.text", []string{"lakemill.partition-by=day(ts), id"}, oneEvent(`{"id":1,"ts":"noon"}`)},
		{"partition.list", []string{"hoodie.datasource.write.partitionpath.field=tags"}, oneEvent(`{"tags":["a"]}`)},
		{"partition.decimals", decimals, oneEvent(`{"m":1,"n":2}`)},
		{"key.renamed", []string{recordKey + "id"}, renamedID},
		{"dedupe.renamed", []string{"lakemill.dedupe-by=id"}, renamedID},
		{"key.missing", []string{debezium}, mendMissingKey},
		{"key.rejected", []string{debezium, `lakemill.route-by="key.rejected"`}, mendRejectedChange},
		{"pin.outdated", []string{"lakemill.column.n=int"}, mendOutdatedPin},
		{"pin.refused", nil, mendRefusedPin},
		{"rescued.often", nil, mendRescues},
		{"route.limit", []string{`lakemill.route-by="route." + event.to`, "lakemill.route-by.max-tables=1"}, mendRouteLimit},
		{"-paused.table", nil, mendPause},
		{"source.detached", nil, mendDetached},
		{"source.gap", nil, mendGap},
		{"debezium.raw", nil, keepRawChanges},
		{"hook.optimize", []string{"qbeastPreCommitHook.h=check", `qbeastPreCommitHook.h.expr=operation == "append"`}, mendVetoedTask},
		{"hook.slow", []string{"qbeast.preCommitHook.h=slow.hook", "lakemill.hook.h.timeout=300ms"}, mendSlowHook},
		{"expiry.seconds", expiring, mendSeconds},
		{"expiry.field", expiring, mendExpiryField},
		{"gc.off", []string{"gc.enabled=false"}, mendRefusedPurge},
		{"gc.erase", []string{"gc.enabled=false"}, mendRefusedErasure},
		{"expiry.pattern", expiring, mendExpiryPattern},
		{"writer.single", []string{"hoodie.write.concurrency.mode=single_writer"}, mendSingleWriter},
	}
}

func mendMissingKey(j *job, _ api, table string) {
	j.send(table, change("c", "", `{"id":1}`))
	j.pasteAdvice(strings.ReplaceAll(j.awaitState(table, "failed").Hint, "COLUMNS", "id"))
	j.requireRecovered(table, 1)
}

func mendRejectedChange(j *job, _ api, table string) {
	j.commit(table, change("c", "", `{"id":1}`))
	hint := j.awaitState(table, "rejecting").Hint
	j.pasteAdvice(strings.ReplaceAll(j.rejectReasons(table)[0], "COLUMNS", "id"))
	j.pasteAdvice(hint)
	j.requireRecovered(table, 1)
}

func mendOutdatedPin(j *job, a api, table string) {
	j.commit(table, `{"n":1}`)
	a.ok("POST "+tableRoute(table), a.alter(table, `"type":"int"`, `"type":"long"`))
	j.mendFailed(table, 2, `{"n":2}`)
}

func mendRefusedPin(j *job, _ api, table string) {
	j.commit(table, `{"n":1}`)
	pin := []string{"config", "set", "table." + table + ".lakemill.column.n=decimal(9,2)"}
	j.pasteAdvice(j.fails(2, pin).stderr)
	j.run(pin...)
	j.pasteAdvice(j.fails(1, []string{"retype", table, "n", "string"}).stderr)
	j.run("retype", table, "n", "string")
}

func mendRescues(j *job, _ api, table string) {
	j.commit(table, `{"it's":1}`, `{"it's":"x"}`)
	j.commit(table, `{"it's":"y"}`)
	j.pasteAdvice(j.awaitNotice(table))
	require.Empty(j.t, j.awaitState(table, "ok").Notices)
	require.NotContains(j.t, j.run("scan", table, "--columns", "_rescued", "--json"), "x")
}

func mendRouteLimit(j *job, _ api, table string) {
	j.commit(table, `{"to":"first"}`, `{"to":"second"}`)
	j.pasteAdvice(j.rejectReasons(table)[0])
	j.flush(table)
	j.requireRecovered("route.second", 1)
}

func mendPause(j *job, _ api, table string) {
	j.commit(table, `{"id":0}`)
	said := j.run("pause", "--", table)
	j.send(table, `{"id":1}`)
	hint := j.awaitState(table, "paused").Notices[0]
	require.True(j.t, strings.HasSuffix(said, hint+"\n"), "`pause` ends with the same command, and nothing after it: %s", said)
	j.pasteAdvice(hint)
	j.requireRecovered(table, 2)
}

// feedFromOwnStream has a table read a new stream of the user's, and commits one event from it.
func (j *job) feedFromOwnStream(table string, config jetstream.StreamConfig) {
	j.t.Helper()
	_, err := j.js.CreateStream(j.ctx(), config)
	require.NoError(j.t, err)
	j.run("config", "set", "table."+table+".lakemill.source.stream="+config.Name)
	j.sendTo(config.Subjects[0], `{"id":0}`)
	j.flush(table)
}

func mendDetached(j *job, _ api, table string) {
	j.feedFromOwnStream(table, jetstream.StreamConfig{Name: "LEFT", Subjects: []string{"left"}})
	j.run("config", "unset", "table."+table+".lakemill.source.stream")
	j.flush(table)
	j.sendTo("left", numbered(1, 3)...)
	j.pasteAdvice(j.awaitState(table, "detached").Hint)
	j.requireRecovered(table, 3)
}

func mendGap(j *job, _ api, table string) {
	j.feedFromOwnStream(table, jetstream.StreamConfig{Name: "SHORT", Subjects: []string{"short"}, MaxMsgs: 2})
	j.run("pause", table)
	j.sendTo("short", numbered(1, 6)...)
	j.run("resume", table)
	j.pasteAdvice(j.awaitState(table, "failed").Hint)
	j.requireRecovered(table, 3)
}

func keepRawChanges(j *job, _ api, table string) {
	j.commit(table, `{"before":null,"after":{"id":1},"source":{"connector":"postgresql"},"op":"c","ts_ms":1}`)
	j.pasteAdvice(j.awaitNotice(table))
	require.Empty(j.t, j.awaitState(table, "ok").Notices)
}

func mendVetoedTask(j *job, _ api, table string) {
	j.commit(table, `{"n":1}`)
	retype := []string{"retype", table, "n", "string"}
	j.pasteAdvice(j.fails(1, retype).stderr)
	j.run(retype...)
}

func mendRefusedPurge(j *job, _ api, table string) {
	j.commit(table, `{"n":1}`)
	purge := []string{"drop", table, "--purge", "--yes"}
	j.pasteAdvice(j.fails(1, purge).stderr)
	j.run(purge...)
}

func mendRefusedErasure(j *job, _ api, table string) {
	j.commit(table, numbered(0, 2)...)
	erase := []string{"erase", table, "--where", "row.id == 1", "--yes"}
	j.pasteAdvice(j.fails(1, erase).stderr)
	j.run(erase...)
	j.requireRecovered(table, 1)
}

func mendExpiryPattern(j *job, _ api, table string) {
	j.commit(table, `{"at":"31/01/2001"}`, `{"at":"31/01/2999"}`)
	expire := []string{"optimize", table}
	j.pasteAdvice(strings.ReplaceAll(j.fails(1, expire).stderr, "PATTERN", "dd/MM/yyyy"))
	j.run(expire...)
	j.requireRecovered(table, 1)
}

func mendSingleWriter(j *job, a api, table string) {
	j.commit(table, `{"n":1}`)
	route := "POST " + tableRoute(table)
	change := a.alter(table, `"name":"n"`, `"name":"m"`)
	refusal := parseLines[struct{ Error struct{ Message string } }](j.t, a.do(route, change).text)
	j.pasteAdvice(refusal[0].Error.Message)
	a.ok(route, change)
}

func mendSlowHook(j *job, _ api, table string) {
	_, err := j.js.Conn().Subscribe("lakemill.hook.slow.hook", func(m *nats.Msg) {
		time.AfterFunc(350*time.Millisecond, func() { _ = m.Respond([]byte("{}")) })
	})
	require.NoError(j.t, err)
	j.send(table, `{"n":1}`)
	j.pasteAdvice(j.awaitState(table, "retrying").Hint)
	require.Equal(j.t, 1, j.awaitState(table, "ok").Rows)
}

func mendSeconds(j *job, _ api, table string) {
	j.commit(table, `{"at":1700000000}`, fmt.Sprintf(`{"at":%d}`, time.Now().Unix()))
	expire := []string{"optimize", table}
	j.pasteAdvice(j.fails(1, expire).stderr)
	j.run(expire...)
	j.requireRecovered(table, 1)
}

func mendExpiryField(j *job, _ api, table string) {
	j.commit(table, `{"day":"2001-01-01"}`, `{"day":"2999-01-01"}`)
	expire := []string{"optimize", table}
	j.pasteAdvice(strings.ReplaceAll(j.fails(1, expire).stderr, "COLUMN", "day"))
	j.run(expire...)
	j.requireRecovered(table, 1)
}
