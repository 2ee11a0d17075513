//go:build interop

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
)

// mirrored is a job and the PostgreSQL server that it mirrors.
type mirrored struct {
	*job
	pg *pgtest.Server
	// reader is started by the first comparison.
	reader *pyiceberg
}

// newMirrored runs the statements on a new server, and starts no lakemill.
func newMirrored(t testing.TB, statements ...string) *mirrored {
	m := &mirrored{job: newJob(t), pg: pgtest.Start(t)}
	m.fakeS3()
	m.pg.Exec(statements...)
	return m
}

const createOrders = `create table orders (id int primary key, total numeric(10,2), note text);
	insert into orders select id, id / 4.0, 'order ' || id from generate_series(0, 99) id`

func (m *mirrored) startUp(args ...string) *process {
	m.t.Helper()
	return m.start("up", append([]string{"--postgres", m.pg.URL(), m.config("lakemill.commit.interval=300ms")}, args...)...)
}

// awaitMirrors waits until the tables are loaded.
func (m *mirrored) awaitMirrors(tables ...string) {
	m.t.Helper()
	eventually(m.t, fmt.Sprint("the mirrors ", tables), func() bool {
		waiting := slices.Clone(tables)
		for _, table := range m.status().Tables {
			waiting = slices.DeleteFunc(waiting, func(name string) bool { return name == table.Table && table.State == "ok" })
		}
		return len(waiting) == 0
	})
}

// loadsOf returns the number of the copy that each table's rows began with.
func (m *mirrored) loadsOf(tables ...string) map[string]int64 {
	type state struct {
		Content struct{ Postgres struct{ Load int64 } }
	}
	loads := map[string]int64{}
	for _, table := range tables {
		program := fmt.Sprintf(openTable+`print(table.properties["lakemill.state"])`, m.describe(table).MetadataLocation)
		loads[table] = parseLines[state](m.t, m.pyIceberg().ask(m.t, object{"code": program}).Text)[0].Content.Postgres.Load
		require.NotZero(m.t, loads[table], table)
	}
	return loads
}

func (m *mirrored) pyIceberg() *pyiceberg {
	if m.reader == nil {
		m.reader = new(newPyIceberg(m.job))
	}
	return m.reader
}

// awaitInStatus waits for `status` to print the words, and returns all that it printed then.
func (m *mirrored) awaitInStatus(words string) (text string) {
	m.t.Helper()
	defer func() {
		if m.t.Failed() {
			m.t.Log(text)
		}
	}()
	eventually(m.t, "status to say "+words, func() bool {
		text = m.run("status")
		return strings.Contains(text, words)
	})
	return text
}

// mend runs the statement that a text names, which starts with the given words and ends with a semicolon.
func (m *mirrored) mend(text, start string) {
	m.t.Helper()
	statement := regexp.MustCompile(start + `[^;\n]*;`).FindString(text)
	require.NotEmpty(m.t, statement, text)
	m.pg.Exec(statement)
}

func TestInteropFlushWaitsForWhatPostgresHasCommitted(t *testing.T) {
	t.Parallel()
	m := newMirrored(t, createOrders, "create table quiet (id int primary key)", "create schema other; create table other.busy (n int)")
	up := m.startUp("--postgres-tables", "orders,quiet")
	m.awaitMirrors("public.orders", "public.quiet")
	m.run("config", "set", "lakemill.commit.interval=1h")
	for id := 100; id < 110; id++ {
		m.pg.Exec(fmt.Sprintf("insert into orders values (%d)", id))
		m.run("flush", "public.orders")
		m.requireIDs("public.orders", id+1)
	}
	m.requireEqual("public.quiet")

	m.pg.Exec("insert into other.busy select generate_series(1, 10000)")
	written := pgtest.Value[string](m.pg, "select pg_current_wal_lsn()::text")
	eventually(t, "the slot to release what concerns no mirror", func() bool {
		return pgtest.Value[bool](m.pg, "select confirmed_flush_lsn >= $1::pg_lsn from pg_replication_slots where not temporary", written)
	})

	alerts, err := os.ReadFile("../deployments/monitoring/alerts.yaml")
	require.NoError(t, err)
	_, metrics := httpGet(t, up.httpURL()+"/metrics")
	names := regexp.MustCompile(`lakemill_postgres_\w+`).FindAllString(string(alerts), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		require.Contains(t, metrics, "\n"+name+`{slot="lakemill"}`)
	}
	require.Contains(t, metrics, `lakemill_postgres_changes_total{table="public.orders"} 10`)
}

func TestInteropPastedAdviceMendsAMirror(t *testing.T) {
	t.Parallel()
	const table, filter = "public.orders", "table.public.orders.lakemill.transform.filter="
	m := newMirrored(t, createOrders)
	m.startUp()
	m.awaitMirrors(table)
	m.run("config", "set", filter+`event.note == "kept"`)

	m.pg.Exec("alter table orders rename note to remark", "insert into orders values (100, 1, 'kept')")
	m.pasteAdvice(strings.ReplaceAll(m.awaitState(table, "failed").Hint, "=VALUE", `='event.remark == "kept"'`))
	m.requireRecovered(table, 101)

	// The load applies the filter to the earlier rows too.
	m.pasteAdvice(m.fails(1, []string{"rejects", "replay", table}).stderr)
	m.requireRecovered(table, 1)
}

func TestInteropResyncShowsNoHalfLoadedTable(t *testing.T) {
	t.Parallel()
	// The rows take several segments, and so several commits.
	const rows = 250_000
	m := newMirrored(t, fmt.Sprintf("create table big (id int primary key); insert into big select generate_series(1, %d)", rows))
	m.startUp("--postgres-namespace", "shop")
	m.awaitMirrors("shop.big")
	before := m.loadsOf("shop.big")
	m.run("config", "set", "lakemill.commit.interval=10ms")

	resync := spawn(t, m.command("resync", "shop.big"))
	for resync.running() {
		require.Equal(t, rows, m.describe("shop.big").Rows)
	}
	require.Zero(t, resync.wait(), resync.stderr.String())
	require.Greater(t, m.loadsOf("shop.big")["shop.big"], before["shop.big"], "resync returns only after the load")
	require.Equal(t, []string{fmt.Sprint(rows)}, slices.Compact(m.atEachSnapshot("shop.big", "len(rows)")))
}

func TestInteropASpareSourceTakesOverWithItsOwnPermissions(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	b.job.fakeS3()
	services := b.startServices(deployedServices, "lakemill.commit.interval=100ms")
	m := &mirrored{job: b.as("operator"), pg: pgtest.Start(t)}
	m.pg.Exec(createOrders, "create table log (n int)")
	startSource := func() *process { return b.as("postgres-source").start("postgres-source", "--postgres", m.pg.URL()) }
	active := startSource()
	m.awaitMirrors("public.orders", "public.log")
	loads := m.loadsOf("public.orders", "public.log")
	change := func() {
		m.pg.Exec("update orders set total = total + 1; insert into log select generate_series(1, 1000)")
	}

	for _, end := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		spare := startSource()
		m.awaitInStatus("1 spare")
		if !isAtWork(active) {
			active, spare = spare, active
		}
		change()
		active.signal(end)
		change()
		active.wait()
		services = append(services, active)
		m.requireEqual("public.orders", "public.log")
		active = spare
	}
	require.Equal(t, loads, m.loadsOf("public.orders", "public.log"))
	m.run("resync", "public.log")
	m.requireEqual("public.log")
	m.pg.Exec("CREATE TABLE newest (id int PRIMARY KEY)")
	m.run("resync", "public.newest")
	require.Len(t, api{t: t, url: services[5].httpURL()}.ok("GET /page/data/job", "")["postgres"], 1)
	active.stop()
	b.requireNoViolation(append(services, active)...)
}

func isAtWork(source *process) bool {
	_, metrics := httpGet(source.t, source.httpURL()+"/metrics")
	return strings.Contains(metrics, `lakemill_postgres_up{slot="lakemill"} 1`)
}

func TestInteropAWrongServerIsMendedByTheStatementsInStatus(t *testing.T) {
	t.Parallel()
	m := &mirrored{job: newJob(t), pg: pgtest.Start(t, "wal_level=replica")}
	m.fakeS3()
	m.pg.Exec(createOrders, "create role mirror login password '"+pgtest.Password+"'", "create publication lakemill for table orders")
	m.start("up", "--postgres", m.pg.URLOf("mirror", pgtest.Password, pgtest.Database))

	m.mend(m.awaitInStatus("wal_level"), "ALTER SYSTEM")
	require.Equal(t, "logical", pgtest.Value[string](m.pg, "select setting from pg_file_settings where name = 'wal_level'"))
	m.pg.Restart("wal_level=logical")
	m.mend(m.awaitInStatus("REPLICATION"), "ALTER ROLE")
	m.mend(m.awaitInStatus("GRANT SELECT"), "GRANT SELECT")
	m.awaitMirrors("public.orders")
	m.requireEqual("public.orders")
}

func TestInteropALostSlotIsNamedAndDropSlotLeavesNothing(t *testing.T) {
	t.Parallel()
	m := newMirrored(t, createOrders, "create table log (n int); insert into log values (1)")
	up := m.startUp()
	m.awaitMirrors("public.orders", "public.log")
	// A publication of its updates would make this fail, since the table has no replica identity.
	m.pg.Exec("update log set n = n")
	up.stop()

	m.pg.Exec("select pg_drop_replication_slot('lakemill')", "delete from orders where id < 50")
	up = m.startUp()
	text := m.awaitInStatus("pg_create_logical_replication_slot")
	require.NotRegexp(t, `public.orders +ok`, text)
	m.fails(1, []string{"flush", "public.orders"}, "slot")
	m.mend(text, "SELECT")
	m.awaitMirrors("public.orders", "public.log")
	m.requireEqual("public.orders", "public.log")

	const left = "select (select count(*) from pg_replication_slots) + (select count(*) from pg_publication)"
	dropSlot := []string{"drop-slot", "--postgres", m.pg.URL(), "--yes"}
	m.fails(1, dropSlot, "is being read")
	up.stop()
	require.NotZero(t, m.try(dropSlot[:3]...).status, "with no terminal it needs --yes")
	require.Equal(t, 3, pgtest.Value[int](m.pg, left))
	m.run(dropSlot...)
	require.Zero(t, pgtest.Value[int](m.pg, left))

	// These are the manual's steps to end a mirror.
	m.start("up")
	require.Contains(t, m.awaitState("public.orders", "retrying").Error, "no postgres-source answers")
	const ofOrders = "table.public.orders."
	endMirror := []string{"config", "unset", ofOrders + "lakemill.source.postgres.table", ofOrders + "lakemill.source.postgres.key"}
	m.pasteAdvice(m.fails(2, endMirror).stderr)
	m.run(endMirror...)
	m.commit("public.orders", `{"id":50}`, `{"id":100}`)
	require.Equal(t, 51, m.awaitState("public.orders", "ok").Rows)
}

func TestInteropThePasswordOfPostgresIsNeverShown(t *testing.T) {
	t.Parallel()
	m := &mirrored{job: newJob(t), pg: pgtest.Start(t)}
	m.pg.Exec(createOrders)
	m.env = []string{"LAKEMILL_POSTGRES=" + m.pg.URL()}
	up := m.start("up")
	m.awaitMirrors("public.orders")
	var shown []string
	look := func() {
		for _, args := range [][]string{
			{"status"}, {"status", "--json"}, {"config", "explain", "public.orders"}, {"describe", "public.orders"}, {"up", "--help"},
		} {
			shown = append(shown, m.run(args...))
		}
		for _, path := range []string{"/metrics", "/readyz", "/page/data/job", "/page/data/tables/public.orders"} {
			_, text := httpGet(t, up.httpURL()+path)
			shown = append(shown, text)
		}
	}
	look()
	m.pg.Exec("alter role postgres password 'another'",
		"select pg_terminate_backend(pid) from pg_stat_activity where usename = 'postgres' and pid <> pg_backend_pid()")
	m.awaitInStatus("password authentication failed")
	look()
	up.stop()

	for _, url := range []string{
		m.pg.URL(),
		m.pg.URL() + "&sslmode=wrong",
		"postgres://postgres:" + pgtest.Password + "@127.0.0.1:port/postgres",
		"postgres://postgres:" + pgtest.Password + "%zz@" + m.pg.Address(),
		"postgres://postgres@" + m.pg.Address() + "?sslmode=wrong&password=" + pgtest.Password,
		"host=127.0.0.1 port=wrong password = " + pgtest.Password,
	} {
		refused := m.try("drop-slot", "--yes", "--postgres", url)
		require.NotZero(t, refused.status, url)
		shown = append(shown, refused.stdout, refused.stderr)
	}
	require.NoError(t, filepath.WalkDir(m.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			stored, _ := os.ReadFile(path) // The bus may have removed it meanwhile.
			require.NotContains(t, string(stored), pgtest.Password, path)
		}
		return err
	}))
	for _, text := range append(shown, up.stdout.String(), up.stderr.String()) {
		require.NotContains(t, text, pgtest.Password)
	}
}

func TestInteropThePostgresPage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	pgPort, natsPort, httpPort := freePort(t), freePort(t), freePort(t)
	programs := filepath.Dir(pgtest.Program(t, "pg_ctl"))
	path := []string{filepath.Dir(binary), tool(t, "pyiceberg/bin"), programs, os.Getenv("PATH")}
	// PyIceberg reads a directory here, and would use the endpoint for any other path.
	env := []string{"PATH=" + strings.Join(path, ":"), "HOME=" + dir, "AWS_ENDPOINT_URL=http://127.0.0.1:" + freePort(t),
		"AWS_REGION=us-east-1"}
	local := strings.NewReplacer("5433", pgPort, ":8181", ":"+httpPort).Replace
	asUser := func(commands string) string {
		cmd := exec.Command("bash", "-euo", "pipefail", "-c", local(commands))
		cmd.Dir = dir
		cmd.Env = environment(append(env, "LAKEMILL_NATS=nats://127.0.0.1:"+natsPort)...)
		cmd.SysProcAttr = pgtest.NotAsRoot()
		return spawn(t, cmd).succeeds()
	}
	t.Cleanup(func() { asUser("if [ -f pgdata/postmaster.pid ]; then pg_ctl -D pgdata stop --mode immediate; fi") })

	blocks := codeBlocks(t, "../docs/postgres.md")
	require.Len(t, blocks, 5)
	asUser(blocks[0])
	up := shell(t, dir, "exec "+local(blocks[1]), append(env, "LAKEMILL_NATS_PORT="+natsPort, "LAKEMILL_HTTP_PORT="+httpPort)...)
	up.says("is up")
	// A person takes a moment to reach the other terminal.
	eventually(t, "the tables in status", func() bool { return strings.Contains(asUser("lakemill status"), "public.orders") })
	out := asUser(blocks[2])
	require.Contains(t, out, "slot lakemill")
	require.Regexp(t, `1 +Ada +12.50 +shipped`, out)
	require.Regexp(t, `2 +Grace +7.25 +new`, out)
	require.Contains(t, asUser(blocks[3]), "'total': Decimal('12.50')")
	up.stop()
	asUser(blocks[4])
}

func TestInteropAMirrorIsCompleteThroughWhatPostgresHadCommitted(t *testing.T) {
	t.Parallel()
	m := newMirrored(t, createOrders)
	m.startUp()
	m.awaitMirrors("public.orders")
	m.pg.Exec("set synchronous_commit = off; insert into orders values (100)")
	m.run("wait", "public.orders", "--through", "now")
	m.requireIDs("public.orders", 101)

	m.run("pause", "public.orders")
	m.pg.Exec("insert into orders values (101)")
	committed := time.Now()
	m.fails(1, []string{"wait", "public.orders", "--through", "now", "--timeout", "4s"}, "paused")
	require.True(t, m.completeThrough("public.orders").Before(committed))
	m.run("resume", "public.orders")
	m.run("wait", "public.orders", "--through", "now")
	m.requireIDs("public.orders", 102)

	// Nothing waits on the bus now, and yet nobody knows what PostgreSQL has.
	m.pg.Kill()
	time.Sleep(time.Second)
	m.fails(1, []string{"wait", "public.orders", "--through", "now", "--timeout", "2s"}, "postgres-source")
}
