package e2e

// The model test's steps for the everyday commands.

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/client"
)

// pauseAndResume pauses a table under an open batch. No commit of its writer may come until the resume, whatever happens.
func (r *productRun) pauseAndResume() {
	table := r.anyTable()
	r.withRows(table)
	r.publishGood()
	r.attempt([]string{"pause", table.name})
	before := r.messagesTaken(table)

	r.publishOne(table, asUpsert)
	if r.oneIn(2) {
		r.killNow()
	}
	if r.oneIn(2) {
		r.attempt([]string{"optimize", table.name, "--full"}, table.cleanedMeanwhile())
	}
	require.ErrorIs(r.t, r.client.Flush(r.ctx(), table.name), client.ErrPaused)
	r.awaitState(table.name, "paused")
	require.Equal(r.t, before, r.messagesTaken(table), "the messages that %s had taken, before and after its pause", table.name)
	r.attempt([]string{"resume", table.name})
}

// messagesTaken adds up the table's log.
func (r *productRun) messagesTaken(table *productTable) (messages uint64) {
	type commit struct{ Source struct{ Messages uint64 } }
	for _, each := range read[commit](r.job, "log", table.name) {
		messages += each.Source.Messages
	}
	return messages
}

// relocateAndBack moves the warehouse away, where an outside reader must find the model's rows, and back again.
func (r *productRun) relocateAndBack() {
	r.settleAll()
	r.stopLakemill()
	const away = "s3://lake/a place/further away"
	r.moveWarehouse(r.warehouse, away)
	for _, table := range r.tables {
		if stored := readPlace(r.t, r.bucket, away, table.name); stored != nil {
			r.requireNone(table.compareRows(stored.namedRows()), "the relocated "+table.name+" differs from its model")
		}
	}
	r.moveWarehouse(away, r.warehouse)
	r.publishGood()
	r.startLakemill()
}

// moveWarehouse sometimes kills `lakemill relocate` at one of its writes, and runs it again.
func (r *productRun) moveWarehouse(from, to string) {
	r.note("the warehouse moves to %s", to)
	r.bucket.move(r.t, from, to)
	if r.oneIn(2) {
		var writesLeft atomic.Int32
		writesLeft.Store(int32(r.between(2, 30)))
		lands := r.oneIn(2)
		victim := make(chan *process, 1)
		r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
			if request.Method != http.MethodPut || writesLeft.Add(-1) != 0 {
				pass(w)
				return
			}
			if lands {
				pass(httptest.NewRecorder())
			}
			(<-victim).kill()
		})
		command := spawn(r.t, r.command("relocate", "--warehouse", to))
		victim <- command
		if command.wait() != 0 {
			require.Empty(r.t, strings.TrimSpace(command.stderr.String()))
			r.outcome("relocate was killed")
		}
		r.store.set(nil)
	}
	r.attempt([]string{"relocate", "--warehouse", to})
}

// backfillAgain publishes a folder with --once, sometimes through a kill of lakemill and of the command, and then again.
func (r *productRun) backfillAgain() {
	table := r.anyTable()
	r.settle(table)
	target := ingestTarget(table, "")
	folder := fmt.Sprint("backfill", r.lastID)
	// Each small file is one message.
	for number := range r.between(1, 3) {
		batch := []*productEvent{r.newEvent(target), r.newEvent(target)}
		r.file(fmt.Sprintf("%s/%d.jsonl", folder, number), batch[0].text, batch[1].text)
		table.waiting = append(table.waiting, &productMessage{subject: target.subject, sentAt: time.Now(), events: batch, ingest: true})
		r.note("%s/%d.jsonl %s %s", folder, number, batch[0].text, batch[1].text)
	}

	publish := []string{"publish", table.name, folder, "--once"}
	if r.oneIn(2) {
		r.killAt(r.anyWrite(table), func(killed func() bool) bool {
			command := spawn(r.t, r.command(publish...))
			defer command.kill()
			return r.awhile(5*time.Second, func() bool { return killed() || !command.running() }) && killed()
		})
	}
	// A reject makes the command exit 1. Whether the reject is right is checked with the table.
	if result := r.try(publish...); result.status != 0 && !strings.Contains(result.stderr, "lakemill rejects list") {
		r.requireExcused("publish", result.stderr)
	}
	require.Contains(r.t, r.run(publish...), "committed 0 events")
}
