package commit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/drift"
)

// A rewind is a snapshot whose parent is its target, and which lists the target's manifests. So the undone commits
// stay in the table's history and are no ancestors of main, as after an engine's rollback. A snapshot that added the
// target's files again would not do: an engine that expires snapshots deletes what an ancestor of main has removed.

// Span is the commits with a sequence number above After, up to and including Through.
type Span struct {
	After   int64 `json:"after"`
	Through int64 `json:"through"`
}

// Spans are the commits that rewinds have undone, in the order of the rewinds.
type Spans []Span

// Has reports whether the commit with a sequence number is undone.
func (s Spans) Has(sequence int64) bool {
	return slices.ContainsFunc(s, func(span Span) bool { return sequence > span.After && sequence <= span.Through })
}

// LastRewind is the sequence number of the table's last rewind, or 0.
func (s State) LastRewind() int64 {
	if len(s.Undone) == 0 {
		return 0
	}
	return s.Undone[len(s.Undone)-1].Through + 1
}

// Position is the part of a table's State that goes with its rows. A rewind takes it back, and is refused if
// Received differs.
type Position struct {
	Checkpoints []Checkpoint      `json:"positions,omitempty"`
	Retired     int64             `json:"retired,omitempty"`
	Key         []int             `json:"key,omitempty"`
	Truncated   int64             `json:"truncated,omitempty"`
	Undone      Spans             `json:"undone,omitempty"`
	Published   Published         `json:"published,omitzero"`
	Received    map[string]uint64 `json:"received,omitempty"`
	Drift       drift.State       `json:"drift,omitzero"`
}

// Position returns that part of the state.
func (s State) Position() Position {
	return Position{
		Checkpoints: s.Checkpoints, Retired: s.Retired, Key: s.Key, Truncated: s.Truncated, Undone: s.Undone,
		Published: s.Published, Received: s.Received, Drift: s.Drift,
	}
}

// withPosition records the position in a snapshot of a REST catalog, which need not keep earlier metadata files. The
// ledger of published files is large and seldom changes, so only a snapshot that changes it has it.
func withPosition(snapshot *catalog.Snapshot, head *catalog.Table, next *catalog.Metadata) (*catalog.Snapshot, error) {
	before, err := StateOf(head)
	if err != nil {
		return nil, err
	}
	after, err := StateOf(head.With(next))
	if err != nil {
		return nil, err
	}
	summary := snapshot.Summary()
	if !reflect.DeepEqual(before.Published, after.Published) {
		ledger, _ := json.Marshal(after.Published) // numbers and text always encode
		summary[SummaryPublished] = string(ledger)
	}
	position := after.Position()
	position.Published = Published{}
	// The database's columns would be in every snapshot, and the next event tells them again.
	position.Drift = drift.State{Source: drift.Source{TableWideKey: after.Drift.TableWideKey}}
	text, err := json.Marshal(position)
	summary[SummaryPosition] = string(text)
	return catalog.NewSnapshot(snapshot.SnapshotFields, summary), err
}

// Restoration is what a Rewind goes back to. The change's Columns become the current schema. Its Add and Remove are
// only for the hooks: they are the files by which the target differed from the table when the write began.
type Restoration struct {
	Target   *catalog.Snapshot
	Position Position
	// AllRejected is what the function of that name gave at the target.
	AllRejected int64
	// Undone counts the commits that are undone, up to the version that the write began on.
	Undone Undone
}

// checkNotRewound applies to every change: what was planned before a rewind may rest on commits that are undone.
// A batch is planned long before its write begins, and a checkpoint may have come back to where the batch saw it.
func checkNotRewound(state State, c *Change) error {
	last := state.LastRewind()
	if last > c.Write.Sequence || c.Kind == Batch && last != c.LastRewind {
		return stale("it was rewound")
	}
	return nil
}

// checkRewind lets a rewind follow the commits that other shards and compaction have made since it was planned, and
// undo those too. Their messages need no count, since the rewind's hold has kept them on the ingest stream.
func checkRewind(head *catalog.Table, state State, c *Change) error {
	if !c.Write.hold.inForce(head, state) {
		return stale("the rewind took so long that the table's files and messages were no longer held for it")
	}
	since, ok := Since(head, c.Write.snapshotID)
	if !ok || int64(len(since)) != head.LastSequence-c.Write.Sequence {
		return stale("its history changed during the rewind")
	}
	for _, snapshot := range since {
		summary := snapshot.Summary()
		source := SourceOf(summary)
		tookIngest := source != nil && source.Stream == events.IngestStream && summary[SummaryRouted] == ""
		if !tookIngest && !KeepsRows(summary) || source != nil && !tookIngest {
			return stale("it was changed during the rewind")
		}
	}
	if !maps.Equal(state.Received, c.Restore.Position.Received) {
		return stale("it has taken routed events during the rewind")
	}
	if !head.Columns().Equal(c.Before) {
		return stale("its columns changed during the rewind")
	}
	return nil
}

// restore takes the schema and the state of next back. next has the rewind's sequence number already.
func restore(head *catalog.Table, next *catalog.Metadata, state State, c *Change) (State, error) {
	position := c.Restore.Position
	state.Checkpoints = position.Checkpoints
	state.Retired = position.Retired
	state.Key = position.Key
	state.Drift = position.Drift
	state.Published = position.Published
	state.Truncated = position.Truncated
	state.Undone = append(slices.Clone(position.Undone), Span{After: c.Restore.Target.Sequence, Through: head.LastSequence})

	restoreSchema(head, next, c.Columns)
	return state, restoreReplacements(head.Metadata, next, state.Undone)
}

// restoreSchema leaves the last field id as it is, so that no later column gets the id of one that goes.
func restoreSchema(head *catalog.Table, next *catalog.Metadata, columns *schema.Field) {
	current := next.SchemaByID(next.CurrentSchemaID)
	if current.Root.Equal(columns) {
		return
	}
	schema.UpdateMapping(next.Properties, current.Root, columns)
	setSchema(head, next, schema.Stored{Root: columns, IdentifierIDs: current.IdentifierIDs})
}

// restoreReplacements marks the changes of type that are undone. Their columns give up the ids that they had got.
func restoreReplacements(head, next *catalog.Metadata, undone Spans) error {
	all, err := replacements(head)
	if err != nil {
		return err
	}
	former := formerIDs(head, all)
	for i := range all {
		all[i].Undone = undone.Has(all[i].Sequence)
	}
	for _, back := range replacedBetween(head.Columns(), next.Columns()) {
		all = append(all, replacement{Old: back.Old, New: back.New, Sequence: next.LastSequence})
		for _, f := range former {
			if f.Column.Last().ID == back.Old && f.ID != back.New && undone.Has(f.sequence) {
				all = append(all, replacement{Old: f.ID, New: back.New, Sequence: next.LastSequence})
			}
		}
	}
	if len(all) == 0 {
		return nil
	}
	data, err := store.EncodeRecord(all)
	next.Properties[replacedProperty] = string(data)
	return err
}

// writeRewind is writeSnapshot for a rewind.
func (b *builder) writeRewind(ctx context.Context, head *catalog.Table, next *catalog.Metadata) (*catalog.Snapshot, error) {
	c := b.change
	target := c.Restore.Target
	listKey := c.Write.metadataKey(fmt.Sprintf("list%d", b.attempts))
	b.listURL = head.URL(listKey)
	fields := catalog.SnapshotFields{
		ID:           c.Write.ID,
		ParentID:     &target.ID,
		Sequence:     next.LastSequence,
		TimestampMS:  next.LastUpdatedMS,
		ManifestList: b.listURL,
		SchemaID:     next.CurrentSchemaID,
	}
	list, counts, err := listAgain(ctx, head, target, fields)
	if err != nil {
		return nil, err
	}
	b.uploadForAttempt(ctx, listKey, list)

	undone := c.Restore.Undone
	since, _ := Since(head, c.Write.snapshotID) // checkRewind has found them
	for _, snapshot := range since {
		undone.Add(snapshot)
	}
	summary := summarize(head, c, counts)
	undone.summarize(summary, head.Current(), target)
	delete(summary, SummaryAllRejected)
	addUnlessZero(summary, map[string]int64{SummaryAllRejected: c.Restore.AllRejected})
	return catalog.NewSnapshot(fields, summary), nil
}

// listAgain returns the manifest list and the totals of a new snapshot with the files of an old one, which may be nil.
func listAgain(
	ctx context.Context, table *catalog.Table, old *catalog.Snapshot, fields catalog.SnapshotFields,
) (list []byte, counts catalog.Summary, err error) {
	manifests, err := table.Manifests(ctx, old)
	if err != nil {
		return nil, nil, err
	}
	totals, err := table.Totals(ctx, old)
	if err != nil {
		return nil, nil, err
	}
	counts = catalog.Summary{}
	counts.SetTotals(totals)
	list, err = table.EncodeList(fields, manifests)
	return list, counts, err
}

// IsRewind reports whether a snapshot is that of a rewind.
func IsRewind(snapshot *catalog.Snapshot) bool {
	return snapshot.Summary()[SummaryCause] == string(events.CauseRewind)
}
