package commit

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// builder turns a change into the next metadata, once for each attempt.
type builder struct {
	store    store.Store
	change   *Change
	remember bool
	attempts int
	// added are the manifests of the added files, which every attempt shares.
	added []iceberg.ManifestFile
	// written are the keys of the other metadata files, by the URL of their attempt's manifest list.
	written map[string][]string
	listURL string
	// puts are the attempt's files on their way to the store. Nothing names them until it commits.
	puts *errgroup.Group
}

func (b *builder) next(ctx context.Context, head *catalog.Table) (*catalog.Metadata, error) {
	b.puts = new(errgroup.Group)
	b.puts.SetLimit(4)
	defer func() { _ = b.puts.Wait() }() // also after a panic, none may outlast the write
	next, err := b.build(ctx, head)
	if lost := b.puts.Wait(); lost != nil {
		b.added = nil
		return nil, lost
	}
	return next, err
}

func (b *builder) build(ctx context.Context, head *catalog.Table) (*catalog.Metadata, error) {
	c := b.change
	state, err := StateOf(head)
	if err != nil {
		return nil, err
	}
	if err := checkChange(head, state, c); err != nil {
		return nil, err
	}
	b.attempts++
	next := head.Clone()
	// Each load of a table that does not exist makes up an id, and the write's files go by the one that it saw.
	if !head.Exists() {
		next.UUID = c.Write.uuid
	}
	applySchema(next, c)
	if err := recordReplacements(head.Metadata, next); err != nil {
		return nil, err
	}
	applySpec(next, c)
	if state = state.Fenced(c.epochs); c.Keyed != nil {
		c.Keyed.apply(next, &state, c.Write.Sequence)
	}
	state = state.Moved(c.Moves)
	state.Announced = max(state.Announced, c.announced)
	if c.Retire != nil {
		state.Retired = c.Retire.Through
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	if c.Minor || state.LastMinor.IsZero() {
		state.LastMinor = now
	}
	if c.Full || state.LastFull.IsZero() {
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
	counts, err := countsAfter(ctx, head, c.Add, removed)
	if err != nil {
		return nil, err
	}
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(2, &list, fields.ID, fields.ParentID, &fields.Sequence, 0, manifests); err != nil {
		return nil, err
	}
	b.put(ctx, listKey, list.Bytes())
	if _, err := head.RememberList(b.listURL, list.Bytes()); err != nil {
		return nil, err
	}

	next.Snapshots = append(next.Snapshots, catalog.NewSnapshot(fields, summarize(head, c, counts)))
	next.SnapshotLog = append(next.SnapshotLog, catalog.SnapshotLogEntry{TimestampMS: fields.TimestampMS, SnapshotID: fields.ID})
	main := next.Refs[catalog.MainBranch]
	main.SnapshotID, main.Type = fields.ID, "branch"
	next.Refs[catalog.MainBranch], next.CurrentSnapshotID = main, fields.ID
	return next, nil
}

// put writes a file that only the attempt in hand uses.
func (b *builder) put(ctx context.Context, key string, data []byte) {
	if b.written == nil {
		b.written = map[string][]string{}
	}
	b.written[b.listURL] = append(b.written[b.listURL], key)
	b.upload(ctx, key, data)
}

func (b *builder) upload(ctx context.Context, key string, data []byte) {
	b.puts.Go(func() error { return fault.Guard(func() error { return b.store.Put(ctx, key, store.Bytes(data)) }) })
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
