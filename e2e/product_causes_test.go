package e2e

// The ways out of the model test's check: lakemill may reject an event, refuse a step or fail a table, but only by
// name, and only for a cause that the steps gave it.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/client"
)

// productCauses records what the steps did to a table that may excuse a reject, a refusal or a failure.
type productCauses struct {
	// onMismatch has each value of lakemill.on-mismatch since the table was last checked. The last is in force.
	onMismatch []string
	// changedType has the columns that got a fraction or were retyped, and sortedBy those of an engine's sort orders.
	changedType map[string]bool
	sortedBy    map[string]bool
	// storeFaulted is set from a store fault until the table's next check.
	storeFaulted bool
	// noGrace is set once cleaning may delete a snapshot's files under whoever is reading them.
	noGrace bool
	// allowsForbidden is set while the table has no requirement.
	allowsForbidden bool
	// engineDeleted is set once an engine has written a delete file.
	engineDeleted bool

	// passed is a sequence of the user's stream that the table is sure to have passed, with the filters that it has had
	// since filtersChangedAt. mayHaveGap is set once the stream is trimmed beyond it.
	passed           uint64
	filtersChangedAt time.Time
	mayHaveGap       bool
}

func (c *productCauses) mismatchNow() string { return c.onMismatch[len(c.onMismatch)-1] }

func (c *productCauses) mayReject(event *productEvent) bool {
	if event.flaw == flawForbidden {
		return !c.allowsForbidden
	}
	return event.flaw == flawUnusable || mayNotFit(event) && slices.Contains(c.onMismatch, "reject")
}

func (c *productCauses) mayLand(event *productEvent) bool {
	if event.flaw == flawForbidden {
		return c.allowsForbidden
	}
	return event.flaw != flawUnusable && (event.flaw != flawMisfit || slices.Contains(c.onMismatch, "rescue"))
}

func mayNotFit(event *productEvent) bool {
	return event.flaw == flawMisfit || event.flaw == flawFraction
}

// mayFailOnMismatch reports whether a value that may not fit waits under lakemill.on-mismatch=fail.
func (t *productTable) mayFailOnMismatch() bool {
	return t.mismatchNow() == "fail" && slices.ContainsFunc(t.waiting, func(m *productMessage) bool {
		return t.owes(m) && slices.ContainsFunc(m.events, mayNotFit)
	})
}

// The words by which lakemill names a cause.
const (
	wordsOfGap          = "dropped messages before they were read"
	wordsOfMismatch     = "lakemill.on-mismatch"
	wordsOfNoKey        = "recordkey.field"
	wordsOfSingleWriter = "optimistic_concurrency_control"
	// wordsOfStoreFault is the message of each error that a step makes the store give.
	wordsOfStoreFault = "a fault that the test injected"
)

// drain commits all that a table owes. If the table has failed for a cause that the steps gave it, drain does what the
// manual tells an operator to do. Any other failure ends the run.
func (r *productRun) drain(table *productTable) {
	const mostFailures = 5
	mismatch := table.mismatchNow()
	for failures := 0; ; failures++ {
		delivered := r.flushHub(table)
		err := r.client.Flush(r.ctx(), table.name)
		flushed := err == nil || errors.Is(err, client.ErrNoTable)
		if flushed && delivered {
			break
		}
		if flushed {
			require.Less(r.t, failures, mostFailures, "the hub keeps failing over %s, which does not", table.name)
			continue
		}
		require.ErrorIs(r.t, err, client.ErrTableFailed, "the flush of %s", table.name)
		require.Less(r.t, failures, mostFailures, "%s keeps failing: %v", table.name, err)
		r.mend(table, err.Error())
	}
	if table.mismatchNow() != mismatch {
		r.setOnMismatch(table, mismatch)
	}
	if r.readsRoutes() {
		r.excuseUnlisted(table)
	}
}

// excuseUnlisted is for routed messages that were trimmed before lakemill had seen their subject. It cannot know whose
// they were, so it need not fail their table, but `status` must then name their sequences.
func (r *productRun) excuseUnlisted(table *productTable) {
	unlisted := func(m *productMessage) bool { return m.trimmed && table.owes(m) && !table.hasTaken[m.subject] }
	for _, message := range table.waiting {
		if !unlisted(message) {
			continue
		}
		what := fmt.Sprintf("`status` to warn of the trimmed message #%d, since %s has not failed over it", message.sequence, table.name)
		eventually(r.t, what, func() bool { return r.statusWarnsOf(message.sequence) })
		r.outcome("status warned of a trimmed message on a new subject")
	}
	table.forget(unlisted)
}

func (r *productRun) statusWarnsOf(sequence uint64) bool {
	return slices.ContainsFunc(r.status().Warnings, func(warning string) bool {
		var first, last uint64
		_, err := fmt.Sscanf(warning, "the stream "+productStream+" dropped sequences %d to %d", &first, &last)
		return err == nil && first <= sequence && sequence <= last
	})
}

func (r *productRun) mend(table *productTable, failure string) {
	switch {
	case strings.Contains(failure, wordsOfGap) && table.mayHaveGap:
		r.outcome("a table failed over a gap")
		r.run("accept-gap", table.name)
		table.forget(func(m *productMessage) bool { return m.trimmed })
		table.mayHaveGap = false
	case strings.Contains(failure, wordsOfMismatch) && table.mayFailOnMismatch():
		r.outcome("a table failed over a mismatch")
		r.setOnMismatch(table, "rescue")
	case strings.Contains(failure, wordsOfStoreFault) && table.storeFaulted:
		r.outcome("a table failed over the store")
	default:
		r.t.Fatalf("%s failed, and the steps gave it no such cause: %s", table.name, failure)
	}
}

// productExcuse lets lakemill refuse a step with these words, if the steps gave it the cause.
type productExcuse struct {
	words string
	given bool
}

// cleanedMeanwhile excuses work that read a snapshot while cleaning took it. The checks still read the current one.
func (c *productCauses) cleanedMeanwhile() productExcuse {
	return productExcuse{"no such object", c.noGrace}
}

// requireExcused ends the run unless one of the excuses covers a refusal.
func (r *productRun) requireExcused(what, refusal string, excuses ...productExcuse) {
	for _, excuse := range excuses {
		if excuse.given && strings.Contains(refusal, excuse.words) {
			r.outcome(what + " was refused")
			r.note("%s", strings.TrimSpace(refusal))
			return
		}
	}
	r.t.Fatalf("%s was refused, and the steps gave no such cause: %s", what, refusal)
}

// attempt runs a command, and reports whether it succeeded. It may fail only with one of the excuses.
func (r *productRun) attempt(args []string, excuses ...productExcuse) bool {
	r.note("lakemill %s", strings.Join(args, " "))
	result := r.try(args...)
	if result.status != 0 {
		r.requireExcused(args[0], result.stderr, excuses...)
	}
	return result.status == 0
}
