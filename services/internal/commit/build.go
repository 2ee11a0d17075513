package commit

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/partition"
	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/internal/store"
)

// The keys that lakemill adds to a snapshot's summary. A commit event can be made from them alone.
const (
	SummaryOrigin     = "lakemill.origin"
	SummaryRows       = "lakemill.rows"
	SummaryRejected   = "lakemill.rejected"
	SummaryRescued    = "lakemill.rescued"
	SummaryRejectFile = "lakemill.reject-file"
	SummaryStream     = "lakemill.stream"
	SummaryFirst      = "lakemill.first"
	SummaryLast       = "lakemill.last"
	SummaryPrevious   = "lakemill.previous"
	SummaryVersion    = "lakemill.version"
	SummaryCommitID   = "lakemill.commit-id"
	SummaryPostHooks  = "lakemill.post-hooks"
	// TagPrefix starts every key that a hook has set.
	TagPrefix          = "qbeast"
	SummaryShard       = "lakemill.shard"
	SummaryMisfit      = "lakemill.misfit"
	SummaryRun         = "lakemill.run"
	SummaryAllRejected = "lakemill.total-rejected"
)

// builder turns a change into the next metadata, once for each attempt.
type builder struct {
	store    store.Store
	change   *Change
	attempts int
	// added are the manifests of the added files, which every attempt shares.
	added []iceberg.ManifestFile
	// written are the keys of the other metadata files, by the URL of their attempt's manifest list.
	written map[string][]string
	listURL string
}

func (b *builder) next(ctx context.Context, head *catalog.Table) (*catalog.Metadata, error) {
	c := b.change
	state, err := StateOf(head)
	if err != nil {
		return nil, err
	}
	if err := Check(head, state, c); err != nil {
		return nil, err
	}
	b.attempts++
	next := head.Clone()
	applySchema(next, c)
	applySpec(next, c)
	state = state.Moved(c.Moves)
	state.Announced = max(state.Announced, c.Announced)
	if c.Retire != nil {
		state.Retired = c.Retire.Through
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	if c.Minor || !head.Exists() {
		state.LastMinor = now
	}
	if c.Full || !head.Exists() {
		state.LastFull = now
	}
	if c.Full {
		state.FullSequence = head.LastSequence + 1
	}
	if err := state.Store(next); err != nil {
		return nil, err
	}

	next.LastSequence++
	next.LastUpdatedMS = max(now.UnixMilli(), head.LastUpdatedMS+1)
	listKey := c.Write.metadataKey(fmt.Sprintf("list%d", b.attempts))
	b.listURL = head.URL(listKey)
	fields := catalog.SnapshotFields{
		ID: c.Write.ID, Sequence: next.LastSequence, TimestampMS: next.LastUpdatedMS,
		ManifestList: b.listURL, SchemaID: next.CurrentSchemaID,
	}
	if parent := head.Current(); parent != nil {
		fields.ParentID = &parent.ID
	}
	manifests, removed, err := b.manifests(ctx, head, next)
	if err != nil {
		return nil, err
	}
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(2, &list, fields.ID, fields.ParentID, &fields.Sequence, 0, manifests); err != nil {
		return nil, err
	}
	if err := b.put(ctx, listKey, list.Bytes()); err != nil {
		return nil, err
	}
	if _, err := head.RememberList(b.listURL, list.Bytes()); err != nil {
		return nil, err
	}

	next.Snapshots = append(next.Snapshots, catalog.NewSnapshot(fields, summarize(head, c, removed)))
	next.SnapshotLog = append(next.SnapshotLog, catalog.SnapshotLogEntry{TimestampMS: fields.TimestampMS, SnapshotID: fields.ID})
	main := next.Refs[catalog.MainBranch]
	main.SnapshotID, main.Type = fields.ID, "branch"
	next.Refs[catalog.MainBranch], next.CurrentSnapshotID = main, fields.ID
	return next, nil
}

// put writes a file that only the attempt in hand uses.
func (b *builder) put(ctx context.Context, key string, data []byte) error {
	if b.written == nil {
		b.written = map[string][]string{}
	}
	b.written[b.listURL] = append(b.written[b.listURL], key)
	return b.store.Put(ctx, key, store.Bytes(data))
}

// tidy deletes the files of the attempts that lost. One that stays is only an orphan.
func (b *builder) tidy(ctx context.Context, table *catalog.Table) {
	landed := table.Snapshot(b.change.Write.ID)
	for listURL, keys := range b.written {
		if landed == nil || listURL == landed.ManifestList || b.change.Write.policy.Cleaning == Never {
			continue
		}
		for _, key := range keys {
			_ = b.store.Delete(ctx, key)
		}
	}
}

func applySchema(next *catalog.Metadata, c *Change) {
	current := next.SchemaByID(next.CurrentSchemaID)
	if current != nil && current.Root.Covers(c.Columns) {
		return
	}
	stored := schema.Stored{Root: c.Columns.Clone()}
	for path := range stored.Root.All() {
		path.Last().Was = 0
	}
	if current != nil {
		stored.IdentifierIDs = current.IdentifierIDs
	}
	for _, known := range next.Schemas {
		stored.ID = max(stored.ID, known.ID+1)
	}
	next.Schemas, next.CurrentSchemaID = append(next.Schemas, catalog.NewSchema(stored)), stored.ID
	next.LastColumnID = max(next.LastColumnID, c.LastColumnID)
}

func applySpec(next *catalog.Metadata, c *Change) {
	if !slices.ContainsFunc(next.Specs, func(s partition.Spec) bool { return s.ID == c.Spec.ID }) {
		next.Specs = append(next.Specs, c.Spec)
	}
	for _, field := range c.Spec.Fields {
		next.LastPartitionID = max(next.LastPartitionID, field.ID)
	}
	if c.Origin == events.OriginWriter {
		next.DefaultSpecID = c.Spec.ID
	}
}

func summarize(head *catalog.Table, c *Change, removed []catalog.File) catalog.Summary {
	parent := head.Current().Summary()
	summary := catalog.Summary{"operation": c.Operation, SummaryOrigin: string(c.Origin)}
	for _, total := range []string{"total-records", "total-files-size", "total-data-files", "total-delete-files", "total-position-deletes", "total-equality-deletes"} {
		summary.Add(total, parent.Int(total))
	}
	count := func(files []catalog.File, sign int64, dataVerb, otherVerb string) {
		add := func(verb, what string, n int64) {
			summary.Add(verb+"-"+what, n)
			summary.Add("total-"+what, sign*n)
		}
		for _, file := range files {
			add(otherVerb, "files-size", file.FileSizeBytes())
			switch file.ContentType() {
			case iceberg.EntryContentData:
				add(dataVerb, "data-files", 1)
				add(dataVerb, "records", file.Count())
			case iceberg.EntryContentPosDeletes:
				add(otherVerb, "delete-files", 1)
				add(otherVerb, "position-deletes", file.Count())
			case iceberg.EntryContentEqDeletes:
				add(otherVerb, "delete-files", 1)
				add(otherVerb, "equality-deletes", file.Count())
			}
		}
	}
	count(c.Add, 1, "added", "added")
	count(removed, -1, "deleted", "removed")

	previous := int64(0)
	for _, snapshot := range head.Snapshots {
		previous = max(previous, snapshot.Sequence)
	}
	for key, n := range map[string]int64{
		SummaryRows: c.Rows, SummaryRejected: c.Rejected, SummaryRescued: c.Rescued, SummaryRun: c.Run, SummaryShard: int64(c.Shard),
		SummaryPrevious: previous, SummaryVersion: head.Version + 1, SummaryAllRejected: parent.Int(SummaryAllRejected) + c.Rejected,
	} {
		if n != 0 {
			summary.Add(key, n)
		}
	}
	if c.Retire != nil {
		summary.Add(SummaryAllRejected, -c.Retire.Count)
	}
	if c.Misfit != "" {
		summary[SummaryMisfit] = c.Misfit
	}
	maps.Copy(summary, c.tags)
	if names := c.Write.policy.PostHooks; len(names) > 0 {
		summary[SummaryPostHooks] = strings.Join(names, ",")
	}
	if c.Write.policy.Hooks != nil {
		summary[SummaryCommitID] = c.ID
	}
	if c.Rejected > 0 {
		summary[SummaryRejectFile] = path.Base(c.Write.RejectKey())
	}
	if c.Source != nil {
		summary[SummaryStream] = c.Source.Stream
		summary[SummaryFirst] = strconv.FormatUint(c.Source.FirstSequence, 10)
		summary[SummaryLast] = strconv.FormatUint(c.Source.LastSequence, 10)
	}
	return summary
}
