//go:build interop

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
)

// everyType has values at the edges of each type. They stay within the years that Python can hold.
var everyType = []struct {
	name   string
	values []string
}{
	{"boolean", []string{"t", "f"}},
	{"smallint", []string{"-32768", "32767"}},
	{"integer", []string{"-2147483648", "2147483647", "0"}},
	{"bigint", []string{"-9223372036854775808", "9223372036854775807", "9007199254740993"}},
	{"oid", []string{"4294967295"}},
	{"real", []string{"0.1", "3.4028235e38", "1e-45", "NaN", "-Infinity"}},
	{"double precision", []string{"0.30000000000000004", "1.7976931348623157e308", "-2.5e-10", "NaN", "Infinity"}},
	{"numeric(10,2)", []string{"99999999.99", "-0.01", "0", "NaN"}},
	{"numeric(38,0)", []string{strings.Repeat("9", 38), "-1"}},
	{"numeric(38,37)", []string{"-9." + strings.Repeat("9", 37), "1e-37"}},
	{"numeric(50,10)", []string{strings.Repeat("9", 40) + ".0000000001"}},
	{"numeric", []string{"1.500", "1e60", "-1e-60", "NaN", "Infinity"}},
	{"money", []string{"12.34"}},
	{"text", []string{"", "tab\t, line\n, return\r, slash\\, \b\f\v", `\N`, `\U`, `\X5`, "ünï 😀", "123", `{"a":1}`}},
	{"varchar(5)", []string{"abc"}},
	{"char(5)", []string{"ab"}},
	{"bytea", []string{`\x`, `\x00ff5c0a09`}},
	{"date", []string{"0001-01-01", "1969-12-31", "9999-12-31", "infinity", "-infinity"}},
	{"time", []string{"00:00", "23:59:59.999999", "12:30:00.5", "24:00"}},
	{"timetz", []string{"12:00+05:30"}},
	{"timestamp", []string{"0001-01-01 00:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999", "infinity"}},
	{"timestamptz", []string{"2024-03-31 02:30:00.123456+05:45", "1883-11-18 12:00 America/New_York", "-infinity"}},
	{"interval", []string{"0", "1 year 2 months -3 days 04:05:06.789", "-178000000 years"}},
	{"uuid", []string{"ffffffff-ffff-ffff-ffff-ffffffffffff", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}},
	{"json", []string{`{"a": 1,  "a": 1.0}`, "null", `"\t"`}},
	{"jsonb", []string{`{"b": [1, 1e30], "a": null}`, "null"}},
	{"mood", []string{"sad", "so so"}},
	{"price", []string{"1234.567"}},
	{"pair", []string{`(1,"a b")`, "(,)"}},
	{"inet", []string{"192.0.2.1", "2001:db8::/32"}},
	{"bit varying", []string{"0101"}},
	{"point", []string{"(1.5,-2)"}},
	{"tsvector", []string{"a:1 fat:2"}},
	{"integer[]", []string{"{}", "{1,NULL,3}", "{{1,2},{3,4}}"}},
	{"text[]", []string{`{"",NULL,"NULL","a,b","q\"q","s\\s","{}"," "}`, "{\"line\nbreak\"}"}},
	{"numeric(10,2)[]", []string{"{1.5,NULL}", "{1,NaN}"}},
	{"timestamptz[]", []string{`{"2024-01-01 00:00+01"}`, "{infinity}"}},
	{"bytea[]", []string{`{"\\x00ff"}`}},
	{"uuid[]", []string{"{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"}},
	{"mood[]", []string{`{sad,"so so"}`}},
	{"int4range", []string{"[1,5]", "empty", "(,)", "(,3)"}},
	{"numrange", []string{"(1.50,2.5]"}},
	{"daterange", []string{"[2024-01-01,2024-02-01)", "[2024-01-01,infinity)"}},
	{"tstzrange", []string{`["2024-01-01 00:00+01","2024-01-02 00:00:00.5+00"]`}},
	{"int4multirange", []string{"{[1,3),[5,7)}"}},
}

// largeText is SQL for so many bytes that do not compress, which PostgreSQL then stores outside the row.
func largeText(bytes int) string {
	return fmt.Sprintf("(select string_agg(md5(random()::text), '') from generate_series(1, %d))", bytes/32)
}

func createEveryType() string {
	columns := []string{"id integer primary key", "touched integer default 0", "large text", "spare text default 'x'"}
	for i, kind := range everyType {
		columns = append(columns, fmt.Sprintf("c%d %s", i, kind.name))
	}
	return "create type mood as enum ('sad', 'so so'); create domain price as numeric(12,3); create type pair as (n int, s text); " +
		"create table every_type (" + strings.Join(columns, ", ") + ")"
}

// insertEveryType makes ten rows, from an id on. Each column has each of its values in them, and then nulls.
func insertEveryType(firstID int) string {
	columns := []string{"id", "large"}
	for i := range everyType {
		columns = append(columns, fmt.Sprint("c", i))
	}
	var rows []string
	for n := range 10 {
		values := []string{fmt.Sprint(firstID + n), largeText(10_000)}
		for _, kind := range everyType {
			if n < len(kind.values) {
				values = append(values, "$v$"+kind.values[n]+"$v$")
			} else {
				values = append(values, "null")
			}
		}
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	return "insert into every_type (" + strings.Join(columns, ", ") + ") values " + strings.Join(rows, ", ")
}

const createOthers = `
	create table ledger (id int primary key, amount bigint);
	insert into ledger select id, 0 from generate_series(1, 100) id;
	create table parted (id int, region int, n int, primary key (id, region)) partition by list (region);
	create table parted_0 partition of parted for values in (0);
	create table parted_1 partition of parted for values in (1);
	create table emptied (id int primary key);
	create table keyless (id int);
	create table huge (id int primary key, n int, body text)`

// churn is a script for pgbench. The ledger adds up to 0 between transactions, and at no other time.
const churn = `
\set id random(1, 30)
\set amount random(1, 1000)
begin;
update ledger set amount = amount + 99 * :amount where id = 1;
update every_type set touched = touched + 1 where abs(id) = :id;
update ledger set amount = amount - :amount where id > 1;
commit;
update every_type set id = -id where abs(id) = 31 - :id;
insert into parted values (:amount, 0, 0) on conflict (id, region) do update set n = parted.n + 1;
delete from parted where id = :id and region = 1;
update parted set region = 1 where id = :id;
insert into emptied values (:amount) on conflict do nothing;
insert into keyless values (:id);
`

// killedJob has nats-server, lakemill and pgbench as processes, which a test can kill and start again.
type killedJob struct {
	*mirrored
	natsPort          string
	nats, up, pgbench *process
}

func (k *killedJob) startNATS() {
	k.nats = spawn(k.t, exec.Command(tool(k.t, "bin/nats-server"), "-js", "-a", "127.0.0.1", "-p", k.natsPort,
		"-sd", filepath.Join(k.dir, "bus")))
	k.nats.says("Server is ready")
}

func (k *killedJob) startPgbench() {
	k.pgbench = spawn(k.t, k.pg.Command("pgbench", "--no-vacuum", "--rate=100", "--time=600", "--builtin=tpcb-like@4",
		"--file="+k.file("churn.sql", churn)))
}

func (k *killedJob) killLakemill() {
	k.up.kill()
	k.up = k.startUp()
}

func (k *killedJob) killNATS() {
	k.nats.kill()
	k.startNATS()
	k.awaitConnection()
}

func (k *killedJob) killPostgres() {
	k.pg.Kill()
	k.pgbench.wait()
	k.pg.Restart()
	k.startPgbench()
}

// awaitChanges returns once changes have landed that PostgreSQL committed after the call.
func (k *killedJob) awaitChanges() {
	k.t.Helper()
	const count = "select count(*) from pgbench_history"
	before := pgtest.Value[int](k.pg, count)
	eventually(k.t, "new changes to land", func() bool {
		require.True(k.t, k.pgbench.running(), k.pgbench.stderr.String())
		return k.describe("public.pgbench_history").Rows > before
	})
}

func TestInteropAMirrorEqualsPostgresThroughKillsAndAlters(t *testing.T) {
	t.Parallel()
	// No setting of the server's for printing values may reach the mirror.
	pg := pgtest.Start(t, "timezone=Asia/Kathmandu", "datestyle=sql,dmy", "intervalstyle=postgres_verbose", "bytea_output=escape",
		"extra_float_digits=-3")
	require.Zero(t, spawn(t, pg.Command("pgbench", "--initialize", "--quiet")).wait())
	hugeRow := "insert into huge values (%d, 0, " + largeText(3<<20) + ")"
	pg.Exec(createEveryType(), insertEveryType(1), createOthers, fmt.Sprintf(hugeRow, 1))

	j := bareJob(t)
	j.fakeS3()
	k := &killedJob{mirrored: &mirrored{job: j, pg: pg}, natsPort: freePort(t)}
	k.startNATS()
	j.connect("nats://127.0.0.1:" + k.natsPort)
	k.startPgbench()
	k.up = k.startUp()
	eventually(t, "the first load to begin", func() bool {
		stream, err := j.js.Stream(j.ctx(), "LAKEMILL_INGEST")
		return err == nil && stream.CachedInfo().State.LastSeq > 0
	})
	k.killLakemill()
	followed := []string{"public.pgbench_accounts", "public.pgbench_branches", "public.pgbench_history", "public.ledger",
		"public.every_type", "public.parted", "public.huge", "public.emptied", "public.keyless"}
	k.awaitMirrors(followed...)
	loads := k.loadsOf(followed...)

	for _, step := range []struct {
		statements []string
		kill       func()
	}{
		{[]string{insertEveryType(11), "alter table every_type add added numeric(5,2) default 1.5"}, k.killLakemill},
		{[]string{fmt.Sprintf(hugeRow, 2), "alter table every_type rename large to renamed", "truncate emptied, keyless"}, k.killNATS},
		{[]string{"alter table every_type rename renamed to large", "alter table every_type drop spare"}, k.killPostgres},
		{[]string{insertEveryType(21), "update huge set n = 1", "alter table pgbench_tellers alter tbalance type bigint"}, k.killLakemill},
		{[]string{"create table late as select id from generate_series(1, 5000) id; alter table late add primary key (id)"}, k.killNATS},
		{[]string{"update huge set id = 3 where id = 1", "alter table pgbench_tellers add luck float8 default random()"}, k.killPostgres},
	} {
		pg.Exec(step.statements...)
		step.kill()
		k.awaitChanges()
	}
	k.pgbench.kill()
	eventually(t, "pgbench's session to end", func() bool {
		return pgtest.Value[int](pg, "select count(*) from pg_stat_activity where application_name = 'pgbench'") == 0
	})

	k.awaitMirrors("public.late")
	k.requireEqual(append([]string{"public.late", "public.pgbench_tellers"}, followed...)...)
	require.Equal(t, loads, k.loadsOf(followed...), "these were followed, and not mended by another load")
	sums := k.atEachSnapshot("public.ledger", `len(rows), sum(rows["amount"].to_pylist())`)
	require.Greater(t, len(sums), 4)
	require.Equal(t, []string{"100 0"}, slices.Compact(sums), "each commit holds whole transactions")
	require.Len(t, ask[object](j, "tables"), len(followed)+2, "a partition has no mirror of its own")
}
