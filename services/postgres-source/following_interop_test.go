//go:build interop

package postgressource

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/postgres-source/database"
)

const (
	createItems = "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'one'), (2, E'two\\t\\\\N\\n')"
	// largeText does not compress, so PostgreSQL stores it beside its row.
	largeText = "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 500) g)"
)

func TestInteropChangesJoinTheCopy(t *testing.T) {
	r := newRig(t, createItems, "CREATE TABLE whole (LIKE items INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL",
		"CREATE TABLE long_key (id text PRIMARY KEY, n int); ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL")
	r.start()
	r.requireMirrored("items")
	for _, table := range []string{"items", "whole"} {
		r.Exec(strings.ReplaceAll("INSERT INTO @ VALUES (3, "+largeText+"), (4, NULL); UPDATE @ SET id = 5 WHERE id = 3", "@", table),
			"DELETE FROM "+table+" WHERE id = 1")
		r.requireMirrored(table)
		r.Exec("SET synchronous_commit = off", "TRUNCATE "+table+"; INSERT INTO "+table+" VALUES (9, '')")
		r.requireMirrored(table)
	}
	r.Exec("INSERT INTO long_key VALUES (left("+largeText+", 2500), 1)", "UPDATE long_key SET n = 2")
	r.requireMirrored("long_key")
	assert.Len(t, r.writer.taken("public.items", segment.Copy), 1)
}

func TestInteropALoadJoinsAStreamOfWrites(t *testing.T) {
	r := newRig(t, "CREATE TABLE counters AS SELECT g id, 0 n FROM generate_series(1, 200) g; ALTER TABLE counters ADD PRIMARY KEY (id)",
		"CREATE TABLE log (n int)")
	stop := make(chan struct{})
	stopped := make(chan struct{})
	conn := r.Connect()
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
			}
			_, err := conn.Exec(t.Context(), fmt.Sprintf(
				"UPDATE counters SET n = n + 1 WHERE id = %d; INSERT INTO log VALUES (%d); SELECT pg_sleep(0.002)", i%200, i))
			assert.NoError(t, err)
		}
	}()
	r.start()
	r.flush("public.log")
	r.resync("public.log")
	r.flush("public.log")
	r.stop()
	r.start()
	r.flush("public.log")
	close(stop)
	<-stopped
	r.requireMirrored("log")
	r.requireMirrored("counters")
	assert.Len(t, r.writer.taken("public.log", segment.Copy), 2)
	assert.Len(t, r.writer.taken("public.counters", segment.Copy), 1)
}

func (r *rig) resync(table events.Table) {
	request := pgsource.ResyncRequest{Table: table}
	reply, err := bus.Ask[pgsource.ResyncReply](r.t.Context(), r.bus, service.PostgresSource, pgsource.ResyncSubject, request)
	require.NoError(r.t, err)
	require.Nil(r.t, reply.Problem)
}

func (r *rig) slotHas(lsn string) bool {
	return pgtest.Value[bool](r.Server, "SELECT confirmed_flush_lsn >= $1::pg_lsn FROM pg_replication_slots WHERE slot_name = 'lakemill'", lsn)
}

func TestInteropLostSegmentsAreSentAgainAndHoldTheLog(t *testing.T) {
	r := newRig(t, createItems, "CREATE TABLE unchosen (n int)")
	r.options.Tables = []string{"items"}
	r.start()
	r.requireMirrored("items")

	r.writer.setLossy(true)
	r.Exec("INSERT INTO items VALUES (3, 'lost')")
	afterLost := pgtest.Value[string](r.Server, "SELECT pg_current_wal_insert_lsn()::text")
	assert.Never(t, func() bool { return r.slotHas(afterLost) }, 6*time.Second, 200*time.Millisecond)
	r.writer.setLossy(false)
	r.Exec("INSERT INTO items VALUES (4, 'after a hole')")
	r.requireMirrored("items")
	assert.Len(t, r.writer.taken("public.items", segment.Copy), 1)

	// The mirror is quiet from here on.
	r.Exec("INSERT INTO unchosen SELECT generate_series(1, 1000)")
	end := pgtest.Value[string](r.Server, "SELECT pg_current_wal_flush_lsn()::text")
	assert.Eventually(t, func() bool { return r.slotHas(end) }, longWait, 200*time.Millisecond)
}

func TestInteropPostgresStopsWhileSegmentsHaveNotLanded(t *testing.T) {
	r := newRig(t, createItems)
	r.start()
	r.requireMirrored("items")
	r.writer.setLossy(true)
	r.Exec("INSERT INTO items VALUES (3, 'lost')")
	r.Stop()
	r.awaitProblem("cannot reach PostgreSQL")

	r.writer.setLossy(false)
	r.Restart()
	r.requireMirrored("items")
	assert.Len(t, r.writer.taken("public.items", segment.Copy), 1)
}

func TestInteropAMirrorThatMissedChangesIsLoadedAgain(t *testing.T) {
	r := newRig(t, createItems, "CREATE TABLE other (id int PRIMARY KEY)")
	r.start()
	r.requireMirrored("items")
	restart := func(tables ...string) {
		r.stop()
		r.options.Tables = tables
		r.start()
	}

	restart("other")
	r.awaitTable("public.items", pgsource.LeftOut, "no longer chosen")
	r.Exec("INSERT INTO items VALUES (3, 'while it was not chosen')")
	restart()
	r.requireMirrored("items")

	r.stop()
	r.Exec("INSERT INTO items VALUES (4, 'passed over')", "SELECT pg_sleep(0.2)",
		"SELECT pg_replication_slot_advance('lakemill', pg_current_wal_flush_lsn())")
	r.start()
	r.requireMirrored("items")

	r.stop()
	r.Exec("INSERT INTO items VALUES (5, 'with no slot')", "SELECT pg_sleep(0.2)", "SELECT pg_drop_replication_slot('lakemill')")
	r.start()
	r.runHint(r.awaitProblem("slot lakemill is gone").Hint)
	r.requireMirrored("items")

	r.writer.with("public.items", func(table *textTable) { *table = textTable{} })
	r.requireMirrored("items")
}

func TestInteropAnotherSlotsMirrorIsTakenOnlyByResync(t *testing.T) {
	r := newRig(t, createItems)
	r.start()
	r.requireMirrored("items")
	r.stop()
	r.options.Slot = "second"
	r.start()
	r.awaitTable("public.items", pgsource.LeftOut, "mirror of another database")
	r.Exec("INSERT INTO items VALUES (3, 'three')")
	r.resync("public.items")
	r.requireMirrored("items")
}

func TestInteropATransactionIsCutOnlyPastTheLimit(t *testing.T) {
	r := newRig(t, "CREATE TABLE log (n int)")
	r.start()
	r.requireMirrored("log")
	insert := func(count int) string { return fmt.Sprintf("INSERT INTO log SELECT generate_series(1, %d)", count) }
	r.Exec(insert(10), insert(segment.MostEvents-5), insert(segment.MostEvents+7))
	r.requireMirrored("log")

	var sizes []int64
	for _, head := range r.writer.taken("public.log", segment.Changes) {
		sizes = append(sizes, head.Events)
	}
	assert.Equal(t, []int64{10, segment.MostEvents - 5, segment.MostEvents, 7}, sizes)
}

func TestInteropOnlyWhatIsCommittedArrives(t *testing.T) {
	r := newRig(t, createItems)
	r.Restart("max_prepared_transactions=2")
	r.start()
	r.requireMirrored("items")
	r.Exec("BEGIN; INSERT INTO items VALUES (3, 'kept'); SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; PREPARE TRANSACTION 'kept'",
		"BEGIN; UPDATE items SET name = 'undone'; PREPARE TRANSACTION 'undone'", "INSERT INTO items VALUES (4, 'later')")
	r.requireMirrored("items")

	// The load waits for both.
	r.resync("public.items")
	r.Exec("COMMIT PREPARED 'kept'", "ROLLBACK PREPARED 'undone'")
	r.requireMirrored("items")
	r.Exec("BEGIN; DELETE FROM items WHERE id = 1; PREPARE TRANSACTION 'across a restart'")
	r.stop()
	r.start()
	r.Exec("COMMIT PREPARED 'across a restart'")
	r.requireMirrored("items")
}

func TestInteropAKillLeavesNoSlotThatWaitsForATransaction(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only a server on Linux is asked to watch its client")
	}
	r := newRig(t, createItems)
	_, err := r.Connect().Exec(t.Context(), "BEGIN; DELETE FROM items")
	require.NoError(t, err)
	address, err := database.ParseAddress(r.URL())
	require.NoError(t, err)
	conn, err := address.ConnectForReplication(t.Context())
	require.NoError(t, err)

	conn.Exec(t.Context(), "CREATE_REPLICATION_SLOT waiting TEMPORARY LOGICAL pgoutput")
	hasSlot := func() bool { return pgtest.Value[bool](r.Server, "SELECT count(*) > 0 FROM pg_replication_slots") }
	require.Eventually(t, hasSlot, longWait, shortWait)
	require.NoError(t, conn.Conn().Close())
	assert.Eventually(t, func() bool { return !hasSlot() }, longWait, shortWait)
}

func TestInteropTheLogThatIsHeldBackIsKnownDuringAHalt(t *testing.T) {
	r := newRig(t, "SELECT pg_create_logical_replication_slot('lakemill', 'pgoutput')", createItems)
	require.NoError(t, job.Stored.Save(t.Context(), r.files, 0, &job.State{Phase: job.Phase{Halted: true}}))
	r.start()
	r.awaitProblem("the job is halted")
	require.Eventually(t, func() bool { return r.report().HeldBytes != nil }, longWait, shortWait)
	assert.Positive(t, *r.report().HeldBytes)
}

func TestInteropASlotThatPostgresHasGivenUpIsNamed(t *testing.T) {
	r := newRig(t, createItems, "ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()")
	r.start()
	r.requireMirrored("items")
	r.stop()
	for id := 3; id < 6; id++ {
		r.Exec(fmt.Sprintf("INSERT INTO items VALUES (%d, 'in log that is gone')", id), "SELECT pg_switch_wal()", "CHECKPOINT")
	}
	r.start()
	r.runHint(r.awaitProblem("slot lakemill is lost").Hint)
	r.requireMirrored("items")
}
