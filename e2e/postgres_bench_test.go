//go:build interop

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
	"github.com/lakemill/lakemill/pkg/client"
)

// createCustomers makes a table whose rows have about 100 bytes as text.
const createCustomers = `create table customers (id bigint primary key, name text, email text, balance numeric(12,2),
	visits integer, active boolean, seen timestamptz)`

// insertCustomers is a statement for the ids from first to last.
func insertCustomers(first, last string) string {
	return `insert into customers select id, 'customer ' || id, md5(id::text) || '@example.com', id % 100000 / 100.0, id % 1000,
		id % 3 = 0, timestamptz '2026-01-01' + id * interval '1.001 s' from generate_series(` + first + ", " + last + ") id"
}

// newBenchDatabase has PostgreSQL's own default of shared memory, and room for a run's log with no checkpoint.
func newBenchDatabase(b *testing.B) *pgtest.Server {
	pg := pgtest.Start(b, "shared_buffers=128MB", "max_wal_size=8GB", "autovacuum=off")
	pg.Exec(createCustomers)
	return pg
}

// mirrorRun is lakemill, with all of its services in one process and the default memory, on a bus and a directory of its own.
type mirrorRun struct {
	*job
	pg *pgtest.Server
}

// catchUp times lakemill from its start until the mirror has all of PostgreSQL's rows, and returns its peak memory in MiB.
func (r mirrorRun) catchUp() (took time.Duration, peak float64) {
	syscall.Sync() // or the run would wait for what came before it
	began := time.Now()
	up := r.start("up", "--postgres", r.pg.URL())
	eventually(r.t, "the table to be known", func() bool {
		err := r.client.Flush(r.t.Context(), "public.customers")
		if !errors.Is(err, client.ErrNoTable) {
			require.NoError(r.t, err)
		}
		return err == nil
	})
	took = time.Since(began)
	peak, _ = up.usage()
	up.stop()
	require.Equal(r.t, pgtest.Value[int](r.pg, "select count(*) from customers"), r.describe("public.customers").Rows)
	return took, peak
}

func (r mirrorRun) dropSlot() { r.run("drop-slot", "--postgres", r.pg.URL(), "--yes") }

// timed runs one of PostgreSQL's client programs, which must succeed.
func timed(b *testing.B, pg *pgtest.Server, program string, args ...string) time.Duration {
	syscall.Sync()
	began := time.Now()
	said, err := pg.Command(program, args...).CombinedOutput()
	require.NoError(b, err, "%s", said)
	return time.Since(began)
}

// addMirrorRun takes one round's times for so many rows or changes.
func (f figures) addMirrorRun(count int, rival, lakemill time.Duration, peak float64) {
	f.add("thousands a second, of PostgreSQL's own client", float64(count)/rival.Seconds()/1000)
	f.add("thousands a second, of lakemill", float64(count)/lakemill.Seconds()/1000)
	f.add("lakemill's rate, of the client's", rival.Seconds()/lakemill.Seconds())
	f.add("MiB of lakemill's peak memory (the aim is 512 at most)", peak)
}

func (f figures) printAll(title string) {
	fmt.Println(title)
	f.printRatios(slices.Sorted(maps.Keys(f))...)
}

// BenchmarkPostgresLoad holds the first load of EVENTS rows against psql, which discards their COPY.
func BenchmarkPostgresLoad(b *testing.B) {
	rows := number("EVENTS", 3_000_000)
	pg := newBenchDatabase(b)
	pg.Exec(insertCustomers("1", fmt.Sprint(rows)), "vacuum freeze analyze customers")
	f := figures{}
	for range number("ROUNDS", 3) {
		copying := timed(b, pg, "psql", "--no-psqlrc", "--output", os.DevNull, "--command", "COPY customers TO STDOUT")
		run := mirrorRun{realBus(b), pg}
		took, peak := run.catchUp()
		run.dropSlot()
		f.addMirrorRun(rows, copying, took, peak)
	}
	f.printAll(fmt.Sprintf("The first load of %d rows, against COPY TO STDOUT (the aim is 0.25):", rows))
}

// BenchmarkPostgresBacklog holds EVENTS changes against pg_recvlogical, which discards the same stream from a copy of the slot.
// Each transaction inserts five rows, updates four earlier ones at random, and deletes one.
func BenchmarkPostgresBacklog(b *testing.B) {
	transactions := number("EVENTS", 1_500_000) / 10
	pg := newBenchDatabase(b)
	pg.Exec(insertCustomers("1", fmt.Sprint(transactions)))
	run := mirrorRun{realBus(b), pg}
	run.catchUp()
	f := figures{}
	for range number("ROUNDS", 3) {
		pg.Exec(fmt.Sprintf(`do $$ declare low bigint; high bigint; pick bigint; begin
			select min(id), max(id) into low, high from customers;
			for i in 1..%d loop
				%s;
				high := high + 5;
				pick := low + 1 + floor(random() * (high - low - 4));
				update customers set visits = visits + 1, seen = now() where id in (pick, pick + 1, pick + 2, pick + 3);
				delete from customers where id = low;
				low := low + 1;
				commit;
			end loop; end $$`, transactions, insertCustomers("high + 1", "high + 5")))
		discarding := discardChanges(b, pg)
		took, peak := run.catchUp()
		f.addMirrorRun(10*transactions, discarding, took, peak)
	}
	f.printAll(fmt.Sprintf("A backlog of %d changes, against pg_recvlogical (the aim is 0.33):", 10*transactions))
}

// discardChanges times pg_recvlogical on all that lakemill's slot has yet to give.
func discardChanges(b *testing.B, pg *pgtest.Server) time.Duration {
	end := pgtest.Value[string](pg, "select pg_current_wal_flush_lsn()::text")
	pg.Exec("select pg_copy_logical_replication_slot('lakemill', 'discarded')")
	took := timed(b, pg, "pg_recvlogical", "--dbname", pgtest.Database, "--slot=discarded", "--start", "--no-loop", "--endpos", end,
		"--option=proto_version=1", "--option=publication_names=lakemill", "--fsync-interval=0", "--file", os.DevNull)
	eventually(b, "the slot to be free", func() bool {
		return !pgtest.Value[bool](pg, "select active from pg_replication_slots where slot_name = 'discarded'")
	})
	pg.Exec("select pg_drop_replication_slot('discarded')")
	return took
}

// BenchmarkPostgresTransaction gives the peak memory for one transaction that inserts EVENTS rows.
func BenchmarkPostgresTransaction(b *testing.B) {
	rows := number("EVENTS", 10_000_000)
	pg := newBenchDatabase(b)
	run := mirrorRun{realBus(b), pg}
	run.catchUp()
	pg.Exec(insertCustomers("1", fmt.Sprint(rows)))
	took, peak := run.catchUp()
	fmt.Printf("One transaction of %d rows: %.1f s, with a peak of %.0f MiB (the aim is 512 at most)\n", rows, took.Seconds(), peak)
}
