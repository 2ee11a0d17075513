package e2e

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// The model test's rewinds. Each goes back to a snapshot of its own step, so that it knows the messages since then.

// productMark is a snapshot to rewind to, with what the model had then, and the messages that the table has taken since.
type productMark struct {
	table      *productTable
	snapshotID int64
	content    productContent
	rejects    []*productEvent
	// checks and rewinds count those that came before it.
	checks, rewinds int
	since           []*productMessage
}

func (r *productRun) markForRewind() *productMark {
	table := r.anyTable()
	if !r.oneIn(4) {
		r.set(table, "lakemill.ingest.keep=1h")
	}
	r.publishOne(table, asUpsert)
	stored := r.withRows(table)
	return &productMark{
		table: table, snapshotID: stored.CurrentSnapshotID, content: table.clone(), rejects: slices.Clone(table.rejects),
		checks: len(table.checkpoints), rewinds: len(r.commitsWithCause(table.name, events.CauseRewind)),
	}
}

// goOn commits good and bad events after the mark, in one or more commits, and may widen a column or compact.
func (r *productRun) goOn(mark *productMark) {
	table := mark.table
	for range r.between(1, 3) {
		r.publishTo(r.anyIngestTarget(table), r.between(1, 3))
		if target := r.anyTarget(); target.table == table && !target.ingest() {
			r.publishTo(target, 2)
		}
		switch r.IntN(4) {
		case 0:
			r.publishOne(table, withFraction(table, r.wholeColumn(table)))
		case 1:
			r.publishOne(table, withMisfit)
		}
		r.settleAfter(mark)
	}
	if r.oneIn(3) {
		r.attempt([]string{"optimize", table.name, "--full"}, table.cleanedMeanwhile())
	}
}

func (r *productRun) settleAfter(mark *productMark) {
	for _, message := range mark.table.waiting {
		if mark.table.owes(message) {
			mark.since = append(mark.since, message)
		}
	}
	r.settle(mark.table)
}

func (m *productMark) command(flags ...string) []string {
	return append([]string{"rewind", m.table.name, "--yes", "--to", fmt.Sprint(m.snapshotID)}, flags...)
}

// lacksMessage asks the ingest stream whether purging has taken one of the messages since the mark.
func (r *productRun) lacksMessage(mark *productMark) bool {
	stream, err := r.js.Stream(r.ctx(), events.IngestStream)
	require.NoError(r.t, err)
	return slices.ContainsFunc(mark.since, func(m *productMessage) bool {
		_, err := stream.GetMsg(r.ctx(), m.sequence)
		return m.ingest && errors.Is(err, jetstream.ErrMsgNotFound)
	})
}

// afterRewind takes the model back if the table has been rewound, which it must have been once if the command succeeded.
func (r *productRun) afterRewind(mark *productMark, ended result, excuses ...productExcuse) (rewound bool) {
	table := mark.table
	made := len(r.commitsWithCause(table.name, events.CauseRewind)) - mark.rewinds
	require.LessOrEqual(r.t, made, 1, "one command has rewound %s twice", table.name)
	if ended.status == 0 {
		require.Equal(r.t, 1, made, "the rewinds of %s, after: %s", table.name, ended.stdout)
	} else {
		excuses = append(excuses, table.cleanedMeanwhile(), productExcuse{"no longer kept", table.noGrace},
			productExcuse{"lakemill.ingest.keep", made == 0 && r.lacksMessage(mark)},
			productExcuse{"are being purged", made == 0 && slices.ContainsFunc(mark.since, func(m *productMessage) bool { return m.ingest })})
		r.requireExcused("a rewind", ended.stderr, excuses...)
	}
	if made == 0 {
		return false
	}
	r.outcome("a table was rewound")
	table.productContent = mark.content.clone()
	table.rejects = slices.Clone(mark.rejects)
	table.waiting = slices.Concat(mark.since, table.waiting)
	table.checkpoints = table.checkpoints[:mark.checks]
	return true
}

func (r *productRun) tryRewind(mark *productMark, flags ...string) (rewound bool) {
	r.note("lakemill %v", mark.command(flags...))
	return r.afterRewind(mark, r.try(mark.command(flags...)...))
}

func (r *productRun) rewind() {
	mark := r.markForRewind()
	r.goOn(mark)
	r.tryRewind(mark)
	r.settle(mark.table)
}

// rewindWithFilter undoes a publisher's bug as the manual says.
func (r *productRun) rewindWithFilter() {
	mark := r.markForRewind()
	table := mark.table
	field := fmt.Sprint("bug", r.lastID)
	target := ingestTarget(table, "")
	bug := r.newEvent(target, withFlag(field, flawless))
	r.publish(target, r.newEvent(target), bug, r.newEvent(target))
	r.goOn(mark)

	r.run("pause", table.name)
	r.set(table, "lakemill.transform.filter=!has(event.spam) && !has(event."+field+")")
	if r.tryRewind(mark) {
		bug.flaw = flawFiltered
		r.check(table, nil)
		_, kept := r.loadMetadata(table).schema().FindFieldByName(field)
		require.False(r.t, kept, "the column of the undone event")
	}
	r.run("resume", table.name)
	r.settle(table)
}

// rewindIsRefused takes a message from the stream, or retypes a column. Only the second gives way to --force.
func (r *productRun) rewindIsRefused() {
	mark := r.markForRewind()
	table := mark.table
	r.goOn(mark)
	if r.oneIn(2) {
		stream, err := r.js.Stream(r.ctx(), events.IngestStream)
		require.NoError(r.t, err)
		gone := mark.since[slices.IndexFunc(mark.since, func(m *productMessage) bool { return m.ingest })]
		r.note("the stream loses %s up to #%d", gone.subject, gone.sequence)
		require.NoError(r.t, stream.Purge(r.ctx(), jetstream.WithPurgeSubject(gone.subject), jetstream.WithPurgeSequence(gone.sequence+1)))
		require.False(r.t, r.tryRewind(mark, "--force"), "a rewind without one of its messages")
		r.settle(table)
		return
	}
	sorted := productExcuse{"sort order", table.sortedBy["tax"]}
	if !r.attempt([]string{"retype", table.name, "tax", "string"}, sorted, table.cleanedMeanwhile()) {
		return
	}
	table.changedType["tax"] = true
	table.textColumns["tax"] = true
	require.False(r.t, r.afterRewind(mark, r.try(mark.command()...), productExcuse{"a retype", true}), "a rewind over a retype")
	r.settle(table)
	r.tryRewind(mark, "--force")
	r.settle(table)
}

// killDuringRewind leaves the command running, so that it asks the next lakemill for the same task.
func (r *productRun) killDuringRewind() {
	mark := r.markForRewind()
	r.goOn(mark)
	var rewinding *process
	write := productWrite{mark.table, r.oneOf(metadataWrite, metadataWrite, ".hold", "-list", "version-hint")}
	r.killAt(write, func(seen func() bool) bool {
		rewinding = spawn(r.t, r.command(mark.command()...))
		return r.awhile(3*time.Second, func() bool { return seen() || !rewinding.running() }) && seen()
	})
	ended := result{rewinding.wait(), rewinding.stdout.String(), rewinding.stderr.String()}
	r.afterRewind(mark, ended, productExcuse{"no answer", true})
	r.settle(mark.table)
}
