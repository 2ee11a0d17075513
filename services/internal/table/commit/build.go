package commit

import (
	"cmp"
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
	store          store.Store
	change         *Change
	cacheManifests bool

	// attempts counts the versions that were built, and is part of the names of their files.
	attempts int
	// added are the manifests of the added files, which every attempt shares. They are nil until they are written.
	added []iceberg.ManifestFile
	// attemptFiles are the keys of the other metadata files, by the URL of their attempt's manifest list.
	attemptFiles map[string][]string

	// listURL is that of the manifest list of the attempt in hand.
	listURL string
	// uploads are the attempt's files on their way to the store. Nothing names them until it commits.
	uploads *errgroup.Group
}

// next returns the version that follows head. All the files that it names are stored by then.
func (b *builder) next(ctx context.Context, head *catalog.Table) (*catalog.Metadata, error) {
	b.uploads = new(errgroup.Group)
	b.uploads.SetLimit(4)
	// No upload may outlast the write, also after a panic.
	defer func() { _ = b.uploads.Wait() }()

	next, err := b.build(ctx, head)
	filesErr := b.change.awaitFiles()
	manifestsErr := b.uploads.Wait()
	if uploadErr := cmp.Or(filesErr, manifestsErr); uploadErr != nil {
		b.added = nil
		return nil, uploadErr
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
	state.Differences = Differences(head, state)

	head, err = c.relisted(ctx, head)
	if err != nil {
		return nil, err
	}

	b.attempts++
	now := time.Now().UTC().Truncate(time.Millisecond)
	next := head.Clone()
	next.LastSequence++
	next.LastUpdatedMS = max(now.UnixMilli(), head.LastUpdatedMS+1)
	if !head.Exists() {
		// Each load of a table that does not exist makes up an id, and the write's files go by the one that it saw.
		next.UUID = c.Write.uuid
	}

	writeSnapshot := b.writeSnapshot
	if c.Restore != nil {
		writeSnapshot = b.writeRewind
		state, err = restore(head, next, state, c)
	} else {
		applySchema(head, next, c)
		// A new column may take the place and the name of one that is dropped, and is no change of that one's type.
		if !c.DropsColumns {
			err = recordReplacements(head.Metadata, next)
		}
	}
	if err != nil {
		return nil, err
	}
	applySpec(next, c)
	if err := state.after(c, next.LastSequence, now).Store(next); err != nil {
		return nil, err
	}

	snapshot, err := writeSnapshot(ctx, head, next)
	if err == nil && head.Outside {
		snapshot, err = withPosition(snapshot, head, next)
	}
	if err != nil {
		return nil, err
	}
	appendToMain(next, snapshot)
	c.dropRelisted(head, next)
	return next, nil
}

// writeSnapshot starts the uploads of the manifests and the manifest list, and returns the snapshot that names them.
func (b *builder) writeSnapshot(ctx context.Context, head *catalog.Table, next *catalog.Metadata) (*catalog.Snapshot, error) {
	c := b.change
	listKey := c.Write.metadataKey(fmt.Sprintf("list%d", b.attempts))
	b.listURL = head.URL(listKey)
	fields := catalog.SnapshotFields{
		ID:           c.Write.ID,
		Sequence:     next.LastSequence,
		TimestampMS:  next.LastUpdatedMS,
		ManifestList: b.listURL,
		SchemaID:     next.CurrentSchemaID,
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

	list, err := head.EncodeList(fields, manifests)
	if err != nil {
		return nil, err
	}
	b.uploadForAttempt(ctx, listKey, list)
	return catalog.NewSnapshot(fields, summarize(head, c, counts)), nil
}

// appendToMain makes a new snapshot the current one. The branch keeps its retention settings.
func appendToMain(next *catalog.Metadata, snapshot *catalog.Snapshot) {
	next.Snapshots = append(next.Snapshots, snapshot)
	next.SnapshotLog = append(next.SnapshotLog, catalog.SnapshotLogEntry{TimestampMS: snapshot.TimestampMS, SnapshotID: snapshot.ID})
	next.CurrentSnapshotID = snapshot.ID

	main := next.Refs[catalog.MainBranch]
	main.SnapshotID = snapshot.ID
	main.Type = catalog.Branch
	next.Refs[catalog.MainBranch] = main
}

// uploadForAttempt uploads a file that only the attempt in hand uses.
func (b *builder) uploadForAttempt(ctx context.Context, key string, data []byte) {
	if b.attemptFiles == nil {
		b.attemptFiles = map[string][]string{}
	}
	b.attemptFiles[b.listURL] = append(b.attemptFiles[b.listURL], key)
	b.upload(ctx, key, data)
}

func (b *builder) upload(ctx context.Context, key string, data []byte) {
	put := func() error { return b.store.Put(ctx, key, store.Bytes(data)) }
	b.uploads.Go(func() error { return fault.Guard(put) })
}

// deleteLostAttempts deletes the files of the attempts that did not commit. A file that stays is only an orphan.
func (b *builder) deleteLostAttempts(ctx context.Context, table *catalog.Table) {
	write := b.change.Write
	landed := table.Snapshot(write.ID)
	if landed == nil || write.policy.Cleaning == Never {
		return
	}
	for listURL, keys := range b.attemptFiles {
		if listURL == landed.ManifestList {
			continue
		}
		for _, key := range keys {
			_ = b.store.Delete(ctx, key)
		}
	}
}
