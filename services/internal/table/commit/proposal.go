package commit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Proposal is an engine's commit. It returns the metadata that is to follow head, or why there is none.
// The table may not exist yet.
type Proposal func(head *catalog.Table) (*catalog.Metadata, error)

// maxProposals bounds the proposals that wait for one table. Each holds one of the gateway's request slots, so
// with no bound a table whose hook hangs would take them all.
const maxProposals = 32

// engineCommit is one proposal on its way through the loop.
type engineCommit struct {
	proposal Proposal
	store    store.Store
	policy   Policy
	outbox   Outbox
	// ignoresEqualityDeletes is as in Transaction.
	ignoresEqualityDeletes bool

	// changes has each new snapshot as it was checked and given to the hooks, by its id.
	changes map[int64]*engineChange
	// tried is the last attempt's metadata, and triedAfter the sequence number that it followed.
	tried      *catalog.Metadata
	triedAfter int64
}

// propose commits what an engine asks for, with the checks, hooks and summary of any other commit.
//
// The hooks run inside the lock: an engine's commit names its parent, so it would lose against every
// commit that a writer made meanwhile.
func (c *Committer) propose(ctx context.Context, tx *Transaction) (*catalog.Table, error) {
	waiting := c.proposals.Add(1)
	defer c.proposals.Add(-1)
	if waiting > maxProposals {
		return nil, stale("%d other commits to %s are waiting, perhaps for a hook; try again", maxProposals, c.Table)
	}
	e := engineCommit{proposal: tx.Proposal, store: c.Store, policy: tx.Policy, outbox: tx.Outbox, changes: map[int64]*engineChange{}}
	e.ignoresEqualityDeletes = tx.IgnoresEqualityDeletes
	return c.loop(ctx, tx.Policy.Lock, func(head *catalog.Table) (*catalog.Metadata, error) { return e.next(ctx, head) })
}

// next returns the version that follows head, or nil if there is nothing to commit.
func (e *engineCommit) next(ctx context.Context, head *catalog.Table) (*catalog.Metadata, error) {
	// A conflict can be with the last attempt itself, which landed and whose reply was lost.
	if e.tried != nil && e.tried.LastSequence > e.triedAfter {
		landed, err := hasLanded(ctx, head, e.tried.UUID, e.tried.Newest().ID, e.triedAfter)
		if landed || err != nil {
			return nil, err
		}
	}

	next, err := e.proposal(head)
	if next == nil || err != nil {
		return nil, err
	}
	if err := e.admit(ctx, head, next); err != nil {
		return nil, err
	}
	e.tried = next
	e.triedAfter = head.LastSequence
	return next, nil
}

// admit checks the metadata that the engine proposes, and gives its new snapshots lakemill's summary.
func (e *engineCommit) admit(ctx context.Context, head *catalog.Table, next *catalog.Metadata) error {
	// A table that does not exist has no writer yet.
	if head.Exists() && !e.policy.Optimistic {
		return singleWriter(head.Name, "outside")
	}
	added := catalog.Missing(next.Snapshots, head.Metadata)
	if err := protectState(head, next, added); err != nil {
		return err
	}
	if err := protectReplacements(head, next, added); err != nil {
		return err
	}
	// A lakemill that has this one as its catalog writes its own mirrors, and changes their state with each commit.
	if e.policy.MirrorsPostgres && head.Exists() && next.Properties[StateProperty] == head.Properties[StateProperty] {
		if err := checkMirrorKept(head, next, added); err != nil {
			return err
		}
	}

	if err := checkNotBackToUndone(head, next); err != nil {
		return err
	}
	previous := head.LastSequence
	for _, snapshot := range added {
		change, err := e.examine(ctx, head.With(next), snapshot)
		if err != nil {
			return err
		}
		fields := snapshot.SnapshotFields
		fields.SchemaID, err = schemaOfNew(next, snapshot)
		if err != nil {
			return err
		}
		summary := e.summarize(head, next, snapshot, change, previous)
		next.Snapshots[slices.Index(next.Snapshots, snapshot)] = catalog.NewSnapshot(fields, summary)
		previous = snapshot.Sequence
	}

	if isRollback(head, next) {
		if err := e.recordRollback(ctx, head, next); err != nil {
			return err
		}
	}
	// What an engine expires is announced and archived first, so the history keeps no gap.
	expired := catalog.Missing(head.Snapshots, next)
	if len(expired) == 0 {
		return nil
	}
	if err := e.outbox.Publish(ctx, head); err != nil {
		return err
	}
	return head.Archive(ctx, e.store, expired)
}

// byLakemill reports whether a snapshot is that of another lakemill, which has this one as its catalog.
func byLakemill(summary catalog.Summary) bool {
	origin := events.Origin(summary[SummaryOrigin])
	return origin == events.OriginWriter || origin == events.OriginUpkeep
}

// protectState lets only a lakemill change the table's State, and only together with a snapshot. No epoch goes back.
func protectState(head *catalog.Table, next *catalog.Metadata, added []*catalog.Snapshot) error {
	if _, dropping := next.Properties[file.DroppedProperty]; dropping {
		return Invalid("the property %s is lakemill's own", file.DroppedProperty)
	}
	state, err := StateOf(head)
	if err != nil {
		return err
	}
	switch {
	case !head.Exists():
		// A table that copies another's properties does not have its events.
		state.LastMinor = time.Now().UTC().Truncate(time.Millisecond)
		state.LastFull = state.LastMinor
		return state.Store(next)
	case next.Properties[StateProperty] == head.Properties[StateProperty]:
		return nil
	case len(added) != 1 || !byLakemill(added[0].Summary()) || next.Properties[StateProperty] == "":
		return Invalid("the property %s holds the stream position, and only lakemill may change it", StateProperty)
	}
	theirs, err := StateOf(head.With(next))
	if err != nil {
		return Invalid("%v", err)
	}
	return theirs.Fenced(state.Epochs).Store(next)
}

// protectReplacements lets only a lakemill change the list of field ids that the table has given up.
func protectReplacements(head *catalog.Table, next *catalog.Metadata, added []*catalog.Snapshot) error {
	switch {
	case !head.Exists():
		// A table that copies another's properties has field ids of its own.
		delete(next.Properties, replacedProperty)
	case next.Properties[replacedProperty] == head.Properties[replacedProperty]:
	case len(added) != 1 || !byLakemill(added[0].Summary()):
		return Invalid("the property %s lists the field ids that columns have given up, and only lakemill may change it", replacedProperty)
	}
	return nil
}

// schemaOfNew returns the schema to store an engine's new snapshot with. Naming one is optional, and a retry
// may name an outdated one, so a new snapshot is judged by its files and not by the schema that it names.
func schemaOfNew(next *catalog.Metadata, snapshot *catalog.Snapshot) (int, error) {
	former, err := FormerIDs(next)
	if slices.ContainsFunc(former, func(f FormerID) bool { return snapshotHas(next, snapshot, f.ID) }) {
		return next.CurrentSchemaID, nil
	}
	return snapshot.SchemaID, err
}

// examine checks a new snapshot's files, and runs the hooks on them. It does so once, however many attempts there are.
func (e *engineCommit) examine(ctx context.Context, next *catalog.Table, snapshot *catalog.Snapshot) (*engineChange, error) {
	if known := e.changes[snapshot.ID]; known != nil {
		return known, nil
	}
	summary := snapshot.Summary()
	change := &engineChange{Change: Change{
		Kind:      Engine,
		ID:        cmp.Or(summary[SummaryCommitID], uuid.NewString()),
		Operation: summary["operation"],
		Shape:     Shape{Columns: next.Columns(), Spec: next.Spec(next.DefaultSpecID)},
	}}
	before := next.With(next.Clone())
	before.CurrentSnapshotID = snapshot.Parent()
	if err := change.inspect(ctx, before, snapshot); err != nil {
		return nil, blameEngine(err)
	}
	if e.ignoresEqualityDeletes {
		if err := change.checkNoEqualityDeleteIsLost(ctx, before); err != nil {
			return nil, err
		}
	}

	if e.policy.Hooks != nil && change.touchesFiles() {
		var err error
		change.tags, err = e.policy.Hooks(ctx, before, &change.Change)
		if err != nil {
			return nil, err
		}
	}
	e.changes[snapshot.ID] = change
	return change, nil
}

// summarize returns the summary to store a new snapshot with. previous is the sequence number before the snapshot's.
func (e *engineCommit) summarize(
	head *catalog.Table, next *catalog.Metadata, snapshot *catalog.Snapshot, change *engineChange, previous int64,
) catalog.Summary {
	summary := snapshot.Summary()
	// The parent of a rewind may be archived, and all of its files would then count as added.
	if !byLakemill(summary) || !IsRewind(snapshot) {
		maps.Copy(summary, change.counts)
	}
	if !byLakemill(summary) {
		// An engine may not set lakemill's keys, or the tags of hooks.
		maps.DeleteFunc(summary, func(key, _ string) bool {
			return strings.HasPrefix(key, "lakemill.") || strings.HasPrefix(key, TagPrefix)
		})
		summary[SummaryOrigin] = string(events.OriginOutside)
		summary.Add(SummaryRows, change.Rows)
		summary.Add(SummaryAllRejected, AllRejected(head.Metadata))
	}

	maps.Copy(summary, change.tags)
	summary[SummaryOutside] = "true"
	summary[SummaryPrevious] = strconv.FormatInt(previous, 10)
	summary[SummaryVersion] = strconv.FormatInt(head.Version+1, 10)
	if branch := branchOf(next, snapshot); branch != catalog.MainBranch {
		summary[SummaryBranch] = branch
	}

	if e.policy.Hooks != nil {
		summary[SummaryCommitID] = change.ID
	}
	if names := e.policy.PostHooks; len(names) > 0 {
		// The snapshot of another lakemill may name post-commit hooks already.
		summary[SummaryPostHooks] = strings.TrimPrefix(summary[SummaryPostHooks]+","+strings.Join(names, ","), ",")
	}
	return summary
}

// branchOf names a ref that a new snapshot is on, main if it can, and is "-" if there is none.
func branchOf(m *catalog.Metadata, snapshot *catalog.Snapshot) string {
	for _, name := range append([]string{catalog.MainBranch}, slices.Sorted(maps.Keys(m.Refs))...) {
		at := m.Snapshot(m.Refs[name].SnapshotID)
		for at != nil && at.Sequence > snapshot.Sequence && at.ParentID != nil {
			at = m.Snapshot(*at.ParentID)
		}
		if at != nil && at.ID == snapshot.ID {
			return name
		}
	}
	return "-"
}
