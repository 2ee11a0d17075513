package e2e

// The model test's steps for the everyday commands.

import (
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
