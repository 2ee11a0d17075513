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
)

// Proposal is an engine's commit. It returns the metadata that is to follow head, or why there is none.
// The table may not exist yet.
type Proposal func(head *catalog.Table) (*catalog.Metadata, error)

// maxProposals bounds the proposals that wait for one table. Each holds one of the gateway's request slots, so
// with no bound a table whose hook hangs would take them all.
const maxProposals = 32

// outsider is one proposal on its way through the loop.
type outsider struct {
	*Committer
	policy Policy
	outbox Outbox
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
	policy, propose := tx.Policy, tx.Proposal
	waiting := c.proposals.Add(1)
	defer c.proposals.Add(-1)
	if waiting > maxProposals {
		return nil, stale("%d other commits to %s are waiting, perhaps for a hook; try again", maxProposals, c.Table)
	}
	o := outsider{Committer: c, policy: policy, outbox: tx.Outbox, changes: map[int64]*engineChange{}}
	return c.loop(ctx, policy.Lock, func(head *catalog.Table) (*catalog.Metadata, error) {
		if o.tried != nil && o.tried.LastSequence > o.triedAfter {
			if landed, err := settle(ctx, head, o.tried.UUID, o.tried.Newest().ID, o.triedAfter); landed || err != nil {
				return nil, err
			}
		}
		next, err := propose(head)
		if err == nil && next != nil {
			err = o.admit(ctx, head, next)
		}
		if err != nil || next == nil {
			return nil, err
		}
		o.tried, o.triedAfter = next, head.LastSequence
		return next, nil
	})
}

func (o *outsider) admit(ctx context.Context, head *catalog.Table, next *catalog.Metadata) error {
	// A table that does not exist has no writer yet.
	if head.Exists() && !o.policy.Optimistic {
		return singleWriter(head.Name, "outside")
	}
	added := catalog.Missing(next.Snapshots, head.Metadata)
	if err := keepState(head, next, added); err != nil {
		return err
	}
	if err := keepReplacements(head, next, added); err != nil {
		return err
	}
	previous := head.LastSequence
	for _, snapshot := range added {
		change, err := o.examine(ctx, head.With(next), snapshot)
		if err != nil {
			return err
		}
		fields := snapshot.SnapshotFields
		fields.SchemaID, err = schemaOfNew(next, snapshot)
		if err != nil {
			return err
		}
		summary := o.summarize(head, next, snapshot, change, previous)
		next.Snapshots[slices.Index(next.Snapshots, snapshot)] = catalog.NewSnapshot(fields, summary)
		previous = snapshot.Sequence
	}
	// What an engine expires is announced and archived first, so the history keeps no gap.
	if leaving := catalog.Missing(head.Snapshots, next); len(leaving) > 0 {
		if err := o.outbox.Publish(ctx, head); err != nil {
			return err
		}
		return head.Archive(ctx, o.Store, leaving)
	}
	return nil
}

// byLakemill reports whether a snapshot is that of another lakemill, which has this one as its catalog.
func byLakemill(summary catalog.Summary) bool {
	origin := events.Origin(summary[SummaryOrigin])
	return origin == events.OriginWriter || origin == events.OriginUpkeep
}

// keepState lets only a lakemill change the stream position, and only together with a snapshot.
func keepState(head *catalog.Table, next *catalog.Metadata, added []*catalog.Snapshot) error {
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

// keepReplacements lets only a lakemill change the list of field ids that the table has given up.
func keepReplacements(head *catalog.Table, next *catalog.Metadata, added []*catalog.Snapshot) error {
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

// examine checks a new snapshot's files, and runs the hooks on them.
func (o *outsider) examine(ctx context.Context, next *catalog.Table, snapshot *catalog.Snapshot) (*engineChange, error) {
	if known := o.changes[snapshot.ID]; known != nil {
		return known, nil
	}
	summary := snapshot.Summary()
	change := &engineChange{Change: Change{
		ID: cmp.Or(summary[SummaryCommitID], uuid.NewString()), Operation: summary["operation"], Kind: Engine,
		Shape: Shape{Columns: next.Columns(), Spec: next.Spec(next.DefaultSpecID)},
	}}
	before := next.With(next.Clone())
	if before.CurrentSnapshotID = -1; snapshot.ParentID != nil {
		before.CurrentSnapshotID = *snapshot.ParentID
	}
	if err := inspect(ctx, before, snapshot, change); err != nil {
		return nil, err
	}
	if o.policy.Hooks != nil && len(change.Add)+len(change.Remove) > 0 {
		var err error
		if change.tags, err = o.policy.Hooks(ctx, before, &change.Change); err != nil {
			return nil, err
		}
	}
	o.changes[snapshot.ID] = change
	return change, nil
}

func (o *outsider) summarize(head *catalog.Table, next *catalog.Metadata, snapshot *catalog.Snapshot, change *engineChange, previous int64) catalog.Summary {
	summary := snapshot.Summary()
	maps.Copy(summary, change.counts)
	if !byLakemill(summary) {
		maps.DeleteFunc(summary, func(key, _ string) bool {
			return strings.HasPrefix(key, "lakemill.") || strings.HasPrefix(key, TagPrefix)
		})
		summary[SummaryOrigin] = string(events.OriginOutside)
		summary.Add(SummaryRows, change.Rows)
		summary.Add(SummaryAllRejected, AllRejected(head.Metadata))
	}
	maps.Copy(summary, change.tags)
	summary[SummaryOutside], summary[SummaryPrevious], summary[SummaryVersion] = "true", strconv.FormatInt(previous, 10), strconv.FormatInt(head.Version+1, 10)
	if o.policy.Hooks != nil {
		summary[SummaryCommitID] = change.ID
	}
	if names := o.policy.PostHooks; len(names) > 0 {
		summary[SummaryPostHooks] = strings.TrimPrefix(summary[SummaryPostHooks]+","+strings.Join(names, ","), ",")
	}
	if branch := branchOf(next, snapshot); branch != catalog.MainBranch {
		summary[SummaryBranch] = branch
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
