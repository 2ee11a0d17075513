package e2e

// The model test's followers: consumers that keep copies of a table from its changes alone.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// productFollowers are the copies of one table.
type productFollowers struct {
	// eager asks for what it lacks after every step, and so takes commits that are undone later. lazy asks only at a check.
	eager, lazy productFollower
	// byCommit asks for each commit in the table's log.
	byCommit productFollower
}

type productFollower struct {
	tableCopy
	// lastSequence is the sequence number of the last commit that byCommit has taken.
	lastSequence int64
}

func (r *productRun) followersOf(table string) *productFollowers {
	if r.followers == nil {
		r.followers = map[string]*productFollowers{}
	}
	if r.followers[table] == nil {
		start := productFollower{tableCopy: tableCopy{snapshotID: "0"}}
		r.followers[table] = &productFollowers{eager: start, lazy: start, byCommit: start}
	}
	return r.followers[table]
}

// followEagerly comes after each step.
func (r *productRun) followEagerly() {
	for _, table := range r.tables {
		if r.loadMetadata(table) != nil {
			r.catchUp(table, &r.followersOf(table.name).eager)
		}
	}
}

// follow brings all copies of a table up to date, and returns them by name.
func (r *productRun) follow(table *productTable) map[string]*productFollower {
	f := r.followersOf(table.name)
	r.catchUp(table, &f.eager)
	r.catchUp(table, &f.lazy)
	r.takeEachCommit(table, &f.byCommit)
	return map[string]*productFollower{"the eager follower": &f.eager, "the lazy follower": &f.lazy, "the follower by commit": &f.byCommit}
}

// checkFollowers requires that the copies of a table that has settled equal its model.
func (r *productRun) checkFollowers(table *productTable) {
	for name, follower := range r.follow(table) {
		r.requireNone(table.compareRows(follower.values()), fmt.Sprintf("%s of %s differs from the model", name, table.name))
	}
}

// checkMirrorFollowers requires that the copies of a mirror have the rows that an outside reader has found in it. A copy
// that has come to another snapshot meanwhile is left to the next check.
func (r *productRun) checkMirrorFollowers(mirror string, stored *lakeTable) {
	table := newProductTable(mirror)
	spell := func(rows []productRow) (spelled []string) {
		for _, row := range rows {
			spelled = append(spelled, fmt.Sprint(flattenRow(row)))
		}
		return spelled
	}
	for name, follower := range r.follow(table) {
		if follower.snapshotID == fmt.Sprint(stored.CurrentSnapshotID) {
			require.ElementsMatch(r.t, spell(stored.namedRows()), spell(follower.values()), "%s of %s", name, mirror)
			r.outcomes.add("a follower equalled " + mirror)
		}
	}
}

func (r *productRun) changesGateway() client.Gateway {
	return client.Gateway{URL: r.lakemill.httpURL()}
}

func (r *productRun) catchUp(table *productTable, f *productFollower) {
	err := r.takeChanges(f, func() (*client.Changes, error) {
		return r.changesGateway().ChangesAfter(r.ctx(), table.name, f.snapshotID)
	})
	if err != nil {
		r.loadAgain(table, f, err)
	}
}

func (r *productRun) takeEachCommit(table *productTable, f *productFollower) {
	for {
		log := read[events.Commit](r.job, "log", table.name)
		if f.lastSequence < 0 {
			at := slices.IndexFunc(log, func(c events.Commit) bool { return c.SnapshotID == f.snapshotID })
			f.lastSequence = log[at].SequenceNumber
		}
		err := r.takeCommits(table, f, log)
		if err == nil {
			return
		}
		r.loadAgain(table, f, err)
		f.lastSequence = -1 // the next log has the commit at which the load stands
	}
}

func (r *productRun) takeCommits(table *productTable, f *productFollower, log []events.Commit) error {
	for _, commit := range log {
		if commit.SequenceNumber <= f.lastSequence {
			continue
		}
		err := r.takeChanges(f, func() (*client.Changes, error) {
			return r.changesGateway().ChangesOf(r.ctx(), table.name, commit.SnapshotID)
		})
		if err != nil {
			return err
		}
		f.lastSequence = commit.SequenceNumber
	}
	return nil
}

// takeChanges also requires that no commit deletes a row and inserts it again.
func (r *productRun) takeChanges(f *productFollower, ask func() (*client.Changes, error)) error {
	changes, err := f.take(r.t, ask)
	deleted := map[string]bool{}
	for _, change := range changes {
		r.outcomes.add(fmt.Sprintf("a follower took a change: %s, by key: %t", change.Op, change.Key != nil))
		require.False(r.t, deleted[string(change.Row)], "a row was only carried over: %.300s", change.Row)
		deleted[string(change.Row)] = change.Op == events.OpDelete
		if change.SnapshotID != "" {
			clear(deleted)
		}
	}
	return err
}

// loadAgain requires that the changes are gone for a cause that the steps gave, and then does what the manual says.
func (r *productRun) loadAgain(table *productTable, f *productFollower, err error) {
	for errors.Is(err, client.ErrGone) {
		if strings.Contains(err.Error(), "erased") {
			log := read[events.Commit](r.job, "log", table.name)
			at := slices.IndexFunc(log, func(c events.Commit) bool { return c.SnapshotID == f.snapshotID })
			require.True(r.t, slices.ContainsFunc(log[at+1:], func(c events.Commit) bool { return c.Cause == events.CauseErase }), err)
			r.outcome("a follower loaded again after an erasure")
		} else {
			require.True(r.t, table.noGrace, err)
			r.outcome("a follower loaded again after cleaning")
		}
		f.rows = nil
		_, err = f.take(r.t, func() (*client.Changes, error) { return r.changesGateway().Load(r.ctx(), table.name) })
	}
	require.NoError(r.t, err, "a follower of %s", table.name)
}
