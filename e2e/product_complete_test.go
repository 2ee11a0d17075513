package e2e

// The model test's checks of completeThrough: it is never past a message that the table lacks, and it moves on with no commit.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// mustHave reports whether a table that is complete through a time must have a message. One of the user's stream counts only
// if the table is known to have read its subject ever since it was sent.
func (t *productTable) mustHave(message *productMessage, through time.Time) bool {
	wasRead := message.wasRead && t.owes(message) && message.sentAt.After(t.filtersChangedAt)
	wasStored := !message.storedBy.IsZero() && !message.storedBy.After(through)
	return (message.ingest || wasRead) && !message.trimmed && wasStored
}

// requireNotAhead asks how complete a table is while messages may wait, and requires the rows of those before that time.
func (r *productRun) requireNotAhead(table *productTable) {
	var reply events.WaitReply
	answer, err := r.conn.Request(events.WaitSubject(events.Table(table.name)), []byte(`{"through": "2999-01-01T00:00:00Z"}`), 2*time.Second)
	if err == nil {
		reply = parseLines[events.WaitReply](r.t, string(answer.Data))[0]
	}
	if reply.CompleteThrough == nil {
		return
	}

	var due []*productEvent
	for _, message := range table.waiting {
		if table.mustHave(message, *reply.CompleteThrough) {
			due = append(due, message.events...)
		} else if table.owes(message) {
			r.outcomes.add("completeThrough stood before a message")
		}
	}
	due = slices.DeleteFunc(due, func(event *productEvent) bool { return !table.surelyGivesRow(event) })
	if len(due) == 0 {
		return
	}
	r.outcomes.add("completeThrough stood after a message that no flush had covered")
	stored := r.readTable(table)
	require.NotNil(r.t, stored, "%s is complete through %s, and does not exist", table.name, reply.CompleteThrough)
	for _, event := range due {
		isIt := func(row lakeRow) bool { return fmt.Sprint(stored.named(row)["id"]) == fmt.Sprint(event.row["id"]) }
		require.True(r.t, slices.ContainsFunc(stored.rows, isIt), "%s is complete through %s, and lacks %s",
			table.name, reply.CompleteThrough, event.text)
	}
}

// surelyGivesRow is false for a waiting event that may be left out, or may lose to another of its key.
func (t *productTable) surelyGivesRow(event *productEvent) bool {
	_, wasDeleted := t.deletedAt[event.key]
	if event.flaw != flawless || event.deletes || t.ordered && (wasDeleted || t.rows[event.key] != nil) {
		return false
	}
	isRival := func(other *productEvent) bool { return other != event && other.key == event.key }
	return !slices.ContainsFunc(t.waiting, func(m *productMessage) bool { return slices.ContainsFunc(m.events, isRival) })
}

// requireComplete is for a table that has just been drained. It must be complete through now, with no further commit.
func (r *productRun) requireComplete(table *productTable) {
	_, err := r.client.Wait(r.ctx(), table.name, time.Now())
	if !errors.Is(err, client.ErrNoTable) {
		require.NoError(r.t, err, "the wait for %s", table.name)
	}
}

// noteOwed keeps the messages that a table is about to be seen to take, for requireEventsNotAhead.
func (t *productTable) noteOwed() {
	for _, message := range t.waiting {
		if t.mustHave(message, time.Now()) {
			t.owed = append(t.owed, message)
		}
	}
}

// requireEventsNotAhead requires that no commit event is complete through a message which only a later commit can have taken.
func (r *productRun) requireEventsNotAhead(table *productTable) {
	var hub []events.Commit
	if table.tookRouted {
		hub = read[events.Commit](r.job, "log", productHub)
	}
	for i, commit := range table.heard {
		if commit.CompleteThrough == nil {
			continue
		}
		r.outcomes.add("a commit event had completeThrough")
		byThen := slices.DeleteFunc(slices.Clone(hub), func(c events.Commit) bool { return c.CommittedAt.After(commit.CommittedAt) })
		for _, message := range table.owed {
			takers := table.heard[:i+1]
			if message.routed {
				takers = byThen
			}
			if !message.storedBy.After(*commit.CompleteThrough) {
				require.True(r.t, slices.ContainsFunc(takers, message.mayBeIn), "commit %d of %s is complete through %s, and lacks %s #%d",
					commit.SequenceNumber, table.name, commit.CompleteThrough, message.subject, message.sequence)
			}
		}
	}
}

// mayBeIn goes by a commit's range of its stream, and by its shard.
func (m *productMessage) mayBeIn(commit events.Commit) bool {
	source := commit.Source
	if source == nil || m.ingest != (source.Stream == events.IngestStream) {
		return false
	}
	isShards := commit.Shard == 0 || strings.HasSuffix(m.subject, fmt.Sprint(".", commit.Shard))
	return isShards && source.FirstSequence <= m.sequence && m.sequence <= source.LastSequence
}
