package commit

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// An engine's rollback only moves main, and so has no sequence number. A subscriber takes an event without a new one
// for a repeat. So lakemill records each rollback in a snapshot, which is announced like any other.

// undoneBetween counts the ancestors of one snapshot, itself included, that are no ancestors of another, which may be
// nil. It sees only what the metadata holds.
func undoneBetween(m *catalog.Metadata, from, to *catalog.Snapshot) (undone Undone) {
	// The bound keeps parents that form a circle from being followed for ever.
	for steps := 0; from != nil && steps < 2*len(m.Snapshots); steps++ {
		switch {
		case to != nil && from.ID == to.ID:
			return undone
		case to != nil && to.Sequence > from.Sequence:
			to = m.Snapshot(to.Parent())
		default:
			undone.Add(from)
			from = m.Snapshot(from.Parent())
		}
	}
	return undone
}

// isRollback reports whether main's move to a snapshot that the table had already, or to none, is to be recorded. The
// exception is a fast-forward to a branch, whose snapshots were announced as they came.
func isRollback(head *catalog.Table, next *catalog.Metadata) bool {
	if head.Current() == nil && next.Current() == nil || next.CurrentSnapshotID == head.CurrentSnapshotID {
		return false
	}
	target := next.Current()
	if target == nil {
		return true
	}
	if head.Snapshot(target.ID) == nil {
		return false
	}
	fastForwards := target.Summary()[SummaryBranch] != "" && undoneBetween(head.Metadata, head.Current(), target).Commits == 0
	return !fastForwards
}

// checkNotBackToUndone keeps main from coming to build on a commit that a rewind has undone, since that commit's
// events land again.
func checkNotBackToUndone(head *catalog.Table, next *catalog.Metadata) error {
	state, err := StateOf(head)
	if err != nil || next.CurrentSnapshotID == head.CurrentSnapshotID {
		return err
	}
	// A lakemill that has this one as its catalog brings the state that goes with its rewind.
	if next.Properties[StateProperty] != head.Properties[StateProperty] {
		return nil
	}
	at := next.Current()
	for steps := 0; at != nil && len(state.Undone) > 0 && steps < len(next.Snapshots); steps++ {
		if state.Undone.Has(at.Sequence) && at.Summary()[SummaryBranch] == "" {
			return Invalid("main of %s cannot build on the snapshot %d: `lakemill rewind` has undone it, and its events would be "+
				"there twice; use `lakemill rewind`", head.Name, at.ID)
		}
		at = next.Snapshot(at.Parent())
	}
	return nil
}

// recordRollback adds the snapshot that tells of a rollback through the gateway to the rollback's own version. It has
// the target's files, and is on no branch: the engine finds main where it has put it.
func (e *engineCommit) recordRollback(ctx context.Context, head *catalog.Table, next *catalog.Metadata) error {
	target := next.Current()
	previous := next.LastSequence
	next.LastSequence++
	fields := catalog.SnapshotFields{
		ID:          1 + rand.Int64N(maxID),
		Sequence:    next.LastSequence,
		TimestampMS: next.LastUpdatedMS,
		SchemaID:    next.CurrentSchemaID,
	}
	if target != nil {
		fields.ParentID = &target.ID
	}
	// The list of an attempt that loses its race is an orphan, as the engine's own are.
	listKey := fmt.Sprintf("%smetadata/rollback-%d-list.avro", catalog.Folder(head.Name), fields.ID)
	fields.ManifestList = head.URL(listKey)
	list, counts, err := listAgain(ctx, head, target, fields)
	if err != nil {
		return blameEngine(err)
	}
	if err := e.store.Put(ctx, listKey, store.Bytes(list)); err != nil {
		return err
	}

	summary := catalog.Summary{
		"operation":     Overwrite,
		SummaryOrigin:   string(events.OriginOutside),
		SummaryOutside:  "true",
		SummaryCause:    string(events.CauseRollback),
		SummaryPrevious: strconv.FormatInt(previous, 10),
		SummaryVersion:  strconv.FormatInt(head.Version+1, 10),
	}
	maps.Copy(summary, counts)
	summary.Add(SummaryAllRejected, AllRejected(head.Metadata))
	if names := e.policy.PostHooks; len(names) > 0 {
		summary[SummaryPostHooks] = strings.Join(names, ",")
	}
	undoneBetween(head.Metadata, head.Current(), target).summarize(summary, head.Current(), target)
	next.Snapshots = append(next.Snapshots, catalog.NewSnapshot(fields, summary))
	return nil
}

// rollback is a move of main from one snapshot to another that does not descend from it.
type rollback struct{ from, to *catalog.Snapshot }

// untoldRollbacks returns those that engines have made in a REST catalog since lakemill's last commit, oldest first.
func untoldRollbacks(head *catalog.Table) (found []rollback) {
	if !head.Outside {
		return nil
	}
	var own *catalog.Snapshot
	for _, snapshot := range slices.Backward(head.Snapshots) {
		if summary := snapshot.Summary(); summary[SummaryOrigin] != "" {
			if summary[SummaryOutside] != "" {
				return nil // the catalog is the gateway of another lakemill, which records them itself
			}
			own = snapshot
			break
		}
	}
	if own == nil {
		return nil
	}

	// The log has each move of main. An engine that expires snapshots may have cut it short.
	moves := head.SnapshotLog
	isOwn := func(entry catalog.SnapshotLogEntry) bool { return entry.SnapshotID == own.ID }
	if at := slices.IndexFunc(moves, isOwn); at >= 0 {
		moves = moves[at+1:]
	}
	moves = append(slices.Clone(moves), catalog.SnapshotLogEntry{SnapshotID: head.CurrentSnapshotID})
	from := own
	for _, move := range moves {
		to := head.Snapshot(move.SnapshotID)
		if to == nil {
			continue
		}
		if to.Sequence < from.Sequence {
			found = append(found, rollback{from: from, to: to})
		}
		from = to
	}
	return found
}

// HasUntoldRollback reports whether an engine has rolled a table back in a REST catalog since lakemill's last commit.
func HasUntoldRollback(head *catalog.Table) bool { return len(untoldRollbacks(head)) > 0 }

// summarizeRollbacks makes lakemill's next snapshot in a REST catalog tell of the rollbacks before it, as one.
func summarizeRollbacks(summary catalog.Summary, head *catalog.Table) {
	rollbacks := untoldRollbacks(head)
	if len(rollbacks) == 0 {
		return
	}
	var total Undone
	furthest := rollbacks[0].to
	for _, r := range rollbacks {
		total.merge(undoneBetween(head.Metadata, r.from, r.to))
		if r.to.Sequence < furthest.Sequence {
			furthest = r.to
		}
	}
	total.record(summary, furthest)
}

// RecordRollbacks commits an empty snapshot if engines have rolled a table back in a REST catalog since lakemill's last
// commit. It returns the version after that, and announces nothing.
func (c *Committer) RecordRollbacks(ctx context.Context, head *catalog.Table, owner string, policy Policy) (*catalog.Table, error) {
	if !HasUntoldRollback(head) {
		return head, nil
	}
	shape := Shape{Columns: head.Columns(), Spec: head.Spec(head.DefaultSpecID)}
	change := &Change{Kind: Rollback, Cause: events.CauseRollback, Shape: shape}
	return c.Run(ctx, Transaction{Policy: policy, Change: change, Base: head, Owner: owner})
}

func checkRollbackUntold(head *catalog.Table, _ State, _ *Change) error {
	if !HasUntoldRollback(head) {
		return stale("another commit has told of the rollback")
	}
	return nil
}
